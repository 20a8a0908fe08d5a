//! How a benchmark message is written, and how the sink knows it again.

use std::borrow::Cow;
use std::io::{self, Write};

use rand::distr::Alphanumeric;
use rand::{Rng, RngExt};
use serde::Deserialize;

use crate::lane::Lane;

/// Larger than a compressor's window, so that a store gains nothing from the filler.
const FILLER_BYTES: usize = 1 << 20;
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

/// Writes messages of one exact size.
pub struct Composer {
    message_bytes: usize,
    filler: Vec<u8>,
}

impl Composer {
    pub fn new(message_bytes: usize, random: impl Rng) -> Self {
        let filler = random.sample_iter(Alphanumeric).take(FILLER_BYTES + message_bytes).collect();
        Self { message_bytes, filler }
    }

    pub fn line_bytes(&self) -> usize {
        self.message_bytes + 1
    }

    pub fn append_line(&self, message: Identity, out: &mut Vec<u8>) -> io::Result<()> {
        let Identity { lane, sequence, user } = message;
        let end = out.len() + self.message_bytes - ENDING.len();
        write!(out, r#"{{"id":"{lane}-{sequence}","user":"u{user}","lane":"{lane}","#)?;
        out.extend_from_slice(br#""title":"Bench","body":""#);
        let filler = &self.filler[sequence as usize * self.message_bytes % FILLER_BYTES..];
        out.extend_from_slice(&filler[..end.saturating_sub(out.len())]);
        out.extend_from_slice(ENDING);
        out.push(b'\n');
        Ok(())
    }
}

/// The fields of a webhook's message that identify it; the rest is skipped unparsed.
#[derive(Deserialize)]
struct Delivery<'a> {
    #[serde(borrow)]
    id: Cow<'a, str>,
    #[serde(borrow)]
    user: Cow<'a, str>,
}

impl Delivery<'_> {
    fn identity(&self) -> Option<Identity> {
        let (lane, sequence) = self.id.split_once('-')?;
        Some(Identity {
            lane: Lane::ALL.into_iter().find(|known| known.name() == lane)?,
            sequence: sequence.parse().ok()?,
            user: self.user.strip_prefix('u')?.parse().ok()?,
        })
    }
}

/// The messages in a webhook's body, with `None` for each that the harness cannot have written.
pub fn identify(body: &[u8]) -> serde_json::Result<Vec<Option<Identity>>> {
    if body.trim_ascii_start().starts_with(b"[") {
        let batch: Vec<Delivery> = serde_json::from_slice(body)?;
        Ok(batch.iter().map(Delivery::identity).collect())
    } else {
        Ok(vec![serde_json::from_slice::<Delivery>(body)?.identity()])
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scenario::limits::MESSAGE_BYTES;

    #[test]
    fn the_longest_identity_fits_every_size_exactly_and_reads_back() {
        let message = Identity { lane: Lane::Critical, sequence: u32::MAX, user: u32::MAX };
        for size in [*MESSAGE_BYTES.start(), 300, *MESSAGE_BYTES.end()] {
            let mut line = Vec::new();
            Composer::new(size as usize, rand::rng()).append_line(message, &mut line).unwrap();
            assert_eq!(line.len(), size as usize + 1);
            assert_eq!(identify(&line).unwrap(), [Some(message)]);
        }
    }

    #[test]
    fn a_stranger_in_a_batch_does_not_hide_its_neighbours() {
        let body = br#" [{"id":"x","user":"u1"}, {"type":"message","user":"u2","id":"bulk-7"}]"#;
        let known = Identity { lane: Lane::Bulk, sequence: 7, user: 2 };
        assert_eq!(identify(body).unwrap(), [None, Some(known)]);
    }
}
