//! Refuses a scenario that could not be run or audited, and names the key.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use humantime::format_duration;

use super::{Cap, Ending, Phase, Scenario, Threshold, limits};
use crate::lane::Lane;

pub fn scenario(scenario: &Scenario) -> Result<()> {
    population(scenario)?;
    settings(scenario)?;
    each("caps", &scenario.caps, cap)?;
    each("phases", &scenario.phases, phase)?;
    sequence(&scenario.phases)?;
    each("thresholds", &scenario.thresholds, |bound| threshold(bound, &scenario.phases))
}

fn population(scenario: &Scenario) -> Result<()> {
    within("users", scenario.users, limits::USERS)?;
    within("message_bytes", scenario.message_bytes, limits::MESSAGE_BYTES)?;
    let mut exponents = scenario.zipf.iter();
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
    if let Some(capacity) = phase.sink_capacity {
        within("sink_capacity", capacity, limits::SINK_CAPACITY)?;
    }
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

fn threshold(threshold: &Threshold, phases: &[Phase]) -> Result<()> {
    let named =
        [("phase", Some(&threshold.phase)), ("relative_to", threshold.relative_to.as_ref())];
    for (key, name) in named {
        if let Some(name) = name {
            ensure!(phases.iter().any(|phase| phase.name == *name), "`{key}`: no phase is {name}");
        }
    }
    ensure!(
        threshold.lane.is_some() == threshold.metric.is_latency(),
        "`lane` must be given for a latency `metric`, and only then"
    );
    match (threshold.at_least, threshold.at_most) {
        (Some(bound), None) => within("at_least", bound, 0.0..=1e15),
        (None, Some(bound)) => within("at_most", bound, 0.0..=1e15),
        _ => anyhow::bail!("give exactly one of `at_least` and `at_most`"),
    }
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
