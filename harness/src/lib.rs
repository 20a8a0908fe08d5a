//! Corelane's benchmark harness. Its load, sink and audit share no code with the engine.
//!
//! A run has four parts: `load` sends and keeps a ledger, `sink` receives and keeps a log, `audit`
//! compares the two, and `report` turns them into figures. `run` conducts them around a `target`,
//! and does its faults to the `rig` of nodes and servers that it started. A `study` draws a conclusion
//! from several runs. The scenarios of `envelopes` have a load and an audit of their own.

mod audit;
mod clock;
mod command;
mod envelopes;
mod files;
mod h2c;
mod lane;
mod load;
mod machine;
mod message;
mod port;
mod probe;
mod report;
mod rig;
mod roaming;
mod roster;
mod run;
mod scenario;
mod sink;
mod stack;
mod study;
mod table;
mod tally;
mod target;
mod worker;

pub use command::BenchCommand;
/// For tests that start servers of their own. No part of the harness's API.
#[doc(hidden)]
pub use stack::programs as stack_programs;
