//! What the routes need of a database.

use anyhow::Result;
use serde::{Deserialize, Serialize};

/// A write is on disk before it returns, and a repeat of it changes nothing.
pub trait Store: 'static {
    async fn deposit(&self, user: &str, deposit: Deposit) -> Result<()>;

    /// False if the sender has too little money.
    async fn send(&self, name: &str, gift: Gift) -> Result<bool>;

    /// `luck` is uniform from 0 to 1, and decides a lucky share.
    async fn open(&self, name: &str, user: String, luck: f64) -> Result<Opening>;

    /// The claims may be in any order.
    async fn read(&self, name: &str) -> Result<Option<Contents>>;
}

#[derive(Deserialize)]
pub struct Deposit {
    pub id: String,
    pub amount: i64,
}

#[derive(Deserialize)]
pub struct Gift {
    pub id: String,
    pub sender: String,
    pub amount: i64,
    pub shares: i64,
    #[serde(default)]
    pub split: Split,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Split {
    #[default]
    Lucky,
    Equal,
}

pub enum Opening {
    Opened(Claim),
    SoldOut,
    NoEnvelope,
}

pub struct Contents {
    pub remaining: i64,
    pub claims: Vec<Claim>,
}

#[derive(Serialize, Deserialize)]
pub struct Claim {
    pub user: String,
    pub amount: i64,
    /// After this one. It orders the claims.
    pub shares_left: i64,
}
