//! The steps of a turn. Each works on the [`Pipeline`](super::pipeline::Pipeline), which its
//! functions call `p`, and keeps only what no other step needs.

mod attempt;
pub mod backlog;
mod dedup;
mod devices;
pub mod fetch;
pub mod handover;
pub mod intake;
pub mod prefetch;
pub mod recall;
pub mod reload;
pub mod requests;
mod reroutes;
mod rounds;
mod screen;
pub mod send;
pub mod upkeep;
