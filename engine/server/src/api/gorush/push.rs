//! `POST /api/push`. The whole request is checked before any of it is written.

use std::borrow::Cow;

use corelane_core::device::check_token;
use corelane_core::dispatch::Provenance;
use corelane_core::identity::hash_parts;
use corelane_core::limits::{DEFAULT_TTL_MS, NAME_BYTES, REQUEST_BYTES};
use corelane_core::message::Message;
use corelane_core::push::{CONDITION_PREFIX, Feedback, TOPIC_PREFIX};
use corelane_gorush::{Environment, Expiry, Notification, Platform, Recipient};
use corelane_runtime::clock;
use http::StatusCode;
use serde_json::{Value, json};

use super::sync::Watch;
use crate::api::intake::{Intake, idempotency_key};
use crate::api::{ApiResult, Call, Pool, Problem, body, respond};
use crate::config::{Gorush, GorushConfig};

/// How much of each end of a token gorush hides.
const HIDDEN_CHARACTERS: usize = 10;
/// A provider tries an expired push once, so it must get the chance.
const SHORTEST_TTL_S: i64 = 60;

struct Push<'a> {
    call: &'a Call<'a>,
    intake: Intake<'a>,
    /// Messages' ids are this, a hyphen, and their number.
    batch_digits: String,
    provenance: Provenance,
    watch: Option<Watch>,
}

