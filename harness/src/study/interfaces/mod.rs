//! `bench interfaces`: the CPU that each way in and out of the engine takes, beside the plain path's.

mod interface;
mod receiver;
mod requests;
mod trial;

use std::fmt::{self, Display, Formatter};
use std::path::Path;

use anyhow::{Context, Result};
use itertools::izip;
use serde::Serialize;

pub use self::interface::Interface;
use self::trial::Cost;
use super::ratios::Cell;
use crate::report::Setting;
use crate::run::Testbed;
use crate::scenario::Scenario;
use crate::table::{Row, table};
use crate::target::Subject;
use crate::units::Unit;

pub const SUMMARY_FILE: &str = "interfaces.json";
/// It gives the caps, the blocklist and the shards.
const SCENARIO: &str = "drain";

/// Each list has a cell for each interface.
#[derive(Serialize)]
pub struct Interfaces {
    #[serde(flatten)]
    setting: Setting,
    messages: u32,
    cpu_us: Vec<Cell>,
    cpu_with_servers_us: Vec<Cell>,
    per_second: Vec<Cell>,
    rss_growth_bytes: Vec<Cell>,
}

impl Interfaces {
    /// Ratios divide by the first interface.
    pub fn run(
        testbed: &Testbed,
        subject: &Subject,
        interfaces: &[Interface],
        (messages, rounds): (u32, u32),
        out: &Path,
    ) -> Result<Self> {
        let scenario = Scenario::load(SCENARIO)?;
        let mut costs = Vec::from_iter(interfaces.iter().map(|_| Vec::new()));
        for (round, side) in super::interleaved(rounds, interfaces.len()) {
            let interface = interfaces[side];
            eprintln!("Round {} of {rounds}: {interface}", round + 1);
            let cost = trial::run(testbed, (&scenario, &subject.binary), interface, messages, out);
            costs[side].push(cost.with_context(|| interface.to_string())?);
        }
        let cells = |figure: fn(&Cost) -> f64| {
            let values = |costs: &Vec<_>| costs.iter().map(figure).map(Some).collect();
            Cell::row(interfaces.iter().map(ToString::to_string).zip(costs.iter().map(values)))
        };
        Ok(Self {
            setting: testbed.setting(subject, out)?,
            messages,
            cpu_us: cells(|cost| cost.cpu_us),
            cpu_with_servers_us: cells(|cost| cost.cpu_with_servers_us),
            per_second: cells(|cost| cost.per_second),
            rss_growth_bytes: cells(|cost| cost.rss_growth_bytes),
        })
    }
}

impl Display for Interfaces {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let title =
            "For each delivery, receipt, device or user. Medians, and ratios with 95% intervals";
        let row = |(cpu, all, rate, rss): (&Cell, &Cell, &Cell, &Cell)| Row {
            label: cpu.target.clone(),
            cells: vec![
                cpu.show(Unit::Us),
                all.show(Unit::Us),
                Unit::PerSecond.show(rate.median),
                Unit::Bytes.show(rss.median),
            ],
        };
        let rows = izip!(
            &self.cpu_us,
            &self.cpu_with_servers_us,
            &self.per_second,
            &self.rss_growth_bytes
        )
        .map(row);
        table(out, title, &["CPU", "with the servers", "rate", "RSS growth"], rows)
    }
}
