//! The handlers of `/v1`, each with the types that describe it.

pub mod messages;
pub mod overview;
pub mod recalls;
pub mod receipts;
mod schemas;
pub mod stats;
pub mod tenants;
pub mod trace;
pub mod users;
mod wording;
