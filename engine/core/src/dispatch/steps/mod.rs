//! The steps of a turn. Each works on the [`Pipeline`](super::pipeline::Pipeline), which its
//! functions call `p`, and keeps only what no other step needs.

mod attempt;
mod audience;
pub mod backlog;
mod campaign_requests;
mod dedup;
mod devices;
pub mod fetch;
pub mod handover;
pub mod intake;
pub mod orders;
pub mod prefetch;
pub mod recall;
mod recall_recipient;
mod recipients;
pub mod reload;
pub mod requests;
mod reroutes;
mod rounds;
mod screen;
pub mod send;
pub mod upkeep;
mod users;
pub mod walk;
