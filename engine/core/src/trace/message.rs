//! One message's steps, and what they add up to.

use serde::{Deserialize, Serialize};

use super::{Fate, Holdup, Reach, Step, Subject};
use crate::label::Label;
use crate::{Lane, Outcome};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MessageTrace {
    pub(super) label: Vec<u8>,
    pub lane: Lane,
    pub offset: u64,
    pub accepted_ms: i64,
    /// In order, each with its time.
    pub steps: Vec<(i64, Step)>,
    /// Present while the message is in its owner's memory.
    pub holdup: Option<Holdup>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Queued,
    Scheduled,
    Retrying,
    /// It has not ended yet, and will as `recalled`.
    BeingRecalled,
    Ended(Outcome),
}

impl MessageTrace {
    pub(super) fn new(Subject { label, lane, offset, accepted_ms }: Subject) -> MessageTrace {
        MessageTrace {
            label: label.into(),
            lane,
            offset,
            accepted_ms,
            steps: Vec::new(),
            holdup: None,
        }
    }

    /// A crash can have a block flushed twice, and a block that is being flushed is read in both places.
    pub(super) fn put_in_order(&mut self) {
        self.steps.sort_by_key(|&(at_ms, _)| at_ms);
        let mut kept: Vec<(i64, Step)> = Vec::with_capacity(self.steps.len());
        for step in self.steps.drain(..) {
            if !kept.iter().rev().take_while(|other| other.0 == step.0).any(|other| *other == step)
            {
                kept.push(step);
            }
        }
        self.steps = kept;
    }

    pub fn label(&self) -> Label<'_> {
        Label::unpack(&self.label)
    }

    pub fn subject(&self) -> Subject<'_> {
        let MessageTrace { lane, offset, accepted_ms, .. } = *self;
        Subject { label: &self.label, lane, offset, accepted_ms }
    }

    pub fn has(&self, step: &Step) -> bool {
        self.steps.iter().any(|(_, other)| other == step)
    }

    /// The step that decides the status: the ending, or else the last that set a time.
    pub fn deciding_step(&self) -> Option<&Step> {
        let mut steps = self.steps.iter().rev().map(|(_, step)| step);
        let is_ending = |step: &&Step| matches!(step, Step::Ended { outcome, .. } if *outcome != Outcome::Duplicate);
        steps.clone().find(is_ending).or_else(|| {
            steps.find(|step| {
                matches!(
                    step,
                    Step::Scheduled { .. }
                        | Step::Parked(_)
                        | Step::Deferred { .. }
                        | Step::AttemptFailed { .. }
                )
            })
        })
    }

    pub fn status(&self, is_campaign_recalled: bool, now_ms: i64) -> Status {
        let is_recalled = is_campaign_recalled || self.has(&Step::RecallRequested);
        match self.deciding_step() {
            Some(&Step::Ended { outcome, .. }) => Status::Ended(outcome),
            _ if is_recalled && self.holdup != Some(Holdup::InFlight) => Status::BeingRecalled,
            Some(Step::AttemptFailed { .. }) => Status::Retrying,
            Some(&(Step::Scheduled { due_ms } | Step::Deferred { until_ms: due_ms, .. }))
                if due_ms > now_ms =>
            {
                Status::Scheduled
            }
            None if self.holdup == Some(Holdup::Timer) => Status::Scheduled,
            _ => Status::Queued,
        }
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.deciding_step(), Some(Step::Ended { .. }))
    }

    /// Whether the user may have it.
    pub fn may_have_arrived(&self) -> bool {
        self.holdup == Some(Holdup::InFlight)
            || self.steps.iter().any(|(_, step)| match step {
                Step::Ended { reach, .. } => *reach != Reach::NeverArrived,
                Step::AttemptFailed { may_have_arrived, .. } => *may_have_arrived,
                Step::Device { fate, .. } => *fate == Fate::Delivered,
                _ => false,
            })
    }
}
