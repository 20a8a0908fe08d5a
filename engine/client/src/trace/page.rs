//! A page of a user's trace, as the node gives it.

use std::collections::BTreeMap;

use serde::Deserialize;

#[derive(Deserialize)]
pub struct Page {
    pub messages: Vec<Traced>,
    pub next: Option<String>,
    /// By lane.
    #[serde(default)]
    pub lag: BTreeMap<String, u64>,
}

#[derive(Deserialize)]
pub struct Traced {
    pub id: String,
    pub tenant: Option<String>,
    pub lane: String,
    pub channel: Option<String>,
    pub campaign: Option<String>,
    pub scene: Option<String>,
    pub status: String,
    pub reason: Option<String>,
    pub events: Vec<Event>,
}

#[derive(Deserialize)]
pub struct Event {
    pub at: String,
    pub event: String,
    pub detail: Option<String>,
}
