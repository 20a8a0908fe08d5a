//! How a benchmark message is written, and how the sink knows it again.

use std::borrow::Cow;
use std::io::{self, Write};
use std::ops::RangeInclusive;

use rand::{Rng, RngExt};
use serde::Deserialize;

use crate::lane::Lane;
use crate::scenario::limits::MESSAGE_BYTES;

/// Larger than a compressor's window, so that a store gains nothing from the filler.
const FILLER_BYTES: usize = 1 << 20;
/// Leaves room for the rest of a payload of 4,096 bytes.
const APNS_TEXT_BYTES: usize = 3968;
/// The text is random words of these, so that content rules have as much to do as in a real one.
pub const LETTERS: RangeInclusive<char> = 'a'..='y';
const WORD_LENGTHS: RangeInclusive<usize> = 2..=9;
const ENDING: &[u8] = b"\"}";

/// A message is the `sequence`th of its lane.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Identity {
    pub lane: Lane,
    pub sequence: u32,
    pub user: u32,
}

pub fn user_name(user: u32) -> String {
    format!("u{user}")
}

/// The device token that stands for a user: 64 hex digits, as APNs has them.
pub fn device_token(user: u32) -> String {
    format!("{user:064x}")
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    Corelane,
    /// A notification of `POST /api/push`, with the text that the message would have had.
    Gorush,
}

pub struct Composer {
    dialect: Dialect,
    filler: String,
}

impl Composer {
    pub fn new(dialect: Dialect, mut random: impl Rng) -> Self {
        let length = FILLER_BYTES + *MESSAGE_BYTES.end() as usize;
        let mut filler = String::with_capacity(length + WORD_LENGTHS.end());
        while filler.len() < length {
            let letters = 0..random.random_range(WORD_LENGTHS);
            filler.extend(letters.map(|_| random.random_range(LETTERS)));
            filler.push(' ');
        }
        Self { dialect, filler }
    }

    /// Random words, which differ from one sequence to the next.
    pub fn text(&self, sequence: u32, bytes: usize) -> &str {
        &self.filler[sequence as usize * bytes % FILLER_BYTES..][..bytes]
    }

    /// In Corelane's dialect, the line has exactly `bytes` before its end, unless its fields alone
    /// take more. Each of the further `fields` ends in a comma.
    pub fn append_line(
        &self,
        message: Identity,
        fields: &str,
        bytes: u32,
        out: &mut Vec<u8>,
    ) -> io::Result<()> {
        let (Identity { lane, sequence, user }, start) = (message, out.len());
        write!(out, r#"{{"id":"{lane}-{sequence}","user":"u{user}","lane":"{lane}","#)?;
        out.extend_from_slice(fields.as_bytes());
        out.extend_from_slice(br#""title":"Bench","body":""#);
        let mut text_bytes = (start + bytes as usize).saturating_sub(out.len() + ENDING.len());
        if self.dialect == Dialect::Gorush {
            out.truncate(start);
            let token = device_token(user);
            let priority = if lane == Lane::Critical { "high" } else { "normal" };
            write!(out, r#"{{"platform":1,"tokens":["{token}"],"priority":"{priority}","#)?;
            write!(out, r#""data":{{"id":"{lane}-{sequence}","user":"u{user}"}},"#)?;
            out.extend_from_slice(br#""topic":"test.corelane.bench","title":"Bench","message":""#);
            text_bytes = text_bytes.min(APNS_TEXT_BYTES);
        }
        out.extend_from_slice(&self.text(sequence, bytes as usize).as_bytes()[..text_bytes]);
        out.extend_from_slice(ENDING);
        out.push(b'\n');
        Ok(())
    }
}

/// The fields of a webhook's message, or of an APNs payload, that are judged; the rest is skipped unparsed.
#[derive(Deserialize)]
pub struct Delivery<'a> {
    #[serde(borrow)]
    id: Cow<'a, str>,
    #[serde(borrow)]
    user: Cow<'a, str>,
    #[serde(borrow, default)]
    pub tenant: Cow<'a, str>,
    #[serde(borrow, default)]
    pub campaign: Cow<'a, str>,
    #[serde(borrow, default)]
    pub title: Cow<'a, str>,
    #[serde(borrow, default)]
    pub body: Cow<'a, str>,
}

impl Delivery<'_> {
    /// `None` if the harness cannot have written it.
    pub fn identity(&self) -> Option<Identity> {
        let (lane, sequence) = parse_id(&self.id)?;
        Some(Identity { lane, sequence, user: self.user.strip_prefix('u')?.parse().ok()? })
    }
}

pub fn parse_id(id: &str) -> Option<(Lane, u32)> {
    let (lane, sequence) = id.split_once('-')?;
    Some((Lane::ALL.into_iter().find(|known| known.name() == lane)?, sequence.parse().ok()?))
}

/// The messages in a webhook's body.
pub fn read_deliveries(body: &[u8]) -> serde_json::Result<Vec<Delivery<'_>>> {
    if body.trim_ascii_start().starts_with(b"[") {
        serde_json::from_slice(body)
    } else {
        Ok(vec![serde_json::from_slice(body)?])
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;

    use super::*;

    fn identities(body: &[u8]) -> Vec<Option<Identity>> {
        read_deliveries(body).unwrap().iter().map(Delivery::identity).collect()
    }

    #[test]
    fn the_longest_identity_fits_every_size_exactly_and_reads_back() {
        let message = Identity { lane: Lane::Critical, sequence: u32::MAX, user: u32::MAX };
        for size in [*MESSAGE_BYTES.start(), 300, *MESSAGE_BYTES.end()] {
            let mut line = Vec::new();
            Composer::new(Dialect::Corelane, rand::rng())
                .append_line(message, "", size, &mut line)
                .unwrap();
            assert_eq!(line.len(), size as usize + 1);
            assert_eq!(identities(&line), [Some(message)]);
        }
    }

    #[test]
    fn gorush_gets_the_same_text_for_the_users_token() {
        let [ours, theirs] = [Dialect::Corelane, Dialect::Gorush].map(|dialect| {
            let (message, mut line) =
                (Identity { lane: Lane::Bulk, sequence: 7, user: 255 }, vec![]);
            let composer = Composer::new(dialect, rand::rngs::Xoshiro256PlusPlus::seed_from_u64(1));
            composer.append_line(message, "", 300, &mut line).unwrap();
            serde_json::from_slice::<serde_json::Value>(&line).unwrap()
        });
        assert_eq!((&theirs["message"], &theirs["data"]["id"]), (&ours["body"], &ours["id"]));
        assert_eq!(theirs["tokens"][0], "0".repeat(62) + "ff");
    }

    #[test]
    fn a_stranger_in_a_batch_does_not_hide_its_neighbours() {
        let body = br#" [{"id":"x","user":"u1"}, {"type":"message","user":"u2","id":"bulk-7"}]"#;
        let known = Identity { lane: Lane::Bulk, sequence: 7, user: 2 };
        assert_eq!(identities(body), [None, Some(known)]);
    }
}
