//! What must hold each time that a message leaves.

use corelane_core::Lane;
use corelane_core::dispatch::{Answer, Attempt, Claim, Verdict};
use serde::Deserialize;

use super::{
    Address, Message, MessageTrace, Model, Order, Reservation, Send, Wording, campaigns, recipients,
};
use crate::plan::{CHANNELS, Climate, Fault, IOS, NEWS, STEADY};
use crate::sight::{Sight, see};
use crate::timeline::now_ms;

/// How long an owner that the group has given up on may send after another's claim.
const GRACE_MS: i64 = 1000;
/// Both are well below an outage. A burst of the message's own route may be ahead of it.
const CRITICAL_TIMEOUT_MS: i64 = 2000;
pub(super) const TIMEOUT_MS: i64 = 4000;
/// Unless a node or the store fails, an order is in force within this.
const ORDER_TIMEOUT_MS: i64 = 1000;

pub struct Response {
    pub verdict: Verdict,
    /// The truth, which an unanswered request hides from the node.
    pub has_arrived: bool,
    pub takes_ms: i64,
}

pub struct Sender<'a> {
    pub node: usize,
    /// How many it has taken.
    pub directives: usize,
    /// Whether the group has left a partition with this node since a time.
    pub has_held: &'a dyn Fn(u32, i64) -> bool,
}

#[derive(Deserialize)]
struct Body<'a> {
    id: &'a str,
    user: &'a str,
    title: Option<&'a str>,
    #[serde(rename = "type")]
    kind: Option<&'a str>,
}

impl Model {
    /// Returns a campaign whose message has waited, and may now arrive for the first time.
    pub fn note_attempt(
        &mut self,
        sender: &Sender,
        attempt: &Attempt,
        response: &Response,
    ) -> Option<usize> {
        let mut late = None;
        see(Sight::Attempt);
        self.attempts += 1;
        let (&Sender { node, .. }, &Attempt { channel, lane, .. }) = (sender, attempt);
        let &Response { verdict: Verdict { answer, .. }, has_arrived, takes_ms } = response;
        let (name, answered_ms) = (CHANNELS[channel], now_ms() + takes_ms);
        let is_overdue = |&given_ms: &i64| given_ms + ORDER_TIMEOUT_MS < now_ms();
        let is_behind = self.order_times_ms.get(sender.directives).is_some_and(is_overdue);
        let may_be_behind = self.plan.climate == Climate::Stormy;
        ensure!(
            !is_behind || may_be_behind,
            Timeliness,
            "node{node} sends, and has missed an order"
        );
        for delivery in &attempt.deliveries {
            let body: Body = serde_json::from_slice(&delivery.body).expect("a body is JSON");
            let number = self.number_of(body.id, body.user).expect("a body has the message's id");
            let (is_retraction, title) =
                (body.kind == Some("retraction"), body.title.unwrap_or(""));
            let (message, token) = (self.traces[number].message, delivery.token());
            let what = if is_retraction { "the retraction of" } else { "message" };
            note!(
                "node{node} sends {what} {number} ({} {title}) to {name} {token}: {answer:?} in {takes_ms} ms",
                body.user
            );
            let claim = self.handovers.note_request(node, message.partition, lane, answered_ms);
            let deposed_ms = self.histories.deposed_ms(claim);
            if let Some(deposed_ms) = deposed_ms {
                check_deposed(sender, claim, deposed_ms);
            }
            if is_retraction {
                see(Sight::Retraction);
                let is_asked = self.is_to_be_retracted(&message);
                ensure!(is_asked, AtLeastOnce, "nobody asked to retract message {number}");
                self.traces[number].is_retracted = true;
                continue;
            }
            let device =
                self.devices.iter().position(|it| it.token == token && it.user == message.user);
            let is_addressed = match message.address {
                Address::Devices => channel >= IOS && device.is_some(),
                address => address == Address::Webhook(channel),
            };
            let is_on_course = is_addressed && lane == message.lane;
            ensure!(is_on_course, AtLeastOnce, "message {number} went astray");
            let send = Send {
                attempt: self.attempts,
                claim: claim.sequence,
                is_by_deposed: deposed_ms.is_some(),
                device,
                id: delivery.id,
                at_ms: now_ms(),
                answered_ms,
                answer,
                has_arrived,
                wording: Wording::of_title(title),
            };
            self.check_may_leave(number, &send, sender.directives);
            recipients::check_recipient(self, number, &send, sender.directives);
            check_repeat(number, &self.traces[number], &send);
            if self.traces[number].sends.is_empty() {
                self.check_first_attempt(number, &send);
            }
            if answer.may_have_arrived() && self.has_waited_unsent(number) {
                late = late.or(message.made_by);
            }
            self.traces[number].sends.push(send);
        }
        late
    }

