//! Corelane's benchmark harness. Its load, sink and audit share no code with the engine.
//!
//! A run has four parts: `load` sends, `sink` receives, `audit` compares the two, and `report` turns
//! them into figures. `run` plays a `scenario` with them, against a `deployment` of a `target`. A
//! `study` draws a conclusion from several runs. `envelopes` plays the scenarios of red envelopes,
//! with the load and the audit of `money`.

mod audit;
mod client;
mod clock;
mod command;
mod deployment;
mod envelopes;
mod files;
mod lane;
mod load;
mod machine;
mod message;
mod money;
mod page;
mod population;
mod port;
mod probe;
mod process;
mod recording;
mod report;
mod run;
mod scenario;
mod sink;
mod stack;
mod statistics;
mod study;
mod table;
mod tally;
mod target;
mod units;
mod usage;
mod wait;
mod worker;

pub use command::BenchCommand;
/// For tests that start servers of their own. No part of the harness's API.
#[doc(hidden)]
pub use stack::programs as stack_programs;
