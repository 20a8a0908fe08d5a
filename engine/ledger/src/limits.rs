//! Every limit on money, and on what a shard holds in memory for it.

use smart_default::SmartDefault;

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;

/// The largest integer that every JSON reader takes exactly. No deposit takes a balance past it.
pub const MAX_AMOUNT: u64 = (1 << 53) - 1;
pub const MAX_SHARES: u32 = 1_000_000;
pub const MEMBERS: usize = 10_000;
/// The request that sends an envelope.
pub const ENVELOPE_BYTES: usize = MIB;
/// In one reply of an owner.
pub const CLAIMS_PER_READ: usize = 512;
/// In one request to an owner.
pub const CREDITS_PER_BATCH: usize = 1024;
/// An allowance is good for so long, and an owner hands out a new round of them so often.
pub const ALLOWANCE_PERIOD_US: u64 = 250_000;
/// One core's grab counters.
pub const COUNTERS: usize = 16_384;
pub const COUNTER_BYTES: usize = 16 * MIB;

/// Tests shrink these to reach the rare paths.
#[derive(Clone, Copy, Debug, SmartDefault)]
pub struct Bounds {
    /// What may wait for one commit of a partition.
    #[default(MIB)]
    pub entry_bytes: usize,
    #[default(8192)]
    pub entry_replies: usize,
    /// The weight of one tenant's requests that wait for a row from the store. All tenants
    /// share twice as much.
    #[default(4096)]
    pub waiting: usize,
    /// Of one partition. With the longest names, these two fit a MongoDB document together.
    #[default(16_384)]
    pub credits: usize,
    #[default(8192)]
    pub notices: usize,
    /// A book grows by at least so much between two checkpoints.
    #[default(512 * KIB)]
    pub checkpoint_bytes: usize,
    #[default(96 * KIB)]
    pub checkpoint_step_bytes: usize,
    /// A shard's envelopes in memory. Those in use or unsaved may exceed it.
    #[default(32 * MIB)]
    pub cache_bytes: usize,
}
