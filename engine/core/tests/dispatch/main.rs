//! The dispatcher's promises, checked in virtual time.
#![allow(clippy::unwrap_used)]

mod channels;
mod devices;
mod lanes;
mod messages;
mod operator;
mod recalls;
mod reports;
mod rules;
mod schedules;
mod session;
mod tenants;
mod trace;
mod world;
