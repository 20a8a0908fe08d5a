//! The trials at top rate: the same script against Corelane and the baselines, as fast as each answers.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use corelane_baselines::envelopes::{Server, Settings};
use serde::{Deserialize, Serialize};

use super::{Setup, Trial};
use crate::deployment::Deployment;
use crate::money::player::{GrabCosts, Pacing, Script, grab_cost, inspection};
use crate::scenario::Part;
use crate::scenario::envelopes::{Baseline, Envelopes};
use crate::stack::Cluster;
use crate::statistics::ratio;
use crate::target::{self, Readiness};

pub const NAME: &str = "corelane";

#[derive(Debug, Serialize, Deserialize)]
pub struct Round {
    pub corelane: Trial,
    pub redis: Trial,
}

pub fn play(setup: &Setup) -> Result<(Trial, Pacing, Option<GrabCosts>)> {
    let folder = setup.begin(NAME, "at its top rate")?;
    let (deployment, address) = setup.deploy_engine(&folder)?;
    let top = setup.play(&deployment, address, setup.script(), async |player| {
        player.fund_and_send().await?;
        let began = Instant::now();
        let pacing = player.rush(player.visits()).await?;
        // After a long sold-out stretch, the time would say nothing about credits.
        let Envelopes { crowd, shares, .. } = setup.scenario.envelopes;
        let is_timed = inspection::await_credits(&player).await? && crowd <= 2 * shares;
        let credits = player.journal.borrow().answers.opened as f64;
        let credits_per_second = ratio(credits, began.elapsed().as_secs_f64()).filter(|_| is_timed);
        let grab_cost = match setup.scenario.grab_cost {
            Some(settings) => Some(grab_cost::measure(&player, settings).await?),
            None => None,
        };
        let trial = Trial::audited(NAME, player, true).await?;
        Ok((Trial { credits_per_second, ..trial }, pacing, grab_cost))
    })?;
    deployment.stop_nodes().map(|()| top)
}

/// `part` is Redis or MongoDB.
pub fn play_baseline(setup: &Setup, part: Part, time_limit: Duration) -> Result<Trial> {
    let (name, limit) = (part.into(), humantime::format_duration(time_limit));
    let folder = setup.begin(name, &format!("the baseline, for up to {limit} a step"))?;
    let (testbed, mut deployment) = (setup.testbed, Deployment::new(&folder)?);
    let cluster = || Cluster::new(&folder, folder.clone(), &testbed.interrupt);
    let mut start = || deployment.start_server(cluster()?, part);
    let server = match (part, testbed.endpoints.clone()) {
        // Always its own, since no other Redis may have its persistence changed.
        (Part::Redis, _) => Server::Redis(start()?),
        (Part::Mongodb, None) => {
            Server::Mongodb { uri: format!("mongodb://{}", start()?), database: "baseline".into() }
        }
        (Part::Mongodb, Some(endpoints)) => {
            let used = testbed.servers.iter().filter(|(server, _)| *server == name);
            let ours = deployment.share_servers(endpoints, used.cloned().collect());
            Server::Mongodb { uri: ours.endpoints.mongodb_uri.clone(), database: ours.name.clone() }
        }
        _ => bail!("there is no baseline on {part}"),
    };
    let settings = Settings { threads: setup.scenario.engine.shards, server };
    let command = target::envelope_baseline(&settings)?;
    deployment.start_node(command, Readiness::Engine, &folder, &[])?;
    let address = setup.await_ready(&deployment)?;
    let script = Script { time_limit: Some(time_limit), ..setup.script() };
    let trial = setup.play(&deployment, address, script, async |player| {
        player.fund_and_send().await?;
        player.rush(player.visits()).await?;
        Trial::audited(name, player, false).await
    })?;
    deployment.stop_nodes().map(|()| trial)
}

/// The opening again, for Corelane and Redis in turns; the full trials are the first round. It lasts a
/// few seconds, and the machine's speed may change more between two of them than the targets differ.
pub fn play_rounds(setup: &Setup) -> Result<Vec<Round>> {
    let baselines = setup.scenario.baselines;
    let Some(Baseline { time_limit }) = baselines.redis else { return Ok(Vec::new()) };
    let mut scenario = setup.scenario.clone();
    scenario.envelopes.crowd = scenario.envelopes.crowd.min(scenario.envelopes.shares);
    scenario.grab_cost = None;
    let round = |number: u32| {
        let folder = setup.folder.join(format!("round-{number}"));
        let setup = Setup { scenario: &scenario, folder: &folder, ..*setup };
        let play_redis = || play_baseline(&setup, Part::Redis, time_limit);
        let early = number.is_multiple_of(2).then(play_redis).transpose()?;
        let (corelane, ..) = play(&setup)?;
        Ok(Round { corelane, redis: early.map_or_else(play_redis, Ok)? })
    };
    (2..=baselines.rounds.unwrap_or(1)).map(round).collect()
}
