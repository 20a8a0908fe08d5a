//! `POST /v1/campaigns/{name}/recipients`: adds users to a campaign's list.

use corelane_content::Languages;
use corelane_core::campaign::{Audience, Campaign};
use corelane_core::dispatch::{CampaignRequest, Reply, Request};
use corelane_core::limits::REQUEST_MESSAGES;
use corelane_core::message::read_recipient;
use corelane_runtime::clock;
use serde::Serialize;
use utoipa::ToSchema;

use super::{OfTenant, missing, name_of, recalled, standing};
use crate::api::v1::schemas;
use crate::api::{ApiResult, Call, Problem, batch, ok};

#[derive(Serialize, ToSchema)]
struct Added {
    added: usize,
    /// Those who were on the list already. They keep their first `params`.
    repeated: usize,
}

/// Add recipients to a campaign whose audience is a list
///
/// After a 400, none was added. The request is safe to repeat.
#[utoipa::path(
    post,
    path = "/v1/campaigns/{name}/recipients",
    params(OfTenant),
    request_body(
        description = "An array of recipients, or one a line",
        content((Vec<schemas::Recipient> = "application/json"), (schemas::Recipient = "application/x-ndjson")),
    ),
    responses((status = 200, description = "All are durable", body = Added)),
)]
pub async fn add_recipients(mut call: Call<'_>) -> ApiResult {
    let (name, (body, _charge)) = (name_of(&call)?, batch::read_body(&mut call).await?);
    let (standing, policy) = (standing(call.api, &name).await?, call.policy);
    let record = standing.record.ok_or_else(|| missing(&name))?;
    if record.audience != Audience::List {
        return Err(Problem::conflict(r#"the campaign's audience is not a "list""#));
    } else if standing.recalled_ms.is_some() {
        return Err(recalled());
    } else if clock::wall_ms() >= record.open_until_ms {
        return Err(Problem::conflict(Campaign::CLOSED));
    }
    let message = record.message(record.version())?;
    let channel = policy.channel_of(&message)?;
    let recipients = batch::items(&body, ("recipient", REQUEST_MESSAGES), |json| {
        let (user, params) = read_recipient(json)?;
        if params.is_some() || message.template().is_some() {
            let mut copy = message.clone();
            copy.render_for(&policy.templates, params, Languages::All)?;
            policy.check_push(&copy, channel)?;
        }
        Ok((call.api.key_of(&user).partition, (user.into_owned(), params.map(String::from))))
    });
    let (recipients, campaign) = (recipients.await?, record.number);
    let (count, add) = (recipients.len(), |recipients| {
        Request::Campaign(CampaignRequest::Add { campaign, recipients })
    });
    let mut added = 0;
    for reply in
        call.api.ask_owners(recipients.into_iter(), add).await.map_err(Problem::half_done)?
    {
        let Reply::Added(more) = reply else { return Err(Problem::wrong_reply()) };
        added += more as usize;
    }
    ok(&Added { added, repeated: count - added })
}
