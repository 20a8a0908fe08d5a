//! The dispatcher's promises, checked in virtual time.
#![allow(clippy::unwrap_used)]

mod faults;
mod lanes;
mod messages;
mod operator;
mod recalls;
mod rules;
mod schedules;
mod tenants;
mod trace;
mod world;
