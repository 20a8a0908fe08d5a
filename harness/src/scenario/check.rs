//! Refuses a scenario that could not be run or audited, and names the key.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use humantime::format_duration;

use super::{
    Arrivals, Cap, Ending, Fault, Figure, Metric, Phase, Scenario, Sizes, Threshold, Tolerance,
    limits,
};
use crate::lane::{Lane, PerLane};

pub fn scenario(scenario: &Scenario) -> Result<()> {
    population(scenario)?;
    settings(scenario)?;
    each("caps", &scenario.caps, cap)?;
    each("phases", &scenario.phases, phase)?;
    sequence(&scenario.phases)?;
    each("faults", &scenario.faults, |planned| fault(planned, scenario))?;
    each("thresholds", &scenario.thresholds, |bound| threshold(bound, &scenario.phases))?;
    each("gate", &scenario.gate, |allowed| tolerance(allowed, &scenario.phases))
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
    within("engine.partitions", engine.partitions, limits::PARTITIONS)?;
    for (lane, &linger_ms) in scenario.linger_ms.iter() {
        within(&format!("linger_ms.{lane}"), linger_ms, limits::LINGER_MS)?;
    }
    within("engine.shards", engine.shards, 1..=engine.partitions)?;
    within("channel.batch", channel.batch, limits::BATCH)?;
    within("channel.max_in_flight", channel.max_in_flight, 2 * engine.shards..=limits::IN_FLIGHT)?;
    lasts("sink.latency", sink.latency, limits::SINK_LATENCY)?;
    within("sink.capacity", sink.capacity, limits::SINK_CAPACITY)?;
    within("sink.error_rate", sink.error_rate, limits::ERROR_RATE)
}

fn arrivals(arrivals: Arrivals) -> Result<()> {
    within("arrivals.clumps", arrivals.at_once(), limits::BATCH)
}

fn cap(cap: &Cap) -> Result<()> {
    within("limit", cap.limit, limits::CAP_LIMIT)?;
    lasts("window", cap.window, limits::CAP_WINDOW)
        .context("the audit is exact only for a window that outlasts the run")
}

fn phase(phase: &Phase) -> Result<()> {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "_-".contains(letter);
    ensure!(
        (1..=32).contains(&phase.name.len()) && phase.name.chars().all(is_plain),
        "`name` must be 1 to 32 letters, digits, `_` or `-`"
    );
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
        Ending::Drained(lane) => ("drain", lane),
        Ending::Acknowledged(burst) => {
            within("burst.messages", burst.messages, 1..=limits::MESSAGES)?;
            ("burst", burst.lane)
        }
    };
    ensure!(phase.rate[lane] == 0, "`rate.{lane}` cannot be set beside a `{key}` of that lane");
    Ok(())
}

fn sequence(phases: &[Phase]) -> Result<()> {
    ensure!(
        limits::PHASES.contains(&phases.len()),
        "there must be 1 to {} `phases`",
        limits::PHASES.end()
    );
    for (index, Phase { name, .. }) in phases.iter().enumerate() {
        let is_new = phases[..index].iter().all(|earlier| earlier.name != *name);
        ensure!(is_new, "phases[{index}]: the `name` {name} is taken");
    }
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

fn fault(fault: &Fault, scenario: &Scenario) -> Result<()> {
    let phase = find_phase("phase", &fault.phase, &scenario.phases)?;
    lasts("after", fault.after, Duration::ZERO..=phase.duration.unwrap_or(limits::RUN))?;
    lasts("duration", fault.duration, limits::FAULT)?;
    ensure!(fault.duration < scenario.stall_timeout, "`duration` must be under `stall_timeout`");
    Ok(())
}

fn threshold(threshold: &Threshold, phases: &[Phase]) -> Result<()> {
    figure(&threshold.figure(), "phase", phases)?;
    threshold.baseline().map_or(Ok(()), |baseline| figure(&baseline, "relative_to", phases))?;
    match (threshold.at_least, threshold.at_most) {
        (Some(bound), None) => within("at_least", bound, limits::BOUND),
        (None, Some(bound)) => within("at_most", bound, limits::BOUND),
        _ => bail!("give exactly one of `at_least` and `at_most`"),
    }
}

fn tolerance(tolerance: &Tolerance, phases: &[Phase]) -> Result<()> {
    figure(&tolerance.figure(), "phase", phases)?;
    within("margin", tolerance.margin, limits::MARGIN)?;
    within("floor", tolerance.floor, limits::BOUND)
}

fn figure(figure: &Figure, phase_key: &str, phases: &[Phase]) -> Result<()> {
    ensure!(
        figure.lane.is_some() == figure.metric.is_latency(),
        "`lane` must be given for a latency `metric`, and only then"
    );
    match (&figure.phase, figure.metric) {
        (None, Metric::SinkUse) => bail!("`sink_use` needs a `phase`"),
        (Some(_), Metric::TotalCpuUsPerMessage) => bail!("that `metric` takes no `{phase_key}`"),
        (Some(name), _) => find_phase(phase_key, name, phases).map(drop),
        (None, _) => Ok(()),
    }
}

fn find_phase<'a>(key: &str, name: &str, phases: &'a [Phase]) -> Result<&'a Phase> {
    let found = phases.iter().find(|phase| phase.name == name);
    found.with_context(|| format!("`{key}`: no phase is {name}"))
}

fn each<T>(key: &str, items: &[T], check: impl Fn(&T) -> Result<()>) -> Result<()> {
    let mut numbered = items.iter().enumerate();
    numbered.try_for_each(|(index, item)| check(item).with_context(|| format!("{key}[{index}]")))
}

fn within<T: PartialOrd + Display>(key: &str, value: T, range: RangeInclusive<T>) -> Result<()> {
    let (least, most) = (range.start(), range.end());
    ensure!(range.contains(&value), "`{key}` must be from {least} to {most}, not {value}");
    Ok(())
}

fn lasts(key: &str, value: Duration, range: RangeInclusive<Duration>) -> Result<()> {
    let [least, most, given] = [*range.start(), *range.end(), value].map(format_duration);
    ensure!(range.contains(&value), "`{key}` must be from {least} to {most}, not {given}");
    Ok(())
}
