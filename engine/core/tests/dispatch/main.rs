//! The dispatcher's promises, checked in virtual time.
#![allow(clippy::unwrap_used)]

mod backlog;
mod campaigns;
mod channels;
mod clock_steps;
mod corrections;
mod devices;
mod erasure;
mod lanes;
mod messages;
mod operator;
mod outages;
mod recalls;
mod reports;
mod rules;
mod schedules;
mod session;
mod storage;
mod tenants;
mod trace;
mod world;
