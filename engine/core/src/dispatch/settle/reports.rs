//! Tells others how a message ended: the operator's receiver, gorush's feedback hook, and the list
//! of failures.

use serde::Serialize;

use crate::dispatch::held::Held;
use crate::dispatch::partition::{REPORT_LANE, Writer};
use crate::dispatch::side_messages::{place_in_log, side_message};
use crate::failed::FailedMessage;
use crate::identity::DeliveryId;
use crate::journal::Kind;
use crate::label::Label;
use crate::push::Content;
use crate::trace::{Cause, Reach, Subject, ending_reason};
use crate::{Failure, Outcome};

#[derive(Default, Serialize)]
struct Report<'a> {
    r#type: &'a str,
    user: &'a str,
    id: &'a str,
    tenant: &'a str,
    lane: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    campaign: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    scene: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    channel: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    token: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    status: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    reason: &'a str,
    at: String,
    delivery_id: String,
}

/// As gorush has it, a provider's reason stands alone.
pub fn short_reason(outcome: Outcome, cause: &Cause, label: &Label) -> String {
    match cause {
        Cause::Provider(reason) => reason.clone(),
        _ => ending_reason(outcome, cause, Reach::NeverArrived, label)
            .unwrap_or_else(|| outcome.name().into()),
    }
}

pub fn outcome(
    writer: &mut Writer,
    subject: Subject,
    outcome: Outcome,
    cause: &Cause,
    reach: Reach,
) {
    let reports = &writer.cx.policy.reports;
    if let Some(receiver) = reports.channel.filter(|_| reports.outcomes[outcome.index()]) {
        let reason = ending_reason(outcome, cause, reach, &Label::unpack(subject.label));
        let status = if outcome == Outcome::Dead { "failed" } else { outcome.name() };
        let reason = reason.as_deref().unwrap_or_default();
        let report = Report { r#type: "outcome", status, reason, ..Report::default() };
        complete_and_post(writer, receiver, subject, report);
    }
}

pub fn dead_token(writer: &mut Writer, held: &Held, channel: usize, token: &str, reason: &str) {
    let policy = &writer.cx.policy;
    if let Some(receiver) = policy.reports.channel.filter(|_| policy.reports.dead_tokens) {
        let channel = &policy.channels[channel].name;
        let report = Report { r#type: "dead_token", channel, token, reason, ..Report::default() };
        complete_and_post(writer, receiver, held.subject(), report);
    }
}

/// For a message that has ended undelivered.
pub fn failure(writer: &mut Writer, held: &Held, outcome: Outcome, cause: &Cause) {
    let (stored, subject) = (&held.stored, held.subject());
    if let Some(receiver) = writer.cx.policy.reports.feedback_channel
        && let Some(feedback) =
            Content::of_delivery(&stored.body()).ok().and_then(|content| content.feedback())
    {
        let entry = feedback.entry(&short_reason(outcome, cause, &stored.label()));
        post(writer, receiver, subject, report_id(subject, "feedback", ""), &entry);
    }
    let could_go_again = match outcome {
        Outcome::Failed(Failure::NoDevice | Failure::DeadToken) => false,
        Outcome::Failed(_) => true,
        _ => outcome == Outcome::Expired && !stored.has_own_expiry,
    };
    if could_go_again && !writer.is_erased(subject) {
        let reason = ending_reason(outcome, cause, Reach::NeverArrived, &stored.label());
        let (is_expired, now_ms) = (outcome == Outcome::Expired, writer.cx.now.wall_ms);
        let reason = reason.unwrap_or_default();
        let record = FailedMessage::record(stored, held.lane, is_expired, reason, now_ms);
        writer.list_failure(held.lane, record);
    }
}

fn complete_and_post(writer: &mut Writer, receiver: usize, subject: Subject, report: Report) {
    let Label { tenant, campaign, user, id, scene, channel } = Label::unpack(subject.label);
    let delivery_id = report_id(subject, report.r#type, report.token);
    let at = jiff::Timestamp::from_millisecond(writer.cx.now.wall_ms).unwrap_or_default();
    let report = Report {
        user,
        id,
        tenant,
        lane: subject.lane.name(),
        campaign,
        scene,
        channel: if report.channel.is_empty() { channel } else { report.channel },
        at: format!("{at:.3}"),
        delivery_id: delivery_id.to_string(),
        ..report
    };
    post(writer, receiver, subject, delivery_id, &report);
}

fn post(
    writer: &mut Writer,
    receiver: usize,
    subject: Subject,
    id: DeliveryId,
    body: &impl Serialize,
) {
    if !writer.is_erased(subject) {
        let json = serde_json::to_vec(body).unwrap_or_default();
        let stored = side_message(Kind::Report, subject, id, &json, writer.cx.now.wall_ms);
        writer.partition.outbox.push((writer.cx.routes.id(receiver, REPORT_LANE, None), stored));
    }
}

fn report_id(subject: Subject, kind: &str, token: &str) -> DeliveryId {
    let Label { tenant, user, id, .. } = Label::unpack(subject.label);
    DeliveryId::of([tenant, user, id, &place_in_log(subject), token, kind])
}