/// Send notifications, as gorush takes them
#[utoipa::path(
    post,
    path = "/api/push",
    request_body = super::schemas::GorushRequest,
    responses((status = 200, description = "All are durable", body = Object)),
)]
pub async fn gorush_push(mut call: Call<'_>) -> ApiResult {
    let (api, config, key) = (call.api, &call.api.node.config.gorush, idempotency_key(call.head)?);
    let options = &config.options;
    let first_lane =
        |start: &[u8]| options.lane(body::first_text(start, "priority") == Some("high"));
    let (body, charge) = call.read_body(REQUEST_BYTES, first_lane).await?;
    let notifications = corelane_gorush::read(&body, options.max_notifications)
        .map_err(|refusal| Problem::bad_request(refusal.to_string()))?;
    let watching = options.sync.then(|| call.budget().charge(Pool::Watches, 2 * body.len()));
    let _watching = watching.transpose()?;
    let tenant = call.caller.tenant.unwrap_or_default();
    let batch = key.map_or_else(rand::random, |key| hash_parts(&[tenant, key]));
    let mut push = Push {
        call: &call,
        intake: Intake::new(&call, body.len()),
        batch_digits: format!("{batch:032x}"),
        provenance: if key.is_some() { Provenance::Node } else { Provenance::NodeWithRandomId },
        watch: options.sync.then(Watch::default),
    };
    for (index, notification) in notifications.iter().enumerate() {
        let added = push.add(notification).await;
        added.map_err(|problem| problem.within(format_args!("notification {index}")))?;
    }
    drop((body, charge));

    let Push { intake, watch, .. } = push;
    let messages = intake.recipients;
    let counts: usize = notifications.iter().map(|it| it.counted).sum();
    if let Some(watch) = &watch {
        watch.begin(api, batch).await?;
    }
    intake.write().await?;
    api.local.metrics.gorush_messages.add(messages as u64);
    api.local.metrics.gorush_counted.add(counts as u64);
    let errors = match watch {
        Some(watch) => watch.errors(api, batch).await,
        None => Vec::new(),
    };
    let sent = notifications.iter().filter(|it| !it.is_dry_run);
    let recipients = sent.flat_map(|it| it.recipients.iter().map(move |to| (it, to)));
    let entry = |((notification, to), error): (_, Option<String>)| {
        error.map(|error| feedback(config, notification, to).entry(&error))
    };
    let logs = Value::from_iter(recipients.zip(errors).filter_map(entry));
    let reply = format!(r#"{{"counts":{counts},"logs":{logs},"success":"ok"}}"#);
    Ok(respond(StatusCode::OK, "application/json; charset=utf-8", reply))
}

impl Push<'_> {
    async fn add(&mut self, notification: &Notification) -> ApiResult<()> {
        let Call { api, policy, .. } = self.call;
        let config = &api.node.config.gorush;
        let lane = config.options.lane(notification.is_high_priority);
        let channel = channel_of(config, notification)?;
        let ttl = notification.expiry.and_then(|expiry| ttl_json(expiry, clock::wall_ms()));
        for (index, recipient) in notification.recipients.iter().enumerate() {
            let token = token_of(recipient)?;
            // The tokens of a notification differ in nothing else that is checked.
            let is_checked = index == 0 || !matches!(recipient, Recipient::Token(_));
            if notification.is_dry_run && !is_checked {
                continue;
            }
            let with_feedback = policy.reports.feedback_channel.map(|_| {
                let entry = json!(feedback(config, notification, recipient));
                format!(r#"{{"gorush":{entry},{}"#, &notification.options[1..])
            });
            let mut message = Message::default();
            message.user = match token.len() {
                ..=NAME_BYTES => Cow::Borrowed(&*token),
                _ => format!("{:032x}", hash_parts(&[&token])).into(),
            };
            message.id = Some(
                [&self.batch_digits, "-", &self.intake.recipients.to_string()].concat().into(),
            );
            message.channel = Some(policy.channels[channel].name.as_str().into());
            message.tokens.push(Cow::Borrowed(&token));
            message.set_options(&notification.options)?;
            if let Some(ttl) = &ttl {
                message.set_ttl(ttl)?;
            }
            self.call.check_sender(&mut message, lane)?;
            if is_checked {
                policy.check_push(&message, channel)?;
            }
            if notification.is_dry_run {
                continue;
            }
            if let Some(options) = &with_feedback {
                message.set_options(options)?;
            }
            self.watch.iter_mut().for_each(|watch| watch.add(api.key_of(&message.user)));
            self.intake.add(&message, lane, self.provenance).await?;
        }
        Ok(())
    }
}

/// None where the usual one is no longer.
fn ttl_json(expiry: Expiry, now_ms: i64) -> Option<String> {
    let seconds = match expiry {
        Expiry::AtUnixTime(at_s) => at_s - now_ms / 1000,
        Expiry::After(seconds) => seconds,
    };
    (seconds < DEFAULT_TTL_MS / 1000).then(|| format!(r#""{}s""#, seconds.max(SHORTEST_TTL_S)))
}

fn channel_of(config: &GorushConfig, notification: &Notification) -> ApiResult<usize> {
    let (channel, key) = match notification.environment {
        _ if notification.platform == Platform::Android => (config.android_channel, "android"),
        Environment::Default => (config.ios_channel, "ios"),
        Environment::Production => (config.ios_production_channel, "ios_production"),
        Environment::Development => (config.ios_development_channel, "ios_development"),
    };
    let off = || format!("its platform is off: there is no `gorush.{key}_channel`");
    channel.ok_or_else(|| Problem::bad_request(off()))
}

fn token_of(recipient: &Recipient) -> ApiResult<Cow<'_, str>> {
    let token = match recipient {
        Recipient::Token(token) if token.trim_start().starts_with('/') => {
            return Err(Problem::invalid("tokens", "a token must not start with `/`"));
        }
        Recipient::Token(token) => Cow::Borrowed(token.trim()),
        Recipient::Topic(topic) => format!("{TOPIC_PREFIX}{topic}").into(),
        Recipient::Condition(condition) => format!("{CONDITION_PREFIX}{}", condition.trim()).into(),
    };
    check_token(&token).map_err(|problem| Problem::invalid("tokens", problem))?;
    Ok(token)
}

fn feedback(config: &GorushConfig, notification: &Notification, to: &Recipient) -> Feedback {
    let (Recipient::Token(token) | Recipient::Topic(token) | Recipient::Condition(token)) = to;
    let shown = HIDDEN_CHARACTERS..token.chars().count().saturating_sub(HIDDEN_CHARACTERS);
    let Gorush { hide_tokens, hide_messages, .. } = config.options;
    let hide = |(at, it)| if !hide_tokens || shown.contains(&at) { it } else { '*' };
    Feedback {
        notif_id: notification.notif_id.clone(),
        platform: if notification.platform == Platform::Ios { "ios" } else { "android" }.into(),
        token: token.chars().enumerate().map(hide).collect(),
        message: if hide_messages { "(message redacted)" } else { &notification.message }.into(),
    }
}
