//! Refuses an envelope scenario that could not be run or audited, and names the key.

use anyhow::{Context, Result, ensure};

use super::values::{each, lasts, within};
use super::{common, split};
use crate::scenario::envelopes::{
    ClientSettings, Envelopes, GrabCost, Metric, Pushes, Scenario, Threshold,
};
use crate::scenario::limits;

pub fn all(scenario: &Scenario) -> Result<()> {
    common(scenario.users, scenario.stall_timeout, scenario.nominal_duration, &scenario.engine)?;
    client(scenario.client).context("[client]")?;
    envelopes(scenario.envelopes, scenario.users).context("[envelopes]")?;
    for (server, time_limit) in scenario.baselines.iter() {
        lasts(&format!("baselines.{server}.time_limit"), time_limit, limits::TIME_LIMIT)?;
    }
    within("baselines.rounds", scenario.baselines.rounds, 1..=25)?;
    let cost = scenario.grab_cost.map(|cost| grab_cost(cost, scenario.envelopes));
    cost.transpose().context("[grab_cost]")?;
    scenario.pushes.map(pushes).transpose().context("[pushes]")?;
    let crashing = scenario.crash.map(|crash| scenario.envelopes.in_crash(crash));
    crashing.map(|crashing| envelopes(crashing, scenario.users)).transpose().context("[crash]")?;
    each("thresholds", &scenario.thresholds, |rule| threshold(rule, scenario))
}

fn client(ClientSettings { connections, in_flight }: ClientSettings) -> Result<()> {
    within("connections", connections, limits::CONNECTIONS)?;
    within("in_flight", in_flight, connections..=connections * limits::IN_FLIGHT_PER_CONNECTION)
}

fn envelopes(envelopes: Envelopes, users: u32) -> Result<()> {
    let Envelopes { count, amount, shares, crowd, .. } = envelopes;
    within("count", count, limits::ENVELOPES)?;
    split(amount, shares, limits::SHARES)?;
    within("crowd", crowd, 1..=users).context("a crowd is of distinct `users`")?;
    for (key, each, most) in [("shares", shares, limits::CLAIMS), ("crowd", crowd, limits::VISITS)]
    {
        let total = u64::from(count) * u64::from(each);
        ensure!(total <= most, "`count` times `{key}` is {total}; the limit is {most}");
    }
    Ok(())
}

fn grab_cost(GrabCost { slices, slice }: GrabCost, envelopes: Envelopes) -> Result<()> {
    let sells_out = envelopes.crowd >= envelopes.shares;
    ensure!(sells_out, "nothing sells out, since `crowd` is less than `shares`");
    within("slices", slices, limits::SLICES)?;
    lasts("slice", slice, limits::SLICE)
}

fn pushes(Pushes { rate, quiet, speed, time_limit }: Pushes) -> Result<()> {
    within("rate", rate, limits::PUSH_RATE)?;
    lasts("quiet", quiet, limits::QUIET)?;
    within("speed", speed, limits::SPEED)?;
    lasts("time_limit", time_limit, limits::TIME_LIMIT)
}

fn threshold(threshold: &Threshold, scenario: &Scenario) -> Result<()> {
    let (has_source, source) = match threshold.metric {
        Metric::GrabsPerSecond => (scenario.envelopes.grab, "`grab = true`"),
        Metric::SoldOutGrabCpuUs => (scenario.grab_cost.is_some(), "[grab_cost]"),
        Metric::CriticalP99Us | Metric::PaceKept => (scenario.pushes.is_some(), "[pushes]"),
        _ => (true, ""),
    };
    ensure!(has_source, "that `metric` needs {source}");
    if let Some(reference) = threshold.relative_to {
        let is_comparable = threshold.metric.references().contains(&reference);
        ensure!(is_comparable, "that `metric` cannot be `relative_to` {reference}");
        let is_played = |server| scenario.baselines.iter().any(|(played, _)| played == server);
        let is_measured = reference.server().is_none_or(is_played);
        ensure!(is_measured, "`relative_to`: [baselines] has no {reference}");
    }
    threshold.bounds().check()
}
