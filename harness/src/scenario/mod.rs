//! Scenario files: what to send, to what sink, and what must hold.
//!
//! A [`Scenario`] sends pushes, and an [`envelopes::Scenario`] red envelopes. Both are loaded by
//! `file`, checked by `check` against `limits`, and scaled by `resize`.
//!
//! A new scenario needs no code. To build it in, save it as `harness/scenarios/<name>.toml`, and add
//! its name to `BUILT_IN` in `file.rs`.

mod check;
pub mod envelopes;
mod fault;
mod figure;
mod file;
pub mod limits;
mod metric;
mod phase;
mod replay;
mod reshape;
mod resize;
mod settings;
mod stream;
#[cfg(test)]
mod tests;
mod variation;

use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};

pub use self::fault::{Fault, FaultKind, Part, RandomFaults, faults_in};
pub use self::figure::{Bounds, Figure, Threshold, Tolerance};
pub use self::file::{AnyScenario, built_in_names};
pub use self::metric::Metric;
pub use self::phase::{Call, Ending, Event, Phase, Traffic};
pub use self::replay::Replay;
pub use self::settings::{
    Arrivals, Cap, ChannelSettings, EngineSettings, HttpVersion, IntakeKind, Money, Pinning,
    Servers, SinkSettings, Sizes, Tenant, WhenFull,
};
pub use self::stream::{Burst, Stream, Terms};
pub use self::variation::{Variant, Variation};
use crate::lane::{Lane, PerLane};

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scenario {
    #[serde(skip_deserializing)]
    pub name: String,
    #[serde(default)]
    pub seed: u64,
    /// About how long it plays as written. With it, a new duration scales the whole scenario.
    #[serde(default, with = "humantime_serde")]
    pub nominal_duration: Option<Duration>,
    /// The factor by which that was done.
    #[serde(skip_deserializing)]
    pub scaled_by: Option<f64>,
    pub users: u32,
    pub message_bytes: Sizes,
    #[serde(default)]
    pub arrivals: Arrivals,
    /// The exponent of each lane's choice of users; 0 is uniform.
    #[serde(default)]
    pub zipf: PerLane<f64>,
    pub intake: Option<IntakeKind>,
    /// `linger.ms` of each lane's Kafka producer.
    #[serde(default)]
    pub linger_ms: PerLane<u32>,
    #[serde(default = "default_stall_timeout", with = "humantime_serde")]
    pub stall_timeout: Duration,
    #[serde(default = "one")]
    pub nodes: u32,
    #[serde(default)]
    pub servers: Servers,
    pub engine: EngineSettings,
    pub channel: ChannelSettings,
    pub sink: SinkSettings,
    #[serde(default)]
    pub pinning: Pinning,
    #[serde(default)]
    pub caps: Vec<Cap>,
    /// The length of Corelane's blocklist.
    #[serde(default)]
    pub blocked_words: u32,
    #[serde(default)]
    pub tenants: Vec<Tenant>,
    pub money: Option<Money>,
    pub phases: Vec<Phase>,
    #[serde(default)]
    pub faults: Vec<Fault>,
    #[serde(default)]
    pub random_faults: Vec<RandomFaults>,
    #[serde(default)]
    pub thresholds: Vec<Threshold>,
    /// What `bench gate` judges, in place of its defaults.
    #[serde(default)]
    pub gate: Vec<Tolerance>,
}

fn one() -> u32 {
    1
}

fn default_stall_timeout() -> Duration {
    Duration::from_secs(15)
}

impl Scenario {
    /// `source` is a built-in name, or else a path.
    pub fn load(source: &str) -> Result<Self> {
        AnyScenario::load(source, None)?.into_pushes()
    }

    pub fn parse(name: &str, text: &str) -> Result<Self> {
        AnyScenario::parse(name, text)?.into_pushes()
    }

    /// The most that one user may get on `lane`. Of the windows that outlast the run, the lowest binds.
    pub fn cap(&self, lane: Lane) -> Option<u32> {
        let lasting = self.caps.iter().filter(|cap| cap.lane == lane && cap.outlasts_run());
        lasting.map(|cap| cap.limit).min()
    }

    /// Asking a store for its size disturbs it, so that is done only where it is judged.
    pub fn judges_stored_bytes(&self) -> bool {
        self.thresholds.iter().any(|threshold| threshold.metric == Metric::StoredBytes)
    }

