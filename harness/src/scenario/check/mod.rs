//! Refuses a scenario that could not be run or audited, and names the key.

mod calls;
mod envelopes;
mod faults;
mod figures;
mod holding;
mod values;

use std::ops::RangeInclusive;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

pub use self::envelopes::all as envelopes;
pub use self::values::lasts;
use self::values::{distinct_names, each, lanes, plain_name, within};
use super::{Arrivals, Cap, Ending, EngineSettings, Phase, Scenario, Sizes, limits};
use crate::lane::Lane;

pub fn scenario(scenario: &Scenario) -> Result<()> {
    common(scenario.users, scenario.stall_timeout, scenario.nominal_duration, &scenario.engine)?;
    settings(scenario)?;
    each("phases", &scenario.phases, phase)?;
    each("caps", &scenario.caps, |one| cap(one, scenario))?;
    sequence(&scenario.phases)?;
    holding::all(scenario)?;
    calls::all(scenario)?;
    faults::all(scenario)?;
    each("thresholds", &scenario.thresholds, |bound| figures::threshold(bound, scenario))?;
    each("gate", &scenario.gate, |allowed| figures::tolerance(allowed, scenario))
}

/// The keys that both kinds of scenario have.
fn common(
    users: u32,
    stall_timeout: Duration,
    nominal: Option<Duration>,
    engine: &EngineSettings,
) -> Result<()> {
    within("users", users, limits::USERS)?;
    lasts("stall_timeout", stall_timeout, limits::STALL_TIMEOUT)?;
    lasts("nominal_duration", nominal, limits::DURATION)?;
    within("engine.partitions", engine.partitions, limits::PARTITIONS)?;
    within("engine.shards", engine.shards, 1..=engine.partitions)?;
    lasts("engine.dedup.window", engine.dedup.as_ref().and_then(|it| it.window), limits::KEEPING)?;
    lasts("engine.trace.retention", engine.trace.as_ref().map(|it| it.retention), limits::KEEPING)
}

/// Of a red envelope.
fn split(amount: u32, shares: u32, allowed_shares: RangeInclusive<u32>) -> Result<()> {
    within("shares", shares, allowed_shares)?;
    within("amount", amount, shares..=limits::ENVELOPE_AMOUNT).context("each share needs a unit")
}

fn settings(scenario: &Scenario) -> Result<()> {
    let Scenario { engine, channel, sink, .. } = scenario;
    match scenario.message_bytes {
        Sizes::Same(bytes) => within("message_bytes", bytes, limits::MESSAGE_BYTES)?,
        Sizes::ByLane(sizes) => lanes("message_bytes", sizes, limits::MESSAGE_BYTES)?,
    }
    within("arrivals.clumps", scenario.arrivals.at_once(), limits::BATCH)?;
    lanes("zipf", scenario.zipf, limits::ZIPF)?;
    within("blocked_words", scenario.blocked_words, limits::BLOCKED_WORDS)?;
    lanes("linger_ms", scenario.linger_ms, limits::LINGER_MS)?;
    within("channel.batch", channel.batch, limits::BATCH)?;
    let windows = 2 * engine.shards..=limits::IN_FLIGHT;
    within("channel.max_in_flight", channel.max_in_flight, windows.clone())?;
    let fixed_window = Some(channel.fixed_window).filter(|&it| it > 0);
    within("channel.fixed_window", fixed_window, windows.clone())?;
    within("channel.baseline_window", channel.baseline_window, windows)?;
    lasts("sink.latency", sink.latency, limits::SINK_LATENCY)?;
    lasts("sink.latency_p99", sink.latency_p99, sink.latency..=*limits::SINK_LATENCY.end())?;
    let has_median = sink.latency_p99.is_none() || !sink.latency.is_zero();
    ensure!(has_median, "`sink.latency_p99` needs a `sink.latency` above 0");
    within("sink.capacity", sink.capacity, limits::SINK_CAPACITY)?;
    within("sink.error_rate", sink.error_rate, limits::ERROR_RATE)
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
    lanes("rate", phase.rate, limits::RATE)?;
    within("arrivals.clumps", phase.arrivals.map(Arrivals::at_once), limits::BATCH)?;
    lanes("zipf", phase.zipf.unwrap_or_default(), limits::ZIPF)?;
    within("sink_capacity", phase.sink_capacity, limits::SINK_CAPACITY)?;
    lasts("sink_latency", phase.sink_latency, limits::SINK_LATENCY)?;
    within("sink_error_rate", phase.sink_error_rate, limits::ERROR_RATE)?;
    ensure!(!phase.preload || phase.burst.is_some(), "`preload` needs a `burst`");
    let (key, lane) = match phase.ending()? {
        Ending::After(duration) => return lasts("duration", duration, limits::DURATION),
        Ending::Until(_) => return Ok(()),
        Ending::Drained(lane) => ("drain", lane),
        Ending::Called(_) => ("call", Lane::Bulk),
        Ending::Acknowledged { lane, messages } => {
            within("burst.messages", messages, 1..=limits::MESSAGES)?;
            ("burst", lane)
        }
    };
    ensure!(phase.rate[lane] == 0, "`rate.{lane}` cannot be set beside a `{key}` of that lane");
    let is_unpaced = phase.paced_rate(lane) == 0;
    ensure!(is_unpaced, "`streams` cannot use {lane} beside a `{key}` of that lane");
    Ok(())
}

fn sequence(phases: &[Phase]) -> Result<()> {
    let most = limits::PHASES.end();
    ensure!(limits::PHASES.contains(&phases.len()), "there must be 1 to {most} `phases`");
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
        phases.iter().any(|phase| !phase.warmup && (sends(phase) || phase.starts_campaign())),
        "`phases` send nothing to measure: give one that is no warm-up a `rate` or a `burst`"
    );
    Ok(())
}
