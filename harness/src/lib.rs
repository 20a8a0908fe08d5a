//! Corelane's benchmark harness. It shares no code with the engine that it judges.
//!
//! A run has four parts: `load` sends and keeps a ledger, `sink` receives and keeps a log, `audit`
//! compares the two, and `report` turns them into figures. `run` conducts them around the `engine`.

mod audit;
mod clock;
mod command;
mod engine;
mod h2c;
mod lane;
mod load;
mod machine;
mod message;
mod report;
mod run;
mod scenario;
mod sink;
pub mod stack;
mod tally;
mod worker;

pub use command::{BenchCommand, RunArgs};
