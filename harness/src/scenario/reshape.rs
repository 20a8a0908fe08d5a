//! Scenarios made from another, for a replay, a control or a search.

use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::{Phase, Replay, Scenario, check, limits};
use crate::lane::{Lane, PerLane};

/// Deliveries a second that a burst is assumed to drain at, if the sink allows more.
const ASSUMED_THROUGHPUT: f64 = 50_000.0;
/// What stands in for a phase that waits for intake.
const ASSUMED_BURST: Duration = Duration::from_secs(2);

impl Scenario {
    pub fn set_replay(&mut self, replay: Replay) -> Result<()> {
        let duration = Some(replay.duration());
        let phase = Phase { duration, replay: Some(replay), ..Phase::named("replay") };
        self.replace_measured(vec![phase])
    }

    /// The first measured phase that has rates and a duration.
    pub fn paced_phase(&self) -> Result<&Phase> {
        let is_paced = |phase: &&Phase| phase.duration.is_some() && phase.total_rate() > 0;
        let mut measured = self.phases.iter().filter(|phase| !phase.warmup);
        measured.find(is_paced).context("the scenario has no phase with a `duration` and a `rate`")
    }

    /// The paced phase's mix of lanes at `per_second` in all, cut into `parts`, after a warm-up at
    /// the same rate.
    pub fn at_rate(&self, per_second: u32, parts: u32) -> Result<Self> {
        let model = self.paced_phase()?;
        ensure!(
            model.streams.is_empty() && model.trace_rate.is_none(),
            "only a `rate` can be searched, and the phase {} has `streams` or a `trace_rate`",
            model.name
        );
        let factor = f64::from(per_second) / f64::from(model.total_rate());
        let rate = PerLane::from_fn(|lane| (f64::from(model.rate[lane]) * factor).ceil() as u32);
        let duration = model.duration.map(|whole| (whole / parts).max(*limits::DURATION.start()));
        let part = |name| Phase { name, rate, duration, ..model.clone() };
        let warmup = Phase { warmup: true, ..part("warmup".to_owned()) };
        let measured = (1..=parts).map(|number| part(format!("part-{number}")));
        let mut trial = Self { phases: Vec::new(), ..self.clone() };
        trial.replace_measured(std::iter::once(warmup).chain(measured).collect())?;
        Ok(trial)
    }

    /// Drops all other traffic. A phase that waited for it lasts about as long as it would have.
    pub fn keep_only_critical(&mut self) -> Result<()> {
        let (mut phases, mut waiting) = (self.phases.clone(), PerLane::<u32>::default());
        for phase in &mut phases {
            phase.rate = PerLane { critical: phase.rate.critical, ..PerLane::default() };
            phase.streams.retain(|stream| stream.lane == Lane::Critical);
            if let Some(Replay { messages, .. }) = &mut phase.replay {
                *messages = PerLane { critical: messages.critical, ..PerLane::default() };
            }
            if let Some(burst) = phase.burst.take_if(|burst| burst.lane != Lane::Critical) {
                waiting[burst.lane] += burst.messages;
                (phase.duration, phase.preload) = (Some(ASSUMED_BURST), false);
            }
            if let Some(lane) = phase.drain.take_if(|lane| *lane != Lane::Critical) {
                let messages = std::mem::take(&mut waiting[lane]);
                phase.duration = Some(self.time_to_drain(messages).max(ASSUMED_BURST));
            }
        }
        self.phases = phases;
        ensure!(self.room(Lane::Critical) > 0, "the scenario has no critical traffic");
        check::scenario(self)
    }

    pub(super) fn time_to_drain(&self, messages: u32) -> Duration {
        let capacities = self.phases.iter().map(|phase| self.sink_in(phase).capacity);
        let most = f64::from(capacities.max().unwrap_or(1)) * f64::from(self.channel.batch);
        Duration::from_secs_f64(f64::from(messages) / most.min(ASSUMED_THROUGHPUT))
    }

    /// Rules and faults go too, since they name the phases.
    fn replace_measured(&mut self, phases: Vec<Phase>) -> Result<()> {
        self.phases.retain(|phase| phase.warmup);
        self.phases.extend(phases);
        (self.thresholds, self.gate, self.faults, self.random_faults) = Default::default();
        check::scenario(self)
    }
}
