//! Tests of the `corelane` binary from outside: its commands, sockets, topics and exit codes.
//!
//! Nothing here has to be quick; times are only lower bounds. A test waits for a condition, and
//! shows that nothing more will arrive by a later message or by the node's counts.

#![allow(clippy::unwrap_used)]

mod access;
mod bench;
mod campaigns;
mod caps;
mod certificates;
mod commands;
mod content;
mod description;
mod devices;
mod erasure;
mod failures;
mod fan_out;
mod faults;
mod funnel;
mod gorush;
mod handover;
mod http_client;
mod intake;
mod kafka_channel;
mod kafka_properties;
mod kafka_records;
mod kafka_replicas;
mod kafka_settings;
mod kafka_topics;
mod kafka_transactions;
mod lanes;
mod languages;
mod listener;
mod local_time;
mod logs;
mod money;
mod outcomes;
mod pacing;
mod pauses;
mod providers;
mod rates;
mod recalls;
mod receipts;
mod reload;
mod restart;
mod retractions;
mod retries;
mod rights;
mod schedules;
mod secured;
mod sharing;
mod sources;
mod sources_config;
mod sources_faults;
mod startup;
mod support;
mod trace;
mod upgrade;
mod user_lists;
mod users;
mod webhook;
