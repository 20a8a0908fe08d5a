//! The figures of envelopes as a person reads them.

use std::fmt::{self, Formatter};

use super::Figures;
use crate::envelopes::trial::Trial;
use crate::envelopes::trial::crash::Crashed;
use crate::money::meter::Step;
use crate::report::Measured;
use crate::table::{Row, table};
use crate::units::{count, percent, rate, seconds, time};
use crate::usage::{HARNESS, TARGET};

impl Measured for Figures {
    fn has_audit_passed(&self) -> bool {
        self.audit.passed()
    }

    fn write_tables(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let heads = ["deposits", "sends", "grabs", "durable opens", "credits"];
        table(out, "Rates", &heads, self.trials.iter().map(rates))?;

        let heads = ["route", "requests", "rate", "p50", "p99", "max"];
        table(out, "Requests, by step", &heads, self.steps().flat_map(latencies))?;

        let heads = ["took", "target", "servers", "harness", "harness, of a core"];
        table(out, "CPU a request, by step", &heads, self.steps().map(costs))?;

        let both = self.grab_cost.iter().flat_map(|costs| {
            [("sold-out grab", &costs.sold_out_grab), ("/healthz", &costs.healthz)]
        });
        let rows = both.map(|(name, cost)| {
            let row = Row::new(name).with(count, [cost.requests]).with(rate, [cost.per_second]);
            row.with(time, [cost.cpu_us])
        });
        table(out, "The engine's CPU a request, in turns", &["requests", "rate", "CPU"], rows)?;

        let both = self.pushes.iter().flat_map(|of| [("quiet", &of.quiet), ("storm", &of.storm)]);
        let rows =
            both.map(|(name, of)| Row::new(name).with(time, [of.p50_us, of.p99_us, of.max_us]));
        table(out, "Critical pushes in the paced trial", &["p50", "p99", "max"], rows)?;

        writeln!(out)?;
        self.crash.iter().try_for_each(|crashed| writeln!(out, "{}", crash(crashed)))
    }

    fn write_audit(&self, out: &mut Formatter<'_>) -> fmt::Result {
        writeln!(out)?;
        self.audits().try_for_each(|(name, findings)| writeln!(out, "  {name}: {findings}"))
    }
}

impl Figures {
    /// Each with a row that names it and its trial.
    fn steps(&self) -> impl Iterator<Item = (Row, &Step)> {
        self.trials.iter().flat_map(|(trial, Trial { steps, .. })| {
            steps.iter().map(move |(name, step)| (Row::new(format!("{trial} {name}")), step))
        })
    }
}

pub fn rates((name, trial): (&String, &Trial)) -> Row {
    (Row::new(name).with(rate, [trial.deposits_per_second, trial.sends_per_second]))
        .with(rate, [trial.grabs_per_second, trial.opens_per_second, trial.credits_per_second])
}

pub fn crash(crashed: &Crashed) -> String {
    let [claims, opens] = [crashed.answered_claims, crashed.unanswered_opens].map(count);
    let recovery = seconds(crashed.recovery_seconds);
    format!(
        "SIGKILL after {claims} answered claims, with {opens} opens unanswered; ready again in {recovery}"
    )
}

fn latencies((row, step): (Row, &Step)) -> impl Iterator<Item = Row> {
    step.routes.iter().map(move |(route, figures)| {
        (row.clone().with(String::from, [route.as_ref()]).with(count, [figures.requests]))
            .with(rate, [figures.per_second])
            .with(time, [figures.p50_us, figures.p99_us, figures.max_us])
    })
}

fn costs((row, step): (Row, &Step)) -> Row {
    let cpu_us = |is_counted: fn(&str) -> bool| {
        let counted = step.processes.iter().filter(|(name, _)| is_counted(name));
        counted.filter_map(|(_, cost)| cost.cpu_us_per_request).reduce(|sum, one| sum + one)
    };
    let servers_us = cpu_us(|name| name != TARGET && name != HARNESS);
    row.with(seconds, [step.seconds])
        .with(time, [cpu_us(|name| name == TARGET), servers_us, cpu_us(|name| name == HARNESS)])
        .with(percent, [step.processes.get(HARNESS).and_then(|cost| cost.cores)])
}
