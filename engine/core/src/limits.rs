//! Every limit on input and on a shard's memory.

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;
const DAY_MS: i64 = 86_400_000;

/// One HTTP request's body.
pub const REQUEST_BYTES: usize = 8 * MIB;
pub const REQUEST_MESSAGES: usize = 10_000;
/// One message as it was written. The field limits below fit within it however they are escaped.
pub const MESSAGE_BYTES: usize = 256 * KIB;
/// `user`, `id`, `tenant`, `campaign`, `scene` and `channel`.
pub const NAME_BYTES: usize = 256;
pub const TITLE_BYTES: usize = KIB;
pub const BODY_BYTES: usize = 32 * KIB;
pub const DATA_BYTES: usize = 32 * KIB;
pub const DATA_DEPTH: usize = 16;
pub const DEFAULT_TTL_MS: i64 = DAY_MS;
pub const MAX_TTL_MS: i64 = 365 * DAY_MS;

/// A batched request to a channel is closed once it passes this size.
pub const ATTEMPT_BYTES: usize = MIB;

/// Bounds on what a shard holds in memory. Tests shrink them to reach the rare paths.
#[derive(Clone, Copy, Debug)]
pub struct Bounds {
    /// Messages of one lane and channel in each holding place: read from the log, read from the
    /// store, on the wheel, and on their way to the store.
    pub window: usize,
    pub window_bytes: usize,
    /// Messages that wait in memory behind one user's current one. The rest are parked.
    pub followers: usize,
    pub parcel_messages: usize,
    pub parcel_bytes: usize,
    /// Parcels that one partition and lane may have in the store. Past it, the lane waits in the log.
    pub parcels: usize,
    /// Sends of one partition, lane and channel beyond its last commit: the most that a crash can repeat.
    pub uncommitted_sends: usize,
    /// Messages of one lane whose ending is not yet committed. Past it, the lane waits in the log.
    pub uncommitted_endings: usize,
    /// A partition's journal is not compacted before it has grown by this much.
    pub journal_bytes: usize,
    /// The least that one commit adds to a snapshot in progress.
    pub snapshot_step_bytes: usize,
}

impl Default for Bounds {
    fn default() -> Self {
        Bounds {
            window: 4096,
            window_bytes: 16 * MIB,
            followers: 32,
            parcel_messages: 256,
            parcel_bytes: 256 * KIB,
            parcels: 16_384,
            uncommitted_sends: 2048,
            uncommitted_endings: 32_768,
            journal_bytes: 512 * KIB,
            snapshot_step_bytes: 32 * KIB,
        }
    }
}
