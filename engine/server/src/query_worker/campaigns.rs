//! Reads campaigns from the control log. It catches up first, so that every node shows an order
//! that any has taken.

use std::sync::Arc;

use corelane_core::campaign::Campaign;
use corelane_core::control::Controls;
use corelane_core::policy::Policy;
use corelane_runtime::clock;
use corelane_storage::{Journal, StoreResult};

use super::directives::Directives;

#[derive(Clone)]
pub struct CampaignName {
    pub tenant: String,
    pub name: String,
}

/// What has been ordered for a name.
pub struct Standing {
    /// Absent if its messages come one by one.
    pub record: Option<Arc<Campaign>>,
    /// Its messages' `campaign`.
    pub label: String,
    pub is_paused: bool,
    pub recalled_ms: Option<i64>,
}

pub struct CampaignFilter {
    pub tenant: Option<String>,
    /// Keeps those that wait: for a pause's end, their time in some zone, or another config than this.
    pub waiting_under: Option<Arc<Policy>>,
    /// A campaign's number.
    pub below: u32,
    pub limit: usize,
}

pub(super) fn standing(controls: &Controls, tenant: &str, name: &str) -> Standing {
    let campaigns = controls.campaigns();
    let record = campaigns.named(tenant, name).cloned();
    let label = record.as_ref().map_or(name, |it| &it.identity.label).to_owned();
    let is_paused = [name, &label].iter().any(|it| campaigns.is_name_paused(tenant, it));
    let recalled_ms = controls.recalls(tenant, &label).next().map(|recall| recall.at_ms);
    Standing { record, label, is_paused, recalled_ms }
}

pub(super) async fn one(
    store: &impl Journal,
    directives: &Directives,
    CampaignName { tenant, name }: CampaignName,
) -> StoreResult<Standing> {
    directives.catch_up(store).await?;
    Ok(standing(&directives.controls(), &tenant, &name))
}

/// Newest first.
pub(super) async fn page(
    store: &impl Journal,
    directives: &Directives,
    CampaignFilter { tenant, waiting_under, below, limit }: CampaignFilter,
) -> StoreResult<Vec<Standing>> {
    directives.catch_up(store).await?;
    let (controls, now_ms) = (directives.controls(), clock::wall_ms());
    let waits = |it: &Campaign, policy: &Policy| {
        let lacks_config = || now_ms < it.open_until_ms && it.check_config(policy).is_err();
        (now_ms < it.start.latest_ms() || controls.campaigns().is_paused(it) || lacks_config())
            && controls.recall_of(it).is_none()
    };
    let older = controls.campaigns().iter().take(below as usize).rev();
    let own = older.filter(|it| tenant.as_ref().is_none_or(|tenant| *tenant == it.tenant));
    let wanted =
        own.filter(|it| waiting_under.as_ref().is_none_or(|policy| waits(it, policy))).take(limit);
    Ok(wanted.map(|it| standing(&controls, &it.tenant, &it.name)).collect())
}
