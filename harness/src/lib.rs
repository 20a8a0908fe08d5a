//! Corelane's benchmark harness. It shares no code with the engine that it judges.

pub mod stack;
