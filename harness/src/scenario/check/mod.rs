//! Refuses a scenario that could not be run or audited, and names the key.

mod faults;
mod figures;
mod holding;
pub mod values;

use std::time::Duration;

use anyhow::{Context, Result, ensure};

use self::values::{distinct_names, each, lasts, plain_name, within};
use super::{Arrivals, Cap, Ending, EngineSettings, Phase, Scenario, Sizes, limits};
use crate::lane::{Lane, PerLane};

pub fn scenario(scenario: &Scenario) -> Result<()> {
    population(scenario)?;
    settings(scenario)?;
    each("phases", &scenario.phases, phase)?;
    each("caps", &scenario.caps, |one| cap(one, scenario))?;
    sequence(&scenario.phases)?;
    holding::all(scenario)?;
    faults::all(scenario)?;
    each("thresholds", &scenario.thresholds, |bound| figures::threshold(bound, scenario))?;
    each("gate", &scenario.gate, |allowed| figures::tolerance(allowed, scenario))
}

fn population(scenario: &Scenario) -> Result<()> {
    within("users", scenario.users, limits::USERS)?;
    match scenario.message_bytes {
        Sizes::Same(bytes) => within("message_bytes", bytes, limits::MESSAGE_BYTES)?,
        Sizes::ByLane(sizes) => sizes.iter().try_for_each(|(lane, &bytes)| {
            within(&format!("message_bytes.{lane}"), bytes, limits::MESSAGE_BYTES)
        })?,
    }
    arrivals(scenario.arrivals)?;
    zipf(scenario.zipf)
}

fn zipf(exponents: PerLane<f64>) -> Result<()> {
    let mut exponents = exponents.iter();
    exponents.try_for_each(|(lane, &zipf)| within(&format!("zipf.{lane}"), zipf, limits::ZIPF))
}

fn settings(scenario: &Scenario) -> Result<()> {
    let Scenario { engine, channel, sink, .. } = scenario;
    lasts("stall_timeout", scenario.stall_timeout, limits::STALL_TIMEOUT)?;
    let nominal = scenario.nominal_duration;
    nominal.map(|length| lasts("nominal_duration", length, limits::DURATION)).transpose()?;
    self::engine(engine)?;
    within("blocked_words", scenario.blocked_words, limits::BLOCKED_WORDS)?;
    for (lane, &linger_ms) in scenario.linger_ms.iter() {
        within(&format!("linger_ms.{lane}"), linger_ms, limits::LINGER_MS)?;
    }
    within("channel.batch", channel.batch, limits::BATCH)?;
    within("channel.max_in_flight", channel.max_in_flight, 2 * engine.shards..=limits::IN_FLIGHT)?;
    lasts("sink.latency", sink.latency, limits::SINK_LATENCY)?;
    within("sink.capacity", sink.capacity, limits::SINK_CAPACITY)?;
    within("sink.error_rate", sink.error_rate, limits::ERROR_RATE)
}

pub fn engine(engine: &EngineSettings) -> Result<()> {
    within("engine.partitions", engine.partitions, limits::PARTITIONS)?;
    within("engine.shards", engine.shards, 1..=engine.partitions)?;
    let window = engine.dedup.as_ref().and_then(|dedup| dedup.window);
    window.map(|window| lasts("engine.dedup.window", window, limits::KEEPING)).transpose()?;
    let mut trace = engine.trace.iter();
    trace.try_for_each(|trace| lasts("engine.trace.retention", trace.retention, limits::KEEPING))
}

fn arrivals(arrivals: Arrivals) -> Result<()> {
    within("arrivals.clumps", arrivals.at_once(), limits::BATCH)
}

