//! What a sender can learn before it sends: how messages render, and what a template reads.

use std::collections::BTreeSet;

use corelane_content::clean_locale;
use corelane_core::Lane;
use corelane_core::message::Message;
use corelane_runtime as runtime;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::{IntoParams, ToSchema};

use super::{messages, schemas};
use crate::api::intake::too_many;
use crate::api::{ApiResult, Call, Problem, ok};

/// Of the messages in one reply.
const PREVIEW_BYTES: usize = 1 << 20;
/// How much text is judged between two chances for the shard's other work.
const STEP_BYTES: usize = 16 << 10;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Reader {
    /// Shows the one language that a user with this locale gets. Empty, it shows the plain text.
    locale: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct Previews {
    /// One for each recipient: by lane, and then in the order of the request.
    previews: Vec<Preview>,
}

#[derive(Serialize, ToSchema)]
struct Preview {
    /// With its template rendered.
    #[schema(value_type = schemas::Message)]
    message: Box<RawValue>,
    /// Why the content rules would block it.
    blocked: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct Template {
    /// The names that it reads, the optional ones too.
    params: BTreeSet<String>,
}

/// Check and render messages, and send none
///
/// It refuses what `POST /v1/messages` would, and messages that come to over 1 MiB once rendered.
#[utoipa::path(
    post,
    path = "/v1/previews",
    params(Reader),
    request_body(
        description = "As for `POST /v1/messages`",
        content((schemas::Messages = "application/json"), (schemas::Message = "application/x-ndjson")),
    ),
    responses((status = 200, description = "Nothing was written", body = Previews)),
)]
pub async fn preview(call: Call<'_>) -> ApiResult {
    let (policy, Reader { locale }) = (call.policy, call.query()?);
    let locale = locale.map(|it| if it.is_empty() { Ok(it) } else { clean_locale(&it) });
    let locale = locale.transpose().map_err(|rule| Problem::invalid("locale", rule))?;
    let (intake, _) = messages::read(call).await?;
    if intake.payloads().map(<[u8]>::len).sum::<usize>() > PREVIEW_BYTES {
        return Err(too_many(PREVIEW_BYTES, "bytes of messages to show"));
    }
    let (mut previews, mut step_bytes) = (Vec::new(), 0);
    for json in intake.payloads() {
        let (mut message, mut shown) = (Message::decode(json)?, Vec::new());
        locale.iter().for_each(|locale| message.localize(locale));
        message.encode(&mut shown);
        let blocked = policy.why_blocked(&message);
        let message = serde_json::from_slice(&shown).map_err(Problem::internal)?;
        previews.push(Preview { message, blocked });
        step_bytes += json.len();
        if step_bytes >= STEP_BYTES {
            step_bytes = 0;
            runtime::rest_after_steps(Lane::Bulk, 1).await;
        }
    }
    ok(&Previews { previews })
}

/// A template's parameters
#[utoipa::path(
    get,
    path = "/v1/templates/{template}",
    params(("template" = String, Path, description = "Its name in the config")),
    responses((status = 200, description = "As of the latest reload", body = Template)),
)]
pub async fn read_template(call: Call<'_>) -> ApiResult {
    let name = call.name("template")?;
    let missing = || Problem::not_found(format!("there is no template named {name:?}"));
    let params = call.policy.templates.parameters(&name).ok_or_else(missing)?;
    ok(&Template { params })
}
