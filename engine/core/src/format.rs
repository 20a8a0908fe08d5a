//! The frame of every stored record: journal entries, segments, trace blocks and directives.
//!
//! Each is a version byte, postcard, and since version 3 a checksum. Postcard stores fields and
//! variants by position, so a variant may be added at the end of an enum, and any other change
//! needs a new version.

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

pub const FORMAT_VERSION: u8 = 4;
/// The version and the checksum.
pub(crate) const FRAME_BYTES: usize = 9;
const LONGEST_NUMBER_BYTES: usize = 10;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum FormatError {
    #[error("it has format version {0}, and this build reads up to version {FORMAT_VERSION}")]
    UnknownVersion(u8),
    #[error("it is corrupt: its checksum does not match")]
    Checksum,
    #[error("it is corrupt: it has an impossible time")]
    ImpossibleTime,
    #[error("it is corrupt: {0}")]
    Corrupt(#[from] postcard::Error),
}

/// Refuses a time that is far beyond any date, since timers reckon with it in microseconds.
pub(crate) fn check_time(time_ms: i64) -> Result<(), FormatError> {
    if time_ms.unsigned_abs() < 1 << 52 { Ok(()) } else { Err(FormatError::ImpossibleTime) }
}

/// Appends a value to a stored record, which it starts if need be.
pub(crate) fn append(record: &mut Vec<u8>, value: &impl Serialize) {
    if record.is_empty() {
        record.push(FORMAT_VERSION);
    }
    pack(record, value);
}

/// Completes a stored record.
pub fn seal(mut record: Vec<u8>) -> Vec<u8> {
    if !record.is_empty() {
        record.extend(xxh3_64(&record).to_le_bytes());
    }
    record
}

pub(crate) fn pack(out: &mut Vec<u8>, value: &impl Serialize) {
    postcard::serialize_with_flavor(value, Appender(out)).expect("our types have known lengths");
}

/// Postcard's own flavours move the vector for each value, or copy slices byte by byte.
struct Appender<'a>(&'a mut Vec<u8>);

impl postcard::ser_flavors::Flavor for Appender<'_> {
    type Output = ();

    #[inline]
    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.0.push(byte);
        Ok(())
    }

    #[inline]
    fn try_extend(&mut self, bytes: &[u8]) -> postcard::Result<()> {
        // A call to copy a number costs more than the rest.
        if bytes.len() <= LONGEST_NUMBER_BYTES {
            bytes.iter().for_each(|&byte| self.0.push(byte));
        } else {
            self.0.extend_from_slice(bytes);
        }
        Ok(())
    }

    fn finalize(self) -> postcard::Result<()> {
        Ok(())
    }
}

/// What follows a stored record's version. An empty record, such as a claim, holds nothing.
pub(crate) fn contents(record: &[u8]) -> Result<&[u8], FormatError> {
    match record {
        [] => Ok(record),
        // Of its contents, only stored messages differ from today's.
        [2, contents @ ..] => Ok(contents),
        // Version 4 adds variants, and a part to each stored message.
        [3..=FORMAT_VERSION, ..] => match record.split_last_chunk() {
            Some((sealed @ [_, contents @ ..], sum)) if xxh3_64(sealed).to_le_bytes() == *sum => {
                Ok(contents)
            }
            _ => Err(FormatError::Checksum),
        },
        [version, ..] => Err(FormatError::UnknownVersion(*version)),
    }
}

/// The one value of a stored record.
pub(crate) fn decode<'a, T: Deserialize<'a>>(record: &'a [u8]) -> Result<T, FormatError> {
    match postcard::take_from_bytes(contents(record)?)? {
        (value, []) => Ok(value),
        _ => Err(postcard::Error::DeserializeBadEncoding.into()),
    }
}

/// The values that were packed one after the other, as far as they can be read.
pub(crate) fn values<'a, T: Deserialize<'a>>(mut packed: &'a [u8]) -> impl Iterator<Item = T> {
    std::iter::from_fn(move || {
        let value;
        (value, packed) = postcard::take_from_bytes(packed).ok()?;
        Some(value)
    })
}

/// Reads packed values to the end, and hands each on with its size.
pub(crate) fn unpack<'a, T: Deserialize<'a>>(
    mut packed: &'a [u8],
    mut each: impl FnMut(T, usize) -> Result<(), FormatError>,
) -> Result<(), FormatError> {
    while !packed.is_empty() {
        let (value, rest) = postcard::take_from_bytes(packed)?;
        each(value, packed.len() - rest.len())?;
        packed = rest;
    }
    Ok(())
}
