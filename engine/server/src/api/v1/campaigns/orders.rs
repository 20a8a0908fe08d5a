//! Makes, changes, pauses and resumes a campaign. Each is one order in the control log.

use corelane_content::Languages;
use corelane_core::Lane;
use corelane_core::campaign::{self, Order, Start};
use corelane_core::control::Directive;
use corelane_core::limits::MESSAGE_BYTES;
use corelane_core::message::Message;
use corelane_core::policy::DEFAULT_TENANT;
use corelane_runtime::clock;
use serde::Deserialize;
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::audiences::Audience;
use super::progress::{Campaign, after_order};
use super::{OfTenant, name_of, recalled, standing, start};
use crate::api::v1::recalls::check_known;
use crate::api::v1::schemas;
use crate::api::v1::tenants::check_rate;
use crate::api::{ApiResult, Call, Problem, Time, given};
use crate::query_worker::CampaignName;

/// A new campaign needs `audience` and `message`. In a change, a field that is left out is kept.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Plan {
    audience: Option<Audience>,
    /// Replaces the whole message, but for its `lane`, `id` and `campaign`.
    #[schema(value_type = Option<schemas::CampaignMessage>)]
    message: Option<Box<RawValue>>,
    /// One moment for all. A null clears it.
    #[serde(default, deserialize_with = "given")]
    #[schema(value_type = Option<Time>)]
    send_at: Option<Option<String>>,
    /// In place of `send_at`: a time on each user's own clock, such as `2030-01-31T10:00:00`.
    #[serde(default, deserialize_with = "given")]
    #[schema(value_type = Option<String>)]
    local_time: Option<Option<String>>,
    /// Messages a second in the whole deployment. A null lifts it.
    #[serde(default, deserialize_with = "given")]
    #[schema(value_type = Option<u32>, minimum = 1)]
    rate: Option<Option<u32>>,
    paused: Option<bool>,
}

/// Make a campaign, or change it for those who have not had it yet
#[utoipa::path(
    put,
    path = "/v1/campaigns/{name}",
    params(OfTenant),
    request_body = Plan,
    responses((status = 200, description = "Durable, and in force within a second", body = Campaign)),
)]
pub async fn put_campaign(mut call: Call<'_>) -> ApiResult {
    let (name, at_ms) = (name_of(&call)?, clock::wall_ms());
    let Plan { audience, message, send_at, local_time, rate, paused } =
        call.json_within(2 * MESSAGE_BYTES).await?;
    check_rate(rate.flatten())?;
    let (audience, old) =
        (audience.map(Audience::checked).transpose()?, standing(call.api, &name).await?.record);
    let old_start = old.as_ref().map_or(Start::Now, |it| it.start);
    let start = start::changed(old_start, [send_at, local_time], at_ms)?;

    // A change is checked together with the parts that it keeps.
    let required = |field| Problem::invalid(field, "is required for a new campaign");
    let whom = audience.as_ref().or(old.as_ref().map(|it| &it.audience));
    let json =
        message.as_deref().map(RawValue::get).or(old.as_ref().map(|it| &**it.message_json()));
    let (whom, json) =
        (whom.ok_or_else(|| required("audience"))?, json.ok_or_else(|| required("message"))?);
    if message.is_some() || start.is_some() {
        let start_ms = start.unwrap_or(old_start).earliest_ms();
        let checked = check_message(
            &call,
            &name,
            (json, old.as_deref()),
            whom,
            (start_ms > at_ms).then_some(start_ms),
        );
        let label =
            CampaignName { name: checked.map_err(|it| it.in_field("message"))?, ..name.clone() };
        if standing(call.api, &label).await?.recalled_ms.is_some() {
            return Err(recalled());
        }
    }
    let message = message.map(|json| json.get().into());
    give(
        &call,
        name,
        Order { audience, message, start, rate, is_paused: paused, ..Order::default() },
    )
    .await
}

/// Refuses what would fail for every recipient. Returns the messages' `campaign`.
fn check_message(
    call: &Call,
    CampaignName { tenant, name }: &CampaignName,
    (json, old): (&str, Option<&campaign::Campaign>),
    audience: &campaign::Audience,
    due_ms: Option<i64>,
) -> ApiResult<String> {
    let (mut message, policy) = (Message::decode_unaddressed(json.as_bytes())?, call.policy);
    if message.tenant.as_ref().is_some_and(|own| own != tenant) && call.caller.tenant.is_none() {
        return Err(Problem::invalid("tenant", "is not the campaign's, which `?tenant=` names"));
    }
    message.tenant = message.tenant.or((tenant != DEFAULT_TENANT).then(|| tenant.into()));
    let kept = old.map(|it| &it.identity);
    let lane = message.lane.or(kept.map(|it| it.lane)).unwrap_or(Lane::Bulk);
    call.check_sender(&mut message, lane)?;
    if !message.has_content() {
        return Err(Problem::bad_request(
            "is empty; give it a `title`, a `body`, `data` or a `template`",
        ));
    }
    if due_ms.is_some_and(|due_ms| message.expires_at_ms(due_ms) <= due_ms) {
        return Err(Problem::invalid("expires_at", "is not after the campaign's start"));
    }
    let channel = policy.channel_of(&message)?;
    // Such a template is rendered as each recipient is added, with their parameters.
    let needs_recipient = *audience == campaign::Audience::List
        && message.template().is_some_and(|template| policy.templates.has(template));
    if !needs_recipient {
        message.render_for(&policy.templates, None, Languages::All)?;
        policy.check_push(&message, channel)?;
    }
    Ok(message.campaign.as_deref().or(kept.map(|it| &*it.label)).unwrap_or(name).into())
}

async fn give(call: &Call<'_>, campaign: CampaignName, order: Order) -> ApiResult {
    let CampaignName { tenant, name } = campaign.clone();
    let order = Order { tenant, name, at_ms: clock::wall_ms(), ..order };
    call.api.direct(Directive::Campaign(order.into())).await?;
    after_order(call, campaign).await.map_err(Problem::half_done)
}

async fn set_paused(call: Call<'_>, is_paused: bool) -> ApiResult {
    let name = name_of(&call)?;
    check_known(call.api, &name.tenant).await?;
    give(&call, name, Order { is_paused: Some(is_paused), ..Order::default() }).await
}

/// Pause a campaign
///
/// Also one whose messages come one by one, even before the first.
#[utoipa::path(
    post,
    path = "/v1/campaigns/{name}/pause",
    params(OfTenant),
    responses((status = 200, description = "Durable, and in force within a second", body = Campaign)),
)]
pub async fn pause_campaign(call: Call<'_>) -> ApiResult {
    set_paused(call, true).await
}

/// Resume a campaign
#[utoipa::path(
    post,
    path = "/v1/campaigns/{name}/resume",
    params(OfTenant),
    responses((status = 200, description = "Durable, and in force within a second", body = Campaign)),
)]
pub async fn resume_campaign(call: Call<'_>) -> ApiResult {
    // A misspelt name must not pass for a campaign that goes on now.
    super::find(call.api, &name_of(&call)?).await?;
    set_paused(call, false).await
}
