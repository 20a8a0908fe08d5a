//! Keeps sending and opening, remembers the answers, and audits the ledger against them.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use super::guest;
use crate::support::{
    A_USER_OF_EACH_PARTITION as SENDERS, Call, Envelope, Node, POLL_INTERVAL, assert_fields,
    in_parallel, repeat_during, terms, watch,
};

/// In each round, all guests go for one envelope, and each of them first repeats its send.
const GUESTS: usize = 40;
const SHARES: usize = 32;
const AMOUNT: u64 = 10_000;
const FUNDS: u64 = 1_000_000_000;

#[derive(Default)]
pub struct Storm {
    /// A step is one guest's turn in one round.
    steps_begun: AtomicUsize,
    answers: Mutex<BTreeMap<usize, (Envelope, Value)>>,
}

fn terms_of(round: usize) -> Value {
    terms(SENDERS[round % SENDERS.len()], &format!("round-{round}"), AMOUNT, SHARES)
}

/// Nothing, if the node is gone or says to try again.
fn answer_to(call: Call, success: u16) -> Option<Value> {
    let reply = call.try_send().ok().filter(|reply| !reply.is_transient());
    reply.map(|reply| reply.assert_json(success))
}

impl Storm {
    pub fn prepare(node: &Node) -> Storm {
        SENDERS.iter().for_each(|sender| _ = node.deposit(sender, "for the storm", FUNDS));
        Storm::default()
    }

    /// Keeps so many clients busy with this node for as long as `action` takes.
    pub fn during<T: Send>(
        &self,
        node: &Node,
        clients: usize,
        action: impl FnOnce() -> T + Send,
    ) -> T {
        let take_a_step = || {
            let step = self.steps_begun.fetch_add(1, Ordering::Relaxed);
            if let Some(answer) = try_step(node, step) {
                self.answers.lock().unwrap().insert(step, answer);
            }
            // At full speed, the ledger would grow faster than a busy machine reconciles it.
            std::thread::sleep(POLL_INTERVAL);
        };
        repeat_during(clients, take_a_step, action)
    }

    /// Waits until each partition has had about another round.
    #[track_caller]
    pub fn await_progress(&self) {
        let answered = || self.answers.lock().unwrap().len();
        let goal = answered() + SENDERS.len() * GUESTS;
        watch(&format!("{goal} answers"), answered, |&count| count >= goal);
    }

    /// Asserts that every answer still holds, and that each claim was credited once.
    pub fn audit(self, node: &Node) {
        let rounds = self.steps_begun.into_inner().div_ceil(GUESTS);
        let answers = self.answers.into_inner().unwrap();
        let envelopes = in_parallel(rounds, |round| node.send_envelope(&terms_of(round)));
        let claims =
            in_parallel(rounds, |round| BTreeMap::from_iter(node.claims(&envelopes[round])));
        for (step, (envelope, answer)) in &answers {
            let (round, user) = (step / GUESTS, guest(step % GUESTS));
            assert_eq!(*envelope, envelopes[round]);
            let expected = match claims[round].get(&user) {
                Some(share) => json!({ "result": "opened", "amount": share }),
                None if claims[round].len() == SHARES => json!({ "result": "sold_out" }),
                None => panic!("{user} was told {answer} in round {round}, and has no claim"),
            };
            assert_eq!(*answer, expected, "for {user} in round {round}");
        }
        // Before any reconciliation, which would finish the credits that the node has forgotten.
        let mut in_envelopes = rounds as u64 * AMOUNT;
        for user in (0..GUESTS).map(guest) {
            let winnings = claims.iter().filter_map(|claims| claims.get(&user)).sum();
            node.await_balance(&user, winnings);
            in_envelopes -= winnings;
        }
        let latest = Vec::from_iter(answers.iter().rev().take(SENDERS.len() * GUESTS));
        in_parallel(latest.len(), |index| {
            let (&step, answer) = latest[index];
            assert_eq!(try_step(node, step).as_ref(), Some(answer), "a repeat of step {step}");
        });
        for (index, sender) in SENDERS.into_iter().enumerate() {
            let sends = (index..rounds).step_by(SENDERS.len()).count() as u64;
            assert_eq!(node.balance(sender), FUNDS - sends * AMOUNT, "{sender}'s balance");
        }
        let deposits = SENDERS.len() as u64 * FUNDS;
        let expected = json!({ "deposits": deposits, "envelopes": in_envelopes });
        assert_fields(&node.settled_books("?tenant=default"), expected);
    }
}

fn try_step(node: &Node, step: usize) -> Option<(Envelope, Value)> {
    let sent = answer_to(node.send_call(&terms_of(step / GUESTS)), 201)?;
    let envelope = Envelope::from_reply(&sent);
    let answer = answer_to(node.open_call(&envelope, &guest(step % GUESTS)), 200)?;
    Some((envelope, answer))
}
