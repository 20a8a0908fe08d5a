//! The handlers of `/v1`, each with the types that describe it.

pub mod accounts;
pub mod campaigns;
pub mod claims;
pub mod devices;
pub mod envelopes;
pub mod failures;
pub mod hold;
pub mod messages;
mod money;
pub mod overview;
pub mod previews;
pub mod recalls;
pub mod receipts;
pub mod reconciliation;
mod schemas;
pub mod stats;
pub mod tenants;
pub mod trace;
pub mod user_lists;
pub mod users;
pub mod whoami;
mod wording;
