//! Puts a message's trace into words.

use corelane_core::Outcome;
use corelane_core::label::Label;
use corelane_core::trace::{self, Cause, Holdup, Reach, Receipt, Step, Story};
use serde::Serialize;
use utoipa::ToSchema;

use crate::api::call::Time;

#[derive(Clone, Copy, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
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
    story: &Story,
    campaign_recalled_ms: Option<i64>,
    now_ms: i64,
) -> (Status, Option<String>) {
    let label = story.label();
    let decided = story.deciding_step().and_then(|deciding| step(deciding, &label).1);
    match story.status(campaign_recalled_ms.is_some(), now_ms) {
        trace::Status::BeingRecalled | trace::Status::Ended(Outcome::Recalled) => {
            let reason = campaign_recalled_ms.map_or("it was recalled by its id".into(), |at_ms| {
                format!("campaign {:?} was recalled at {}", label.campaign, Time(at_ms))
            });
            (Status::Recalled, Some(reason))
        }
        trace::Status::Queued => {
            (Status::Queued, story.holdup.map(|own| holdup(own, &label)).or(decided))
        }
        trace::Status::Scheduled => (Status::Scheduled, decided),
        trace::Status::Retrying => (Status::Retrying, decided),
        trace::Status::Ended(Outcome::Delivered) => (Status::Delivered, None),
        trace::Status::Ended(Outcome::Capped) => (Status::Capped, decided),
        trace::Status::Ended(Outcome::Blocked) => (Status::Blocked, decided),
        trace::Status::Ended(Outcome::Expired) => {
            let last_failure = story.steps.iter().rev().find_map(|(_, step)| match *step {
                Step::AttemptFailed { status, may_have_arrived, .. } => {
                    Some(failure(status, may_have_arrived))
                }
                _ => None,
            });
            let reasons = decided
                .into_iter()
                .chain(last_failure.map(|last| format!("at the last attempt {last}")));
            (Status::Expired, Some(Vec::from_iter(reasons).join("; ")))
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
            let rule = rule(cause, label).unwrap_or_default();
            ("deferred", Some(format!("{rule}; deferred until {}", Time(*until_ms))))
        }
        Step::AttemptFailed { status, may_have_arrived, next_ms } => {
            let failure = failure(*status, *may_have_arrived);
            ("attempt_failed", Some(format!("{failure}; not again before {}", Time(*next_ms))))
        }
        Step::Ended { outcome, cause, reach } => ending(*outcome, rule(cause, label), *reach),
        Step::RecallRequested => ("recall_requested", None),
        Step::RetractionQueued => ("retraction_queued", None),
        Step::RetractionEnded(Outcome::Delivered) => ("retracted", None),
        Step::RetractionEnded(outcome) => {
            ("retraction_failed", ending(*outcome, None, Reach::NeverArrived).1)
        }
        Step::Receipt(Receipt::Opened) => ("opened", None),
        Step::Receipt(Receipt::Clicked) => ("clicked", None),
    }
}

fn ending(outcome: Outcome, rule: Option<String>, reach: Reach) -> (&'static str, Option<String>) {
    let detail = match (outcome, rule) {
        (Outcome::Expired, Some(rule)) => {
            Some(format!("{rule}, and it would expire before that is over"))
        }
        (Outcome::Expired, None) => Some("its time ran out".into()),
        (Outcome::Failed(failure), _) => Some(failure.to_string()),
        (Outcome::Duplicate, _) => Some("the same id was sent again, and dropped".into()),
        (Outcome::Recalled, _) if reach != Reach::NeverArrived => {
            Some("an earlier attempt may have arrived".into())
        }
        (_, rule) => rule,
    };
    (if outcome == Outcome::Dead { "failed" } else { outcome.name() }, detail)
}

fn failure(status: Option<u16>, may_have_arrived: bool) -> String {
    match status {
        Some(status) => format!("the channel answered {status}"),
        None if may_have_arrived => "the channel gave no answer".into(),
        None => "the channel could not be reached".into(),
    }
}

fn rule(cause: &Cause, label: &Label) -> Option<String> {
    Some(match cause {
        Cause::None => return None,
        Cause::Cap(name) => format!("the user is at the limit of cap {name:?}"),
        Cause::QuietHours => "it is the user's quiet hours".into(),
        Cause::OptedOutOfScene => format!("the user has opted out of scene {:?}", label.scene),
        Cause::OptedOutOfTenant => format!("the user has opted out of tenant {:?}", label.tenant),
        Cause::BlockedWord(word) => format!("it has the blocked word {word:?}"),
        Cause::BlockedLink(host) => format!("it links to {host:?}, which is not an allowed host"),
        Cause::Invalid(problem) => problem.clone(),
    })
}

fn holdup(holdup: Holdup, label: &Label) -> String {
    match holdup {
        Holdup::Turn | Holdup::Timer => "it waits for its turn".into(),
        Holdup::BusyUser => "it waits behind the user's earlier messages".into(),
        Holdup::DeadChannel => format!("channel {:?} is not answering", label.channel),
        Holdup::PausedTenant => format!("tenant {:?} is paused", label.tenant),
        Holdup::ThrottledTenant => format!("tenant {:?} is throttled to its rate", label.tenant),
        Holdup::InFlight => "it has been sent, and awaits the channel's answer".into(),
    }
}
