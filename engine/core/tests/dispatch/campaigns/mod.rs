//! Campaigns: one order, and a message for each user of its audience.

mod audiences;
mod edits;
mod languages;
mod late_changes;
mod limits;
mod operator;
mod pacing;
mod pauses;
mod recovery;
mod results;
mod rules;

use std::collections::{BTreeMap, BTreeSet};

use corelane_core::campaign::{Audience, Order, TagFilter};
use corelane_core::dispatch::Answer;
use corelane_core::limits::{Bounds, DAY_MS};
use serde_json::{Value, json};

use crate::world::{Seen, World, field, policy};

const HOUR_MS: i64 = DAY_MS / 24;

fn hook_world(bounds: Bounds) -> World {
    World::new(policy(&["hook"], 4, 1), bounds, 0)
}

fn words(text: &str) -> Vec<String> {
    text.split_whitespace().map(String::from).collect()
}

/// They sort as their numbers do.
fn crowd(size: usize) -> Vec<String> {
    (0..size).map(|number| format!("u{number:04}")).collect()
}

/// Takes the lists `all`, `any` and `none`.
fn filter(lists: [&str; 3]) -> TagFilter {
    let [all, any, none] = lists.map(words);
    TagFilter { all, any, none }
}

fn tagged(lists: [&str; 3]) -> Option<Audience> {
    Some(Audience::Registered(filter(lists)))
}

/// An edit of the message alone.
fn saying(message: Value) -> Order {
    Order { message: Some(message.to_string().into()), ..Order::default() }
}

fn to_all(message: Value) -> Order {
    Order { audience: tagged([""; 3]), ..saying(message) }
}

fn to_list(message: Value) -> Order {
    Order { audience: Some(Audience::List), ..saying(message) }
}

fn titled(title: &str) -> Value {
    json!({ "title": title })
}

fn failing(status: u16, retry_after_ms: i64) -> Answer {
    Answer::Failed { status: Some(status), retry_after_ms: retry_after_ms.try_into().unwrap() }
}

impl World {
    fn deliveries(&self, id: &str) -> impl Iterator<Item = &Seen> {
        let delivered = self.seen.iter().filter(|it| it.answer == Answer::Delivered);
        delivered.filter(move |it| it.id == id && !it.is_retraction)
    }

    /// Sorted, and with each user as often as they got it.
    fn reached(&self, id: &str) -> Vec<String> {
        let mut users = Vec::from_iter(self.deliveries(id).map(|seen| seen.user.clone()));
        users.sort();
        users
    }

    /// By user.
    fn titles(&self, id: &str) -> BTreeMap<String, BTreeSet<String>> {
        let mut titles = BTreeMap::<_, BTreeSet<_>>::new();
        for seen in self.deliveries(id) {
            titles.entry(seen.user.clone()).or_default().insert(field(&seen.json, "title"));
        }
        titles
    }

    fn count_titled(&self, id: &str, title: &str) -> usize {
        self.deliveries(id).filter(|seen| field(&seen.json, "title") == title).count()
    }

    #[track_caller]
    fn delivery(&self, id: &str, user: &str) -> &Seen {
        let own = Vec::from_iter(self.deliveries(id).filter(|seen| seen.user == user));
        assert_eq!(own.len(), 1, "{user}: {own:?}");
        own[0]
    }
}
