//! Reads the shape of recorded push traffic from JSON Lines or CSV: when, which user, which lane,
//! how large.
//!
//! [`Traffic::survey`] checks the whole file once, so that a bad line is found before a run starts.
//! Each call of [`Traffic::rows`] then streams it again. No text of the file leaves this crate,
//! except in errors.

mod calendar;
mod clock;
mod columns;
mod fields;
mod json;
mod number;
mod ordered;
mod table;
mod traffic;
mod users;

use std::time::Duration;

use serde::{Deserialize, Serialize};
pub use traffic::Traffic;

/// How to read a date such as 01/02/2026.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum DateOrder {
    /// Day, month, year
    Dmy,
    /// Month, day, year
    Mdy,
}

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum,
)]
#[serde(rename_all = "snake_case")]
#[derive(strum::Display, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Lane {
    Critical,
    Normal,
    Bulk,
}

impl Lane {
    pub const ALL: [Self; 3] = [Self::Critical, Self::Normal, Self::Bulk];

    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// One recorded message.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Row {
    /// Since the earliest row.
    pub at: Duration,
    /// Dense, from 0, in order of each user's first message.
    pub user: u32,
    pub lane: Lane,
    /// The size as recorded, if the row tells it.
    pub bytes: Option<u32>,
}
