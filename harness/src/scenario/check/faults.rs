//! Checks the nodes, the servers, and what is done to them.

use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::split;
use super::values::{each, find_phase, lasts, within};
use crate::scenario::{Fault, FaultKind, Money, Part, Phase, RandomFaults, Scenario, limits};

pub fn all(scenario: &Scenario) -> Result<()> {
    within("nodes", scenario.nodes, limits::NODES)?;
    let partitions = scenario.engine.partitions;
    ensure!(scenario.nodes <= partitions, "`nodes` must be at most `engine.partitions`");
    for (key, members) in [("kafka", scenario.servers.kafka), ("mongodb", scenario.servers.mongodb)]
    {
        ensure!(matches!(members, 1 | 3), "`servers.{key}` must be 1 or 3, not {members}");
    }
    each("faults", &scenario.faults, |planned| fault(planned, scenario))?;
    each("random_faults", &scenario.random_faults, |wanted| random(wanted, scenario))?;
    let can_probe = !(scenario.has_probes() && scenario.needs_failover());
    ensure!(can_probe, "`trace_rate` needs one node, and no fault but a `stop` of it");
    scenario.money.map_or(Ok(()), |terms| money(terms, scenario).context("[money]"))
}

fn fault(fault: &Fault, scenario: &Scenario) -> Result<()> {
    let (kind, phase) = (fault.kind, find_phase("phase", &fault.phase, &scenario.phases)?);
    lasts("after", fault.after, Duration::ZERO..=phase.duration.unwrap_or(limits::RUN))?;
    pair(fault.kind, fault.on, scenario)?;
    delay(fault.delay, fault.kind == FaultKind::Delay)?;
    if let Some(node) = fault.node {
        within("node", node, 1..=scenario.nodes)?;
        ensure!(fault.node_index().is_some(), "a `{kind}` of a server takes no `node`");
    }
    match (fault.duration, fault.kind, fault.on) {
        (Some(duration), ..) => length("duration", duration, scenario),
        (None, FaultKind::Restart, _) => Ok(()),
        (None, FaultKind::Kill, Part::Node) => {
            let is_alone = scenario.faults.len() == 1 && scenario.random_faults.is_empty();
            ensure!(
                scenario.nodes > 1 && is_alone,
                "without a `duration` the node stays dead, which needs further `nodes` and no other fault"
            );
            Ok(())
        }
        (None, ..) => anyhow::bail!("a `{kind}` needs a `duration`"),
    }
}

fn random(wanted: &RandomFaults, scenario: &Scenario) -> Result<()> {
    let Phase { name, duration, .. } = find_phase("phase", &wanted.phase, &scenario.phases)?;
    ensure!(duration.is_some(), "`phase`: {name} needs a `duration` to spread them over");
    within("count", wanted.count, limits::RANDOM_FAULTS)?;
    ensure!(wanted.pairs().next().is_some(), "`kinds` and `on` must each name at least one");
    wanted.pairs().try_for_each(|(kind, on)| pair(kind, on, scenario))?;
    delay(wanted.delay, wanted.kinds.contains(&FaultKind::Delay))?;
    length("shortest", wanted.shortest, scenario)?;
    length("longest", wanted.longest, scenario)?;
    ensure!(wanted.shortest <= wanted.longest, "`shortest` must be at most `longest`");
    Ok(())
}

fn pair(kind: FaultKind, on: Part, scenario: &Scenario) -> Result<()> {
    let (fits, choice) = match kind.is_of_connections() {
        true => (on != Part::Node, "kafka, mongodb, redis, sink or peers"),
        false => (on == Part::Node || on.is_server(), "node, kafka, mongodb or redis"),
    };
    ensure!(fits, "`on` must be {choice} for a `{kind}`, not {on}");
    ensure!(on != Part::Peers || scenario.nodes > 1, "`on`: a single node has no peers");
    ensure!(
        !(kind.is_of_connections() && on == Part::Mongodb && scenario.servers.mongodb > 1),
        "a `{kind}` on mongodb needs `servers.mongodb = 1`: a driver finds its own way to the members of a set"
    );
    Ok(())
}

fn delay(delay: Option<Duration>, is_needed: bool) -> Result<()> {
    let fits = delay.is_some() == is_needed;
    ensure!(fits, "`delay` must be given for that kind of fault, and only then");
    lasts("delay", delay, limits::LINK_DELAY)
}

fn length(key: &str, duration: Duration, scenario: &Scenario) -> Result<()> {
    lasts(key, duration, limits::FAULT)?;
    ensure!(duration < scenario.stall_timeout, "`{key}` must be under `stall_timeout`");
    Ok(())
}

fn money(Money { rate, amount, shares, crowd }: Money, scenario: &Scenario) -> Result<()> {
    ensure!(scenario.tenants.is_empty(), "it cannot be set beside `tenants`");
    within("rate", rate, limits::ENVELOPE_RATE)?;
    split(amount, shares, limits::ENVELOPE_USERS)?;
    within("crowd", crowd, 1..=scenario.users.min(*limits::ENVELOPE_USERS.end()))
}
