//! The hashes that place and identify users and messages.
//!
//! All of them are stored or seen by receivers, so none may ever change.

use std::fmt;
use std::hash::{Hash, Hasher};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

/// The partition that Java's Kafka producer picks for this key.
pub fn partition_of(user: &str, partitions: u32) -> u32 {
    (murmur2(user.as_bytes()) & 0x7fff_ffff) % partitions
}

fn murmur2(key: &[u8]) -> u32 {
    const KAFKA_SEED: u32 = 0x9747_b28c;
    const MULTIPLIER: u32 = 0x5bd1_e995;
    let (words, rest) = key.as_chunks::<4>();
    let mut hash = KAFKA_SEED ^ key.len() as u32;
    for word in words {
        let mixed = u32::from_le_bytes(*word).wrapping_mul(MULTIPLIER);
        hash = hash.wrapping_mul(MULTIPLIER) ^ (mixed ^ (mixed >> 24)).wrapping_mul(MULTIPLIER);
    }
    if !rest.is_empty() {
        let last = rest.iter().rev().fold(0, |word, &byte| word << 8 | u32::from(byte));
        hash = (hash ^ last).wrapping_mul(MULTIPLIER);
    }
    hash = (hash ^ (hash >> 13)).wrapping_mul(MULTIPLIER);
    hash ^ (hash >> 15)
}

/// Hashes a list of texts. Each carries its length, so ("ab", "c") differs from ("a", "bc").
pub fn hash_parts(parts: &[&str]) -> u128 {
    let bytes = parts.iter().map(|part| 4 + part.len()).sum();
    let mut on_stack = [0; 256];
    let joined = match on_stack.get_mut(..bytes) {
        Some(joined) => joined,
        None => &mut vec![0; bytes],
    };
    let mut at = 0;
    for part in parts {
        joined[at..][..4].copy_from_slice(&(part.len() as u32).to_le_bytes());
        joined[at + 4..][..part.len()].copy_from_slice(part.as_bytes());
        at += 4 + part.len();
    }
    xxh3_128(joined)
}

/// 96 bits that stand for a user or a message id in the tables.
///
/// Among a billion entries, the chance that any two collide is below one in 10^11.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Digest([u8; 12]);

/// It is a hash already, so eight bytes of it will do.
impl Hash for Digest {
    #[inline]
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        hasher.write_u64(self.table_hash());
    }
}

impl Digest {
    pub fn of_user(user: &str) -> Digest {
        Digest::of(&[user])
    }

    pub fn of_message(tenant: &str, user: &str, id: &str) -> Digest {
        Digest::of(&[tenant, user, id])
    }

    /// A message that is sent again on purpose is no repeat of itself.
    pub fn of_resend(tenant: &str, user: &str, id: &str, resend: &str) -> Digest {
        Digest::of(&[tenant, user, id, resend])
    }

    pub(crate) fn of(parts: &[&str]) -> Digest {
        let hash = hash_parts(parts).to_le_bytes();
        Digest(std::array::from_fn(|index| hash[index]))
    }

    #[inline]
    pub(crate) fn table_hash(self) -> u64 {
        u64::from_le_bytes(std::array::from_fn(|index| self.0[index]))
    }

    /// Taken from bits that `table_hash` leaves out, so that a page's table fills evenly.
    pub(crate) fn page(self) -> usize {
        usize::from(self.0[11])
    }
}

/// Finds a user's state, without the user's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct UserKey {
    pub partition: u32,
    pub digest: Digest,
}

impl UserKey {
    pub fn new(user: &str, partitions: u32) -> UserKey {
        UserKey { partition: partition_of(user, partitions), digest: Digest::of_user(user) }
    }

    /// For a request that concerns a whole partition.
    pub fn of_partition(partition: u32) -> UserKey {
        UserKey { partition, digest: Digest::default() }
    }
}

/// Messages with the same key leave in log order. A collision only makes two users take turns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct OrderKey(u64);

impl OrderKey {
    pub fn new(tenant: &str, user: &str, lane: crate::Lane, channel: &str) -> OrderKey {
        OrderKey(hash_parts(&[tenant, user, lane.name(), channel]) as u64)
    }
}

const NO_DEVICE: &str = "";

/// What receivers deduplicate on: the same on every attempt, in every process.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct DeliveryId([u8; 16]);

impl DeliveryId {
    pub fn of_message(tenant: &str, user: &str, id: &str, channel: &str) -> DeliveryId {
        DeliveryId::of([tenant, user, id, channel, NO_DEVICE, "message"])
    }

    pub(crate) fn of_resend(tenant: &str, user: &str, id: &str, resend: &str) -> DeliveryId {
        DeliveryId::of([tenant, user, id, resend, NO_DEVICE, "resend"])
    }

    /// `place` is the message's place in the log, since an id may be sent and retracted again.
    /// Up to format 3, it was the channel.
    pub fn of_retraction(tenant: &str, user: &str, id: &str, place: &str) -> DeliveryId {
        DeliveryId::of([tenant, user, id, place, NO_DEVICE, "retraction"])
    }

    /// The id of a resend or a retraction on one of the user's devices.
    pub(crate) fn on_device(self, channel: &str, token: &str) -> DeliveryId {
        if token == NO_DEVICE {
            return self;
        }
        DeliveryId(hash_parts(&[&self.to_string(), channel, token]).to_be_bytes())
    }

    /// From the tenant, user, id, channel, device and type.
    pub(crate) fn of(parts: [&str; 6]) -> DeliveryId {
        DeliveryId(hash_parts(&parts).to_be_bytes())
    }

    /// The same bits, spelled as APNs wants its ids.
    pub fn uuid(self) -> [u8; 36] {
        let (mut uuid, mut digits) = ([b'-'; 36], self.hex().into_iter());
        let places = uuid.iter_mut().enumerate().filter(|(at, _)| !matches!(at, 8 | 13 | 18 | 23));
        places.zip(&mut digits).for_each(|((_, place), digit)| *place = digit);
        uuid
    }

    /// The id of a request that carries these deliveries.
    pub fn of_batch(ids: impl Iterator<Item = DeliveryId>) -> DeliveryId {
        let joined: Vec<u8> = ids.flat_map(|id| id.0).collect();
        DeliveryId(xxh3_128(&joined).to_be_bytes())
    }

    /// The id as it is displayed, without the cost of a formatter.
    pub(crate) fn hex(self) -> [u8; 32] {
        let digit = |nibble: u8| nibble + if nibble < 10 { b'0' } else { b'a' - 10 };
        let mut hex = [0; 32];
        for (pair, byte) in hex.as_chunks_mut().0.iter_mut().zip(self.0) {
            *pair = [digit(byte >> 4), digit(byte & 15)];
        }
        hex
    }
}

impl fmt::Display for DeliveryId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(std::str::from_utf8(&self.hex()).map_err(|_| fmt::Error)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn murmur2_agrees_with_kafkas_java_client() {
        let known = [
            ("21", -973_932_308),
            ("foobar", -790_332_482),
            ("a-little-bit-long-string", -985_981_536),
            ("a-little-bit-longer-string", -1_486_304_829),
            ("abc", 479_470_107),
        ];
        for (key, hash) in known {
            assert_eq!(murmur2(key.as_bytes()) as i32, hash, "{key}");
        }
    }

    #[test]
    fn moving_a_character_between_fields_changes_the_identity() {
        assert_ne!(Digest::of_message("t", "u1", "23"), Digest::of_message("t", "u12", "3"));
    }
}