    /// Whether it has been put off, by a failure or a rule, and surely has not arrived.
    fn has_waited_unsent(&self, number: usize) -> bool {
        let MessageTrace { sends, is_deferred, .. } = &self.traces[number];
        (*is_deferred || !sends.is_empty()) && !sends.iter().any(|it| it.answer.may_have_arrived())
    }

    fn check_may_leave(&self, number: usize, send: &Send, orders: usize) {
        let trace @ MessageTrace { message, outcome, .. } = &self.traces[number];
        let is_in_time =
            (message.due_ms()..*campaigns::expiry_ms(self, message).end()).contains(&send.at_ms);
        ensure!(is_in_time, Timeliness, "message {number} leaves outside its time: {message:?}");
        let is_recalled = self.is_campaign_recalled(message, orders)
            || trace.is_recall_confirmed && !send.is_by_deposed;
        ensure!(!is_recalled, Timeliness, "message {number} leaves after its recall");
        let pause = self.orders[..orders].iter().rfind(|order| matches!(order, Order::Pause(_)));
        let is_paused = message.tenant == NEWS && pause == Some(&Order::Pause(true));
        ensure!(!is_paused, Timeliness, "message {number} leaves during a pause");
        let is_paused = campaigns::is_campaign_paused(self, message, orders);
        ensure!(!is_paused, Timeliness, "message {number} leaves while its campaign is paused");
        let may_be_open = outcome.is_none() || send.is_by_deposed;
        ensure!(may_be_open, AtLeastOnce, "message {number} leaves after it ended as {outcome:?}");
        let is_reserved = match trace.reservation {
            _ if message.cap().is_none() => true,
            Reservation::Open => true,
            // A later owner may have settled what a deposed one reserved.
            Reservation::Settled { .. } => send.is_by_deposed,
            Reservation::None => false,
        };
        ensure!(is_reserved, Caps, "message {number} leaves with no reservation in the journal");
    }

    fn check_first_attempt(&mut self, number: usize, send: &Send) {
        let trace @ MessageTrace { message, .. } = &self.traces[number];
        let may_wait = message.delay_ms.is_some()
            || message.is_digest
            || campaigns::has_been_paused(self, message);
        let is_in_line = message.is_keyed && !may_wait;
        // A message for devices has no one channel. One owner may pass over a recalled message,
        // and the next send it before it hears of the recall.
        if !is_in_line || message.address == Address::Devices || self.may_be_recalled(trace) {
            return;
        }
        let mut free_since_ms = message.accepted_ms;
        if let Some(before) = self.last_started.insert((message.user, message.route()), number) {
            ensure!(before < number, Order, "message {number} starts after message {before}");
            let first = self.traces[before].sends[0];
            let is_apart = first.claim == send.claim && first.attempt != send.attempt;
            let has_waited = !is_apart || first.answered_ms <= send.at_ms;
            ensure!(
                has_waited,
                Order,
                "message {number} starts before message {before} is answered"
            );
            free_since_ms = free_since_ms.max(first.answered_ms);
        }

        let is_critical = message.lane == Lane::Critical;
        if self.has_clear_way(message) {
            see(Sight::LatencyChecked);
            let waited_ms = send.at_ms - free_since_ms;
            let is_prompt = waited_ms <= if is_critical { CRITICAL_TIMEOUT_MS } else { TIMEOUT_MS };
            ensure!(is_prompt, Isolation, "message {number} was held up for {waited_ms} ms");
        }
    }

    pub(super) fn has_clear_way(&self, message: &Message) -> bool {
        self.plan.climate == Climate::Fair
            && message.address == Address::Webhook(STEADY)
            && message.tenant != NEWS
            && (message.lane == Lane::Critical || !self.plan.faults.contains(&Fault::Congestion))
    }
}

/// The group's choice may be deposed by a claim that lands late, and learns it at its next commit.
fn check_deposed(sender: &Sender, claim: Claim, deposed_ms: i64) {
    see(Sight::SendByDeposed);
    let is_chosen = (sender.has_held)(claim.partition, deposed_ms);
    let may_send = is_chosen || now_ms() < deposed_ms + GRACE_MS;
    ensure!(may_send, Fencing, "{claim:?} sends, deposed since {deposed_ms} ms");
}

/// Repeats across owners are judged at the end, when it is known how each ended.
fn check_repeat(number: usize, trace: &MessageTrace, send: &Send) {
    for earlier in trace.sends.iter().filter(|earlier| earlier.device == send.device) {
        ensure!(earlier.id == send.id, AtLeastOnce, "message {number} has two delivery ids");
        let is_retry = earlier.answer != Answer::Delivered && earlier.answered_ms <= send.at_ms;
        let may_repeat = is_retry || earlier.claim != send.claim;
        ensure!(may_repeat, AtLeastOnce, "one owner repeats message {number} after {earlier:?}");
    }
}
