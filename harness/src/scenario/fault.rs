//! What is done to the nodes, the servers and the connections between them.

use std::time::Duration;

use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde::{Deserialize, Serialize};
use strum::{Display, IntoStaticStr};

use super::Scenario;

/// It begins `after` the start of `phase`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Fault {
    pub kind: FaultKind,
    #[serde(default)]
    pub on: Part,
    /// From 1: the node that is hit, or whose connections are.
    pub node: Option<u32>,
    pub phase: String,
    #[serde(default, with = "humantime_serde")]
    pub after: Duration,
    #[serde(default, with = "humantime_serde")]
    pub duration: Option<Duration>,
    /// In each direction.
    #[serde(default, with = "humantime_serde")]
    pub delay: Option<Duration>,
}

/// Faults whose times, kinds, parts, nodes and lengths follow from the seed.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RandomFaults {
    pub phase: String,
    pub count: u32,
    pub kinds: Vec<FaultKind>,
    pub on: Vec<Part>,
    #[serde(with = "humantime_serde")]
    pub shortest: Duration,
    #[serde(with = "humantime_serde")]
    pub longest: Duration,
    #[serde(default, with = "humantime_serde")]
    pub delay: Option<Duration>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum FaultKind {
    /// SIGSTOP, and later SIGCONT.
    Stop,
    /// SIGKILL, and later a new start.
    Kill,
    /// SIGTERM, and a new start once it has ended.
    Restart,
    /// Nothing passes, and at the end the connections break.
    Cut,
    Delay,
}

/// A process, or the far end of a node's connections.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[derive(Display, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Part {
    #[default]
    Node,
    Kafka,
    Mongodb,
    Redis,
    Sink,
    /// The other nodes, as far as they call this one.
    Peers,
}

impl FaultKind {
    pub fn is_of_connections(self) -> bool {
        matches!(self, Self::Cut | Self::Delay)
    }
}

impl Part {
    pub fn is_server(self) -> bool {
        matches!(self, Self::Kafka | Self::Mongodb | Self::Redis)
    }
}

impl Fault {
    /// From 0. `None` for a fault of a server's process.
    pub fn node_index(&self) -> Option<usize> {
        let has_node = self.on == Part::Node || self.kind.is_of_connections();
        has_node.then(|| self.node.map_or(0, |number| number as usize - 1))
    }
}

impl RandomFaults {
    /// Every kind with every part.
    pub fn pairs(&self) -> impl Iterator<Item = (FaultKind, Part)> {
        self.kinds.iter().flat_map(|&kind| self.on.iter().map(move |&on| (kind, on)))
    }

    fn draw(&self, span: Duration, nodes: u32, random: &mut Xoshiro256PlusPlus) -> Option<Fault> {
        let (&kind, &on) = (self.kinds.choose(random)?, self.on.choose(random)?);
        Some(Fault {
            kind,
            on,
            node: Some(random.random_range(1..=nodes)),
            phase: self.phase.clone(),
            after: span.mul_f64(random.random()),
            duration: Some(random.random_range(self.shortest..=self.longest)),
            delay: self.delay,
        })
    }
}

/// Those of a phase that are written out, and then those that are drawn.
pub fn faults_in(scenario: &Scenario, phase: usize) -> Vec<Fault> {
    let (name, span) = (&scenario.phases[phase].name, scenario.phases[phase].duration);
    let mut faults = Vec::from_iter(scenario.faults.iter().filter(|it| it.phase == *name).cloned());
    for (table, wanted) in (0..).zip(&scenario.random_faults).filter(|it| it.1.phase == *name) {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(scenario.seed.rotate_left(32) ^ !table);
        let draw = |_| wanted.draw(span?, scenario.nodes, &mut random);
        faults.extend((0..wanted.count).filter_map(draw));
    }
    faults
}
