//! What the runtime has told a shard. Only the dispatcher changes it, and every step may read it.

use std::sync::Arc;

use super::events::ShardId;
use super::routes::Routes;
use crate::control::Controls;
use crate::journal::{Kind, SegmentInfo, StoredMessage};
use crate::limits::{Bounds, DEFAULT_TTL_MS};
use crate::policy::{DEFAULT_TENANT, Policy, Slots};
use crate::{Now, PerLane, label};

/// Rewriting every segment more often than this is not worth a trace.
const SHORTEST_RENEWAL_MS: i64 = 3_600_000;

pub struct Context {
    pub now: Now,
    pub policy: Arc<Policy>,
    /// Counts the reloads of the policy.
    pub edition: u32,
    pub bounds: Bounds,
    pub controls: Controls,
    pub routes: Routes,
    /// For the policy's channels, and then for the fan-out.
    pub slots: Vec<Slots>,
    pub shards: usize,
    /// Tenants that left the config while they were paused.
    pub removed_tenants: Vec<String>,
    /// Until then, on the steady clock, no other node can be given our partitions.
    pub session_until_us: u64,
    pub is_disk_short: PerLane<bool>,
    /// The wall clock less the steady one, as of the last step.
    pub clock_offset_ms: i64,
    pub last_step: ClockStep,
    /// The latest that the wall clock has shown since then. It may go back by less than a step.
    pub latest_wall_ms: i64,
}

impl Context {
    pub fn new(
        policy: Arc<Policy>,
        controls: Controls,
        bounds: Bounds,
        ShardId { shard, shards }: ShardId,
        now: Now,
    ) -> Context {
        let mut slots = Vec::from_iter(policy.channels.iter().map(|it| it.slots(shard, shards)));
        // Enough to keep every channel busy, while some wait in line for a throttled one.
        let busy = slots.iter().zip(&policy.channels).map(|(slots, it)| slots.total * it.batch);
        slots.push(Slots { total: 2 * busy.sum::<usize>(), reserved: 0 });
        Context {
            now,
            edition: 0,
            bounds,
            routes: Routes::new(&policy),
            slots,
            shards,
            removed_tenants: controls.paused_and_removed(&policy),
            session_until_us: u64::MAX,
            is_disk_short: PerLane::default(),
            clock_offset_ms: now.offset_ms(),
            last_step: ClockStep::default(),
            latest_wall_ms: now.wall_ms,
            policy,
            controls,
        }
    }

    /// Returns the policy that it replaces.
    pub fn reload(&mut self, policy: Arc<Policy>) -> Arc<Policy> {
        self.edition += 1;
        self.routes = Routes::new(&policy);
        self.removed_tenants = self.controls.paused_and_removed(&policy);
        std::mem::replace(&mut self.policy, policy)
    }

    /// Returns whether the wall clock has stepped.
    #[inline]
    pub fn set_time(&mut self, now: Now) -> bool {
        (self.now, self.latest_wall_ms) = (now, self.latest_wall_ms.max(now.wall_ms));
        let has_stepped = now.has_stepped_from(self.clock_offset_ms);
        if has_stepped {
            let by_ms = now.offset_ms() - self.clock_offset_ms;
            (self.clock_offset_ms, self.latest_wall_ms) = (now.offset_ms(), now.wall_ms);
            self.last_step = ClockStep { from_ms: now.wall_ms - by_ms, by_ms };
        }
        has_stepped
    }

    pub fn is_default_paused(&self) -> bool {
        self.controls.pauses().any(|(tenant, _)| tenant == DEFAULT_TENANT)
    }

    /// Whether a message's campaign is paused.
    #[inline]
    pub fn is_paused(&self, stored: &StoredMessage) -> bool {
        let campaigns = self.controls.campaigns();
        campaigns.has_pauses() && {
            let (tenant, name) = label::tenant_and_campaign(stored.packed_label());
            let made_by = stored.recipient().and_then(|it| campaigns.get(it.campaign));
            made_by.map_or_else(
                || campaigns.is_name_paused(tenant, name),
                |it| campaigns.is_paused(it),
            )
        }
    }

    /// A segment is rewritten at this age, so that its messages stay in the trace.
    pub fn renewal_ms(&self) -> i64 {
        (self.policy.trace_retention_ms / 2).max(SHORTEST_RENEWAL_MS)
    }

    /// A segment that was written later than now was written before the clock was set back.
    pub fn is_from_the_future(&self, segment: &SegmentInfo) -> bool {
        segment.written_ms > self.now.wall_ms + Now::SMALLEST_STEP_MS
    }
}

/// A step of the wall clock. A schedule keeps its time of day. All that is a length of time keeps
/// its length: a retry's wait, a cap's window, the dedup window and the default `ttl`.
#[derive(Clone, Copy, Default)]
pub struct ClockStep {
    /// What the clock would have read without it.
    from_ms: i64,
    pub by_ms: i64,
}

impl ClockStep {
    /// For a message that is in memory as the clock steps.
    pub fn shift(self, stored: &mut StoredMessage) {
        stored.shift_retry(self.by_ms);
        stored.maybe_sent_ms = stored.maybe_sent_ms.map(|sent_ms| sent_ms + self.by_ms);
        self.keep_ttl(stored);
    }

    /// Gives a message that was waiting at a step forward the default `ttl` that it had left.
    pub fn keep_ttl(self, stored: &mut StoredMessage) {
        let was_waiting = (stored.accepted_ms..stored.expires_ms).contains(&self.from_ms);
        if was_waiting && (!stored.has_own_expiry || stored.kind == Kind::Retraction) {
            stored.expires_ms = stored.expires_ms.max(stored.due_ms + DEFAULT_TTL_MS + self.by_ms);
        }
    }
}