    /// The tenant that sends on these terms, with its place among the `tenants`.
    pub fn tenant(&self, terms: Terms) -> Option<(u8, &Tenant)> {
        let mut tenants = (0..=u8::MAX).zip(&self.tenants);
        tenants.find(|(_, tenant)| terms.tenant.is_none_or(|name| name == tenant.name))
    }

    pub fn is_throttled(&self, terms: Terms) -> bool {
        self.tenant(terms).is_some_and(|(_, tenant)| tenant.is_throttled_in(terms.lane))
    }

    /// Whether the engine may rightly hold messages of the lane past the end of the run.
    pub fn may_leave_pending(&self, lane: Lane) -> bool {
        let mut terms = self.terms().filter(|terms| terms.lane == lane);
        terms.any(|terms| terms.is_scheduled() || self.is_throttled(terms))
    }

    pub fn has_schedules(&self) -> bool {
        self.terms().any(Terms::is_scheduled)
    }

    pub fn has_probes(&self) -> bool {
        self.phases.iter().any(|phase| phase.trace_rate.is_some())
    }

    pub fn has_calls(&self) -> bool {
        self.phases.iter().any(|phase| phase.call.is_some())
    }

    /// The nearest phase before `phase` that has a common due time, and how long after its start that is.
    pub fn due_before(&self, phase: usize) -> Option<(usize, Duration)> {
        (0..phase).rev().find_map(|earlier| Some((earlier, self.phases[earlier].due_after()?)))
    }

    /// The nearest phase before `phase` that waits for the store to have everything.
    pub fn stored_before(&self, phase: usize) -> Option<usize> {
        let awaits_all = |it: &Phase| it.until == Some(Event::Stored) && it.allowed_lag == 0;
        self.phases[..phase].iter().rposition(awaits_all)
    }

    fn terms(&self) -> impl Iterator<Item = Terms<'_>> {
        self.phases.iter().flat_map(Phase::terms)
    }

    pub fn sink_in(&self, phase: &Phase) -> SinkSettings {
        SinkSettings {
            latency: phase.sink_latency.unwrap_or(self.sink.latency),
            capacity: phase.sink_capacity.unwrap_or(self.sink.capacity),
            error_rate: phase.sink_error_rate.unwrap_or(self.sink.error_rate),
            ..self.sink
        }
    }

    /// A replay's users come after those of the warm-up, so that they meet their caps unspent.
    pub fn last_user(&self) -> u32 {
        self.users + self.replay().map_or(0, |replay| replay.users)
    }

    pub fn replay(&self) -> Option<&Replay> {
        self.phases.iter().find_map(|phase| phase.replay.as_ref())
    }

    pub fn traffic(&self, lane: Lane) -> impl Iterator<Item = Traffic> {
        self.phases.iter().map(move |phase| phase.traffic(lane))
    }

    /// Room for the lane's records, so that no table has to grow, and stall, in mid-run.
    pub fn room(&self, lane: Lane) -> usize {
        let room = self.phases.iter().map(|phase| phase.messages(lane, limits::RUN)).sum::<u64>();
        let campaigns = self.phases.iter().filter(|it| lane == Lane::Bulk && it.starts_campaign());
        let room = room + campaigns.count() as u64 * u64::from(self.users);
        (room + room / 8).min(limits::MESSAGES.into()) as usize
    }

    /// Whether any seed could give a fault that passes `test`.
    pub fn may_have_fault(&self, test: impl Fn(FaultKind, Part) -> bool) -> bool {
        let random = self.random_faults.iter().flat_map(RandomFaults::pairs);
        let mut all = self.faults.iter().map(|fault| (fault.kind, fault.on)).chain(random);
        all.any(|(kind, on)| test(kind, on))
    }

    /// Whether a client has another node to turn to, or must expect its connection to break.
    pub fn needs_failover(&self) -> bool {
        self.nodes > 1
            || self.may_have_fault(|kind, on| (kind, on) != (FaultKind::Stop, Part::Node))
    }

    /// Whether it can be played only on servers that the run starts for itself.
    pub fn needs_private_servers(&self) -> bool {
        self.servers != Default::default() || self.may_have_fault(|_, on| on.is_server())
    }

    pub fn needs_servers(&self) -> bool {
        self.nodes > 1 || self.needs_private_servers()
    }
}
