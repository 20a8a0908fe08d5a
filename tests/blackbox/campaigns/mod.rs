//! `/v1/campaigns`.

mod faults;
mod lists;
mod refusals;
mod rules;
mod shop;

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::support::{Sink, text};

fn users(count: usize) -> Vec<Value> {
    (0..count).map(|number| json!({ "user": format!("u{number}") })).collect()
}

fn to_all(title: &str) -> Value {
    json!({ "audience": "all", "message": { "title": title } })
}

/// The titles that each user got from a campaign.
fn titles(sink: &Sink, campaign: &str) -> BTreeMap<String, Vec<String>> {
    let mut titles = BTreeMap::<_, Vec<_>>::new();
    for arrival in sink.arrivals(|message| message["campaign"] == campaign) {
        let [user, title] = ["user", "title"].map(|it| text(&arrival.message[it]).to_owned());
        titles.entry(user).or_default().push(title);
    }
    titles
}
