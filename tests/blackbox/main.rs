//! Tests of the `corelane` binary from outside: its commands, sockets, topics and exit codes.
//!
//! Nothing here is timed. A test waits for a condition, and shows that nothing more will arrive by
//! a later message or by the node's counts.

#![allow(clippy::unwrap_used)]

mod access;
mod bench;
mod commands;
mod handover;
mod intake;
mod kafka_records;
mod kafka_topics;
mod lanes;
mod restart;
mod retries;
mod startup;
mod support;
mod webhook;
