//! Where to stop reading each book, so that the audit sees a state that could have been.
//!
//! Books grow while they are read. One that is read later may have a credit whose claim was not yet
//! in a book that was read earlier. That book is then read on, as far as the claim and no further.
//! All of this was committed before the last book was first read, so it comes to an end.

use bytes::Bytes;
use corelane_core::identity::partition_of;

use crate::format::{self, FormatError};
use crate::posting::{Cause, Movement, Record};
use crate::rows::{self, Base, Exchange};

pub(super) struct Position {
    /// The book's last checkpoint.
    pub saved_below: u64,
    pub end: u64,
    pub exchange: Exchange,
    pub damage: Option<FormatError>,
}

#[derive(Default)]
pub struct Cut(pub(super) Vec<Position>);

impl Cut {
    /// Takes the row with the next partition's base.
    pub fn push(&mut self, row: Option<Bytes>) {
        let (base, damage) =
            rows::read(row).map_or_else(|error| (None, Some(error)), |it| (it, None));
        let Base { from, exchange, .. } = base.unwrap_or_default();
        self.0.push(Position { saved_below: from, end: from, exchange, damage });
    }

    /// The first of a book's entries that is left out.
    pub fn end(&self, partition: u32) -> u64 {
        self.0[partition as usize].end
    }

    /// Takes in a book's next entry. A damaged one is the examiner's to report.
    pub fn extend(&mut self, partition: u32, sequence: u64, entry: &[u8]) {
        let partitions = self.0.len() as u32;
        let Position { end, exchange, .. } = &mut self.0[partition as usize];
        *end = sequence + 1;
        for record in format::decode_all(entry).unwrap_or_default() {
            match record {
                Record::Claimed { user, number, .. } => {
                    exchange.note_sent(partition_of(user, partitions), number);
                }
                Record::Moved(Movement { cause: Cause::Credit { envelope, number }, .. }) => {
                    exchange.note_received(envelope.partition, number);
                }
                _ => {}
            }
        }
    }

    /// Whether another book has a credit whose claim is beyond this one's end.
    pub fn is_behind(&self, partition: u32) -> bool {
        let sent = &self.0[partition as usize].exchange;
        (0..)
            .zip(&self.0)
            .any(|(to, it)| it.exchange.received_below(partition) > sent.next_number(to))
    }
}
