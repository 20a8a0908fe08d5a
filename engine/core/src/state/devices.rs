//! The devices of a partition's users. A user's are kept as the journal has them, in one piece.

use bytes::Bytes;

use super::table::Table;
use crate::device::Device;
use crate::format::{self, FormatError};
use crate::identity::Digest;

#[derive(Default)]
pub struct Devices {
    table: Table<(Digest, Bytes)>,
    bytes: usize,
}

impl Devices {
    pub fn is_empty(&self) -> bool {
        self.bytes == 0
    }

    pub fn bytes(&self) -> usize {
        self.bytes + self.table.bytes()
    }

    /// Each device's channel and token.
    pub(crate) fn tokens(&self, user: Digest) -> impl Iterator<Item = (&str, Bytes)> {
        // Spares deployments without any a cache miss for each message.
        let row = if self.is_empty() { None } else { self.table.get(user) };
        row.into_iter().flat_map(|(_, packed)| {
            // Each is a `Device`, read without copying its texts.
            let devices = format::values::<(&str, &str, i64)>(packed);
            devices.map(|(channel, token, _)| (channel, packed.slice_ref(token.as_bytes())))
        })
    }

    pub fn of(&self, user: Digest) -> Vec<Device> {
        self.table.get(user).map(|row| format::values(&row.1).collect()).unwrap_or_default()
    }

    pub(super) fn set(&mut self, user: Digest, packed: &[u8]) {
        self.bytes += packed.len();
        match (self.table.get_mut(user), Bytes::copy_from_slice(packed)) {
            (Some(row), packed) => self.bytes -= std::mem::replace(&mut row.1, packed).len(),
            (None, packed) => self.table.insert((user, packed)),
        }
    }

    pub(super) fn save_page(&mut self, page: usize, image: &mut Vec<u8>) {
        self.table.save_page(page, image, |row| !row.1.is_empty());
    }

    pub(super) fn load_page(&mut self, image: &[u8]) -> Result<(), FormatError> {
        format::unpack(image, |(user, packed), _| {
            self.set(user, packed);
            Ok(())
        })
    }
}
