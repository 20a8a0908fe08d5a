//! The fatigue cache: each user's recent and reserved sends.

use smallvec::SmallVec;

use super::table::{Row, Table};
use crate::Lane;
use crate::fatigue::Stamp;
use crate::format::{self, FormatError};
use crate::identity::Digest;

const INLINE: usize = 3;

/// Three sends fit in a cache line with their user. A `SmallVec` would need eight bytes more.
enum History {
    Short { user: Digest, len: u8, stamps: [Stamp; INLINE] },
    Long { user: Digest, stamps: Vec<Stamp> },
}

const _: () = assert!(size_of::<History>() == 64, "the docs state this size");

impl Row for History {
    #[inline]
    fn user(&self) -> Digest {
        let (History::Short { user, .. } | History::Long { user, .. }) = self;
        *user
    }
}

impl History {
    fn new(user: Digest, stamps: &[Stamp]) -> History {
        let mut inline = [Stamp::default(); INLINE];
        let Some(used) = inline.get_mut(..stamps.len()) else {
            return History::Long { user, stamps: stamps.to_vec() };
        };
        used.copy_from_slice(stamps);
        History::Short { user, len: stamps.len() as u8, stamps: inline }
    }

    fn stamps(&self) -> &[Stamp] {
        match self {
            History::Short { len, stamps, .. } => &stamps[..usize::from(*len)],
            History::Long { stamps, .. } => stamps,
        }
    }

    fn heap_bytes(&self) -> usize {
        match self {
            History::Short { .. } => 0,
            History::Long { stamps, .. } => stamps.capacity() * size_of::<Stamp>(),
        }
    }

    fn push(&mut self, stamp: Stamp) {
        match self {
            History::Short { len, stamps, .. } if usize::from(*len) < INLINE => {
                stamps[usize::from(*len)] = stamp;
                *len += 1;
            }
            History::Short { user, stamps, .. } => {
                *self = History::Long { user: *user, stamps: [&stamps[..], &[stamp]].concat() };
            }
            History::Long { stamps, .. } => stamps.push(stamp),
        }
    }

    fn retain(&mut self, mut keep: impl FnMut(&mut Stamp) -> bool) {
        match self {
            History::Short { len, stamps, .. } => {
                for at in 0..usize::from(std::mem::take(len)) {
                    if keep(&mut stamps[at]) {
                        stamps[usize::from(*len)] = stamps[at];
                        *len += 1;
                    }
                }
            }
            History::Long { user, stamps } => {
                stamps.retain_mut(keep);
                if stamps.len() <= INLINE {
                    *self = History::new(*user, stamps);
                }
            }
        }
    }
}

#[derive(Default)]
pub struct Fatigue {
    table: Table<History>,
    long_bytes: usize,
}

impl Fatigue {
    pub fn users(&self) -> usize {
        self.table.len()
    }

    pub fn bytes(&self) -> usize {
        self.table.bytes() + self.long_bytes
    }

    #[inline]
    pub fn history(&self, user: Digest) -> &[Stamp] {
        self.table.get(user).map_or(&[], History::stamps)
    }

    pub fn add(&mut self, user: Digest, stamp: Stamp) {
        if !self.change(user, |history| history.push(stamp)) {
            self.table.insert(History::new(user, &[stamp]));
        }
    }

    /// Turns a reservation into a send, or gives it back.
    pub fn settle(&mut self, user: Digest, lane: Lane, offset: u64, sent_ms: Option<i64>) {
        self.change(user, |history| {
            history.retain(|stamp| {
                let is_own = stamp.reserves(lane, offset);
                if is_own && let Some(sent_ms) = sent_ms {
                    *stamp = Stamp::sent(lane, sent_ms, stamp.origin);
                }
                !is_own || sent_ms.is_some()
            });
        });
    }

    /// Drops one user's sends from before the horizon, so that a busy user's history stays short.
    pub fn forget(&mut self, user: Digest, horizon_ms: i64) {
        self.change(user, |history| history.retain(|stamp| stamp.counts_since(horizon_ms)));
    }

    /// A step back moves only the sends that it leaves in the future. The others may have been
    /// timed by a clock that was right, and would then expire too early.
    pub(super) fn follow_step(&mut self, to_ms: i64, by_ms: i64) {
        for history in self.table.rows_mut() {
            history.retain(|stamp| {
                if let Some(sent_ms) = stamp.sent_ms().filter(|&it| by_ms > 0 || it > to_ms) {
                    *stamp = Stamp::sent(stamp.lane(), sent_ms.saturating_add(by_ms), stamp.origin);
                }
                true
            });
        }
    }

    /// Returns whether the user has a history.
    fn change(&mut self, user: Digest, change: impl FnOnce(&mut History)) -> bool {
        let Some(history) = self.table.get_mut(user) else { return false };
        self.long_bytes -= history.heap_bytes();
        change(history);
        self.long_bytes += history.heap_bytes();
        true
    }

    /// Saves a page, after `keep` has had the chance to change or drop each stamp.
    pub(super) fn save_page(
        &mut self,
        page: usize,
        mut keep: impl FnMut(&mut Stamp) -> bool,
        image: &mut Vec<u8>,
    ) {
        self.table.retain(page, |history| {
            self.long_bytes -= history.heap_bytes();
            history.retain(&mut keep);
            self.long_bytes += history.heap_bytes();
            let is_kept = !history.stamps().is_empty();
            if is_kept {
                format::pack(image, &(history.user(), history.stamps()));
            }
            is_kept
        });
    }

    pub(super) fn load_page(&mut self, page: usize, image: &[u8]) -> Result<(), FormatError> {
        self.save_page(page, |_| false, &mut Vec::new());
        format::unpack(image, |(user, stamps): (Digest, SmallVec<[Stamp; INLINE]>), _| {
            let history = History::new(user, &stamps);
            self.long_bytes += history.heap_bytes();
            self.table.insert(history);
            Ok(())
        })
    }
}
