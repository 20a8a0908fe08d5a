//! Corelane, killed once half of the shares have been answered, and started again on its data.

use std::cell::Cell;
use std::time::Instant;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::Setup;
use crate::money::Findings;
use crate::money::player::{Player, Script, Visit, inspection};
use crate::money::requester::Session;
use crate::process::Process;
use crate::scenario::envelopes::{Crash, Envelopes};

pub const NAME: &str = "crash";

#[derive(Debug, Serialize, Deserialize)]
pub struct Crashed {
    /// Claims that the killed process had answered.
    pub answered_claims: u64,
    /// Opens that it left without an answer. They are asked again.
    pub unanswered_opens: u64,
    /// From the new start until the engine was ready.
    pub recovery_seconds: f64,
    pub audit: Findings,
}

pub fn play(setup: &Setup, crash: Crash) -> Result<Crashed> {
    let folder = setup.begin(NAME, "corelane, with a SIGKILL in mid-rush")?;
    let script = Script { envelopes: setup.scenario.envelopes.in_crash(crash), ..setup.script() };
    let (mut deployment, address) = setup.deploy_engine(&folder)?;
    let (journal, broken, rest) = setup.play(&deployment, address, script, async |player| {
        player.fund_and_send().await?;
        let mut visits = player.visits();
        let broken = rush_and_kill(&player, &mut visits, &deployment.nodes[0].process).await?;
        Ok((player.journal.take(), broken, visits))
    })?;
    let answered_claims = journal.answers.opened;
    let unanswered_opens = broken.iter().filter(|visit| visit.asked_us.is_some()).count() as u64;

    let folder = setup.begin("restart", "corelane, on the data that it left")?;
    let began = Instant::now();
    let address = setup.start_engine(&mut deployment, &folder)?;
    let recovery_seconds = began.elapsed().as_secs_f64();
    let audit = setup.play(&deployment, address, script, async |player| {
        player.journal.replace(journal);
        player.rush(broken.into_iter().chain(rest)).await?;
        inspection::audit(&player, true).await
    })?;
    deployment.stop_nodes()?;
    Ok(Crashed { answered_claims, unanswered_opens, recovery_seconds, audit })
}

/// Answers that were on their way at the kill are still read. Returns the visits that it broke off.
async fn rush_and_kill(
    player: &Player,
    visits: &mut impl Iterator<Item = Visit>,
    process: &Process,
) -> Result<Vec<Visit>> {
    let Envelopes { count, shares, crowd, .. } = player.script.envelopes;
    let half = (u64::from(count) * u64::from(shares.min(crowd))).div_ceil(2);
    let is_killed = Cell::new(false);
    let until_killed = std::iter::from_fn(|| if is_killed.get() { None } else { visits.next() });
    let visit = async |session: &Session, mut visit: Visit| {
        match player.visit(session, &mut visit).await {
            Err(error) if is_killed.get() && error.is::<h2::Error>() => return Ok(Some(visit)),
            outcome => outcome?,
        }
        if player.journal.borrow().answers.opened >= half && !is_killed.replace(true) {
            process.kill()?;
        }
        Ok(None)
    };
    let broken = player.requester.each(until_killed, visit).await?;
    // A target that gave away too few shares is killed too, and left to the audit.
    process.kill()?;
    Ok(broken.into_iter().flatten().collect())
}
