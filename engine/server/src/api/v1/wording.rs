//! Puts a message's trace into words.

use corelane_core::Outcome;
use corelane_core::label::Label;
use corelane_core::trace::{
    self, Cause, Fate, Holdup, MessageTrace, Reach, Receipt, Step, ending_reason, failed_attempt,
};
use itertools::Itertools;
use serde::Serialize;
use utoipa::ToSchema;

use crate::api::Time;

#[derive(Clone, Copy, Serialize, ToSchema, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Status {
    Queued,
    Scheduled,
    Retrying,
    Delivered,
    Capped,
    Blocked,
    Recalled,
    Expired,
    Failed,
}

/// With its reason, where there is more to say.
pub fn status(
    trace: &MessageTrace,
    campaign_recalled_ms: Option<i64>,
    now_ms: i64,
) -> (Status, Option<String>) {
    let label = trace.label();
    let decided = trace.deciding_step().and_then(|deciding| step(deciding, &label).1);
    match trace.status(campaign_recalled_ms.is_some(), now_ms) {
        trace::Status::BeingRecalled | trace::Status::Ended(Outcome::Recalled) => {
            let reason = campaign_recalled_ms.map_or("it was recalled by its id".into(), |at_ms| {
                format!("campaign {:?} was recalled at {}", label.campaign, Time(at_ms))
            });
            (Status::Recalled, Some(reason))
        }
        trace::Status::Queued => {
            (Status::Queued, trace.holdup.map(|own| holdup(own, &label)).or(decided))
        }
        trace::Status::Scheduled => (Status::Scheduled, decided),
        trace::Status::Retrying => (Status::Retrying, decided),
        trace::Status::Ended(Outcome::Delivered) => (Status::Delivered, None),
        trace::Status::Ended(Outcome::Capped) => (Status::Capped, decided),
        trace::Status::Ended(Outcome::Blocked) => (Status::Blocked, decided),
        trace::Status::Ended(Outcome::Expired) => {
            let last_failure = trace.steps.iter().rev().find_map(|(_, step)| {
                let Step::AttemptFailed { status, may_have_arrived, .. } = *step else {
                    return None;
                };
                Some(format!("at the last attempt {}", failed_attempt(status, may_have_arrived)))
            });
            (Status::Expired, Some(decided.into_iter().chain(last_failure).join("; ")))
        }
        trace::Status::Ended(_) => (Status::Failed, decided),
    }
}

/// The event's name, and its detail.
pub fn step(step: &Step, label: &Label) -> (&'static str, Option<String>) {
    match step {
        Step::Scheduled { due_ms } => ("scheduled", Some(format!("due at {}", Time(*due_ms)))),
        Step::Parked(why) | Step::Held(why) => ("parked", Some(holdup(*why, label))),
        Step::Deferred { until_ms, cause } => {
            let rule = cause.words(label).unwrap_or_default();
            ("deferred", Some(format!("{rule}; deferred until {}", Time(*until_ms))))
        }
        Step::AttemptFailed { status, may_have_arrived, next_ms } => {
            let failure = failed_attempt(*status, *may_have_arrived);
            ("attempt_failed", Some(format!("{failure}; not again before {}", Time(*next_ms))))
        }
        Step::Ended { outcome, cause, reach } => {
            let name = if *outcome == Outcome::Dead { "failed" } else { outcome.name() };
            (name, ending_reason(*outcome, cause, *reach, label))
        }
        Step::Device { channel, token, fate, status, reason } => {
            let (name, what) = device(*fate, *status, reason);
            (name, Some(format!("for token {token}, channel {channel:?} {what}")))
        }
        Step::RecallRequested => ("recall_requested", None),
        Step::RetractionQueued => ("retraction_queued", None),
        Step::RetractionEnded(Outcome::Delivered) => ("retracted", None),
        Step::RetractionEnded(outcome) => {
            ("retraction_failed", ending_reason(*outcome, &Cause::None, Reach::NeverArrived, label))
        }
        Step::Receipt(Receipt::Opened) => ("opened", None),
        Step::Receipt(Receipt::Clicked) => ("clicked", None),
    }
}

fn device(fate: Fate, status: Option<u16>, reason: &str) -> (&'static str, String) {
    let answer = status.map_or("gave no answer".into(), |status| format!("answered {status}"));
    let answer = format!("{answer} {reason}").trim_end().to_owned();
    match fate {
        Fate::Delivered => ("device_delivered", "has it".into()),
        Fate::ToBeRetried => ("device_attempt_failed", answer),
        Fate::Refused => ("device_failed", answer),
        Fate::Dead { was_removed: true } => ("dead_token", format!("{answer}; it was removed")),
        Fate::Dead { was_removed: false } => ("dead_token", answer),
    }
}

fn holdup(holdup: Holdup, label: &Label) -> String {
    match holdup {
        Holdup::Turn | Holdup::Timer => "it waits for its turn".into(),
        Holdup::BusyUser => "it waits behind the user's earlier messages".into(),
        Holdup::DeadChannel => format!("channel {:?} is not answering", label.channel),
        Holdup::ThrottledChannel => format!("channel {:?} is throttled to its rate", label.channel),
        Holdup::PausedTenant => format!("tenant {:?} is paused", label.tenant),
        Holdup::PausedCampaign => format!("campaign {:?} is paused", label.campaign),
        Holdup::ThrottledTenant => format!("tenant {:?} is throttled to its rate", label.tenant),
        Holdup::InFlight => "it has been sent, and awaits the channel's answer".into(),
    }
}
