//! Checks that imports and campaigns come in an order in which the audit knows what each user is owed.

use anyhow::{Context, Result, ensure};

use super::values::within;
use crate::lane::Lane;
use crate::scenario::{Call, Phase, Scenario, Traffic, limits};

pub fn all(scenario: &Scenario) -> Result<()> {
    for (index, phase) in scenario.phases.iter().enumerate() {
        let check = |it| call(it, &scenario.phases[..index], scenario);
        phase.call.into_iter().try_for_each(check).with_context(|| format!("phases[{index}]"))?;
    }
    Ok(())
}

fn call(call: Call, earlier: &[Phase], scenario: &Scenario) -> Result<()> {
    let (least, has_tenants) = (limits::CAMPAIGN_USERS, !scenario.tenants.is_empty());
    ensure!(scenario.users >= least, "a `call` needs {least} `users` or more");
    ensure!(
        !has_tenants && !scenario.needs_failover(),
        "a `call` needs one node, no `tenants`, and no fault but a `stop` of the node"
    );
    let has_import = earlier.iter().any(|phase| phase.call == Some(Call::Import));
    ensure!(has_import || call == Call::Import, "a campaign needs an earlier `call = \"import\"`");
    if let Call::WaitingCampaigns(count) = call {
        within("call.waiting_campaigns", count, limits::WAITING_CAMPAIGNS)?;
    }
    // A campaign is named after the number of bulk messages before it.
    let latest = earlier.iter().rfind(|phase| phase.traffic(Lane::Bulk) != Traffic::Idle);
    let follows_pause = latest.is_some_and(|phase| phase.call == Some(Call::PausedCampaign));
    ensure!(
        follows_pause == (call == Call::Resume),
        "`resume` must follow `paused_campaign`, with no other `call` or bulk traffic between them"
    );
    Ok(())
}
