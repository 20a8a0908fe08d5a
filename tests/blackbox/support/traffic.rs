//! Makes messages, remembers them, and audits what a sink received against that.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde_json::Value;

use super::{LANES, Node, Sink, message, text, wait_until};

/// How many bulk messages a user gets under [`CAP_CONFIG`].
pub const CAP: usize = 3;
pub const CAP_CONFIG: &str = "caps = [{ name = 'weekly', limit = 3, window = '7d' }]";
/// Enough users to have some on each partition.
const SENTINELS: usize = 32;

#[derive(Default)]
pub struct Traffic {
    /// By user and lane. Their ids count up from 0.
    sent: BTreeMap<(String, &'static str), usize>,
}

impl Traffic {
    pub fn next(&mut self, user: &str, lane: &'static str) -> Value {
        let sent = self.sent.entry((user.into(), lane)).or_default();
        *sent += 1;
        message(user, lane, &(*sent - 1).to_string())
    }

    /// The next message for each of so many users of a group.
    pub fn round(&mut self, group: &str, users: usize, lane: &'static str) -> Vec<Value> {
        (0..users).map(|user| self.next(&format!("{group}-{user}"), lane)).collect()
    }

    /// For each user and lane, how many messages must arrive.
    fn owed(&self) -> impl Iterator<Item = (&str, &str, usize)> {
        self.sent.iter().map(|((user, lane), &sent)| {
            (user.as_str(), *lane, if *lane == "bulk" { sent.min(CAP) } else { sent })
        })
    }

    pub fn total_owed(&self) -> usize {
        self.owed().map(|(.., count)| count).sum()
    }

    /// Lets the node finish and stops it. Then asserts that nothing is lost, out of order or over
    /// the cap, and that repeats keep their `delivery_id`. Returns how many repeats there were.
    pub fn audit(mut self, node: Node, sink: &Sink) -> usize {
        // Once these have arrived, all that came before them has been read from the logs.
        for lane in LANES {
            node.submit(&self.round(&format!("sentinel-{lane}"), SENTINELS, lane));
        }
        wait_until("all that is owed to be confirmed", || {
            let requests = sink.requests();
            let confirmed = requests.iter().filter(|request| request.is_confirmed());
            let confirmed: HashSet<_> =
                confirmed.flat_map(|request| &request.messages).map(name).collect();
            self.owed().all(|(user, lane, count)| {
                (0..count).all(|id| confirmed.contains(&(user, lane, id)))
            })
        });
        node.await_idle();
        node.stop();

        let requests = sink.requests();
        let mut first_arrivals = HashMap::<_, Vec<usize>>::new();
        let (mut delivery_ids, mut repeats) = (HashMap::new(), 0);
        for message in requests.iter().flat_map(|request| &request.messages) {
            let ((user, lane, id), delivery_id) = (name(message), text(&message["delivery_id"]));
            if let Some(earlier) = delivery_ids.insert((user, lane, id), delivery_id) {
                assert_eq!(delivery_id, earlier, "the delivery_id of a repeat of {message}");
                repeats += 1;
            } else {
                first_arrivals.entry((user, lane)).or_default().push(id);
            }
        }
        for (user, lane, count) in self.owed() {
            assert_eq!(first_arrivals[&(user, lane)], Vec::from_iter(0..count), "{user} on {lane}");
        }
        let distinct: HashSet<_> = delivery_ids.values().collect();
        assert_eq!(distinct.len(), self.total_owed(), "distinct delivery ids");
        repeats
    }
}

fn name(message: &Value) -> (&str, &str, usize) {
    (text(&message["user"]), text(&message["lane"]), text(&message["id"]).parse().unwrap())
}