fn cap(cap: &Cap, scenario: &Scenario) -> Result<()> {
    within("limit", cap.limit, limits::CAP_LIMIT)?;
    lasts("window", cap.window, limits::KEEPING)?;
    let (lane, phases) = (cap.lane, &scenario.phases);
    let messages: u64 = phases.iter().map(|phase| phase.messages(lane, limits::RUN)).sum();
    let is_uniform = |phase: &Phase| phase.zipf.unwrap_or(scenario.zipf)[lane] == 0.0;
    let is_out_of_reach = cap.limit >= limits::IDLE_CAP_LIMIT
        && phases.iter().all(is_uniform)
        && 4 * messages <= u64::from(cap.limit) * u64::from(scenario.users);
    ensure!(
        cap.outlasts_run() || is_out_of_reach,
        "the audit is exact only for a window that outlasts the run, of 1h or more, or for a `limit` \
         that no user reaches: {} or more, and four times a user's mean, with no `zipf`",
        limits::IDLE_CAP_LIMIT
    );
    Ok(())
}

fn phase(phase: &Phase) -> Result<()> {
    plain_name(&phase.name)?;
    ensure!(phase.streams.len() <= limits::STREAMS, "there may be {} `streams`", limits::STREAMS);
    each("streams", &phase.streams, |stream| within("rate", stream.rate, limits::STREAM_RATE))?;
    for (lane, &rate) in phase.rate.iter() {
        within(&format!("rate.{lane}"), rate, limits::RATE)?;
    }
    phase.arrivals.map(arrivals).transpose()?;
    phase.zipf.map(zipf).transpose()?;
    let Phase { sink_capacity, sink_latency, sink_error_rate, .. } = *phase;
    sink_capacity.map(|rate| within("sink_capacity", rate, limits::SINK_CAPACITY)).transpose()?;
    sink_latency.map(|time| lasts("sink_latency", time, limits::SINK_LATENCY)).transpose()?;
    sink_error_rate.map(|rate| within("sink_error_rate", rate, limits::ERROR_RATE)).transpose()?;
    ensure!(!phase.preload || phase.burst.is_some(), "`preload` needs a `burst`");
    let (key, lane) = match phase.ending()? {
        Ending::After(duration) => return lasts("duration", duration, limits::DURATION),
        Ending::Until(_) => return Ok(()),
        Ending::Drained(lane) => ("drain", lane),
        Ending::Acknowledged { lane, messages } => {
            within("burst.messages", messages, 1..=limits::MESSAGES)?;
            ("burst", lane)
        }
    };
    ensure!(phase.rate[lane] == 0, "`rate.{lane}` cannot be set beside a `{key}` of that lane");
    ensure!(
        phase.paced_rate(lane) == 0,
        "`streams` cannot use {lane} beside a `{key}` of that lane"
    );
    Ok(())
}

fn sequence(phases: &[Phase]) -> Result<()> {
    ensure!(
        limits::PHASES.contains(&phases.len()),
        "there must be 1 to {} `phases`",
        limits::PHASES.end()
    );
    distinct_names("phases", phases, |phase| &phase.name)?;
    ensure!(phases.is_sorted_by_key(|phase| !phase.warmup), "`warmup` phases must come first");
    ensure!(
        phases.is_sorted_by_key(|phase| !phase.warmup && !phase.preload)
            && phases.last().is_none_or(|last| !last.preload),
        "`preload` phases must come before the measured ones, and one of those must follow"
    );
    let timed: Duration = phases.iter().filter_map(|phase| phase.duration).sum();
    lasts("duration", timed, Duration::ZERO..=*limits::DURATION.end()).context("all phases")?;
    volume(phases)
}

fn volume(phases: &[Phase]) -> Result<()> {
    let planned = |lane, phase: &Phase| phase.messages(lane, Duration::from_secs(1));
    for lane in Lane::ALL {
        let messages: u64 = phases.iter().map(|phase| planned(lane, phase)).sum();
        let most = u64::from(limits::MESSAGES);
        ensure!(messages <= most, "`phases` send {messages} {lane} messages; the limit is {most}");
    }
    let sends = |phase: &Phase| Lane::ALL.into_iter().any(|lane| planned(lane, phase) > 0);
    ensure!(
        phases.iter().any(|phase| !phase.warmup && sends(phase)),
        "`phases` send nothing to measure: give one that is no warm-up a `rate` or a `burst`"
    );
    Ok(())
}
