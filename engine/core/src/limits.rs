//! Every limit on input and on a shard's memory.

use smart_default::SmartDefault;

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;
pub const DAY_MS: i64 = 86_400_000;

/// One HTTP request's body.
pub const REQUEST_BYTES: usize = 8 * MIB;
pub const REQUEST_MESSAGES: usize = 10_000;
/// Over all the messages of a request.
pub const REQUEST_RECIPIENTS: usize = 100_000;
/// A request or a record, once each recipient has a copy of its own.
pub const EXPANDED_BYTES: usize = 32 * MIB;
pub const MESSAGE_USERS: usize = 10_000;
/// One message with `users`, as it was written.
pub const FAN_OUT_BYTES: usize = 4 * MIB;
/// Any other message, as it was written and as a log stores it.
pub const MESSAGE_BYTES: usize = 256 * KIB;
/// `user`, `id`, `tenant`, `campaign`, `scene`, `channel` and `template`.
pub const NAME_BYTES: usize = 256;
pub const TITLE_BYTES: usize = KIB;
pub const BODY_BYTES: usize = 32 * KIB;
pub const DATA_BYTES: usize = 32 * KIB;
/// The languages of one message or template, and its `locales` as they were written.
pub const LOCALES: usize = 128;
pub const LOCALES_BYTES: usize = 128 * KIB;
/// `options` and `tokens`, as they were written.
pub const OPTIONS_BYTES: usize = 16 * KIB;
pub const TOKENS_BYTES: usize = 8 * KIB;
pub const TOKEN_BYTES: usize = KIB;
/// That a user has registered, or that a message names.
pub const DEVICES: usize = 32;
pub const DATA_DEPTH: usize = 16;
pub const DEFAULT_TTL_MS: i64 = DAY_MS;
pub const MAX_TTL_MS: i64 = 365 * DAY_MS;
pub const MAX_DELAY_MS: i64 = 366 * DAY_MS;
/// No schedule or deferral keeps a message longer than this after its acceptance.
pub const LONGEST_WAIT_MS: i64 = 2 * MAX_DELAY_MS;

/// A message's recall also stops one that is accepted this much later: it may have been on its way.
pub const RECALL_GRACE_MS: i64 = 600_000;
/// One tenant's recalls of single messages that have not expired.
pub const USER_RECALLS: usize = 256;
pub const PARTITION_RECALLS: usize = 65_536;
/// Campaigns that one tenant has ever recalled.
pub const TENANT_RECALLS: usize = 100_000;
/// Of those, so many of the latest can be corrected under the same ids.
pub const CORRECTABLE_RECALLS: usize = 64;
/// A tenant's attempts a second.
pub const MAX_RATE: u32 = 100_000_000;
/// Scenes, and tenants, that one user has opted out of.
pub const OPT_OUTS: usize = 256;

/// One user's tags, and those in each list of an audience.
pub const TAGS: usize = 256;
pub const TAG_BYTES: usize = 128;

/// That one tenant has ever made, and the size of all their versions.
pub const TENANT_CAMPAIGNS: usize = 100_000;
pub const TENANT_CAMPAIGN_BYTES: usize = 256 * MIB;
/// Of one tenant's campaigns, those that can still gain recipients.
pub const OPEN_CAMPAIGNS: usize = 10_000;
/// A campaign can gain recipients for this long after its start.
pub const CAMPAIGN_OPEN_MS: i64 = 7 * DAY_MS;
pub const CAMPAIGN_VERSIONS: usize = 1000;
/// One tenant's campaigns that are paused.
pub const PAUSED_CAMPAIGNS: usize = 10_000;

/// For a config that names no number.
pub const DEFAULT_PARTITIONS: u32 = 32;
/// A paced lane wakes its shard no more often than this, for requests or for replies.
pub const TICK_US: u64 = 1000;

/// The default `max_in_flight` of a channel whose window is fixed, and of one that is adaptive.
pub const FIXED_WINDOW: usize = 256;
pub const ADAPTIVE_CEILING: usize = 4096;

/// A batched request to a channel is closed once it passes this size.
pub const ATTEMPT_BYTES: usize = MIB;

/// Bounds on what a shard holds in memory. Tests shrink them to reach the rare paths.
#[derive(Clone, Copy, Debug, SmartDefault)]
pub struct Bounds {
    /// Messages of one tenant, lane and channel in each holding place: read from the log, read from
    /// the store, and on their way to the store.
    #[default(4096)]
    pub window: usize,
    /// The same, on the wheel.
    #[default(16_384)]
    pub wheel: usize,
    #[default(16 * MIB)]
    pub window_bytes: usize,
    /// Messages that wait in memory behind one user's current one. The rest are parked.
    #[default(32)]
    pub followers: usize,
    #[default(256)]
    pub segment_messages: usize,
    // redb rounds a value up to a power of two, so the message that closes one must fit too.
    #[default(232 * KIB)]
    pub segment_bytes: usize,
    /// Segments that one partition and lane may have in the store. Past it, the lane waits in the log.
    #[default(16_384)]
    pub segments: usize,
    /// Sends of one partition, lane and channel beyond its last commit: the most that a crash can repeat.
    #[default(2048)]
    pub uncommitted_sends: usize,
    /// Messages of one lane whose ending is not yet committed. Past it, the lane waits in the log.
    #[default(32_768)]
    pub uncommitted_endings: usize,
    /// The same for its new segments, which a store's driver copies several times.
    #[default(4 * MIB)]
    pub uncommitted_bytes: usize,
    /// One tenant's lists of recipients, in all partitions together.
    #[default(4096 * MIB)]
    pub list_bytes: usize,
    /// A partition's journal is not compacted before it has grown by this much.
    #[default(512 * KIB)]
    pub journal_bytes: usize,
    /// The least that one commit adds to a snapshot in progress.
    #[default(32 * KIB)]
    pub snapshot_step_bytes: usize,
}
