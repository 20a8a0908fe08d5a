//! The store: all that a node keeps beside its logs.
//!
//! A store only keeps records, behind four traits: [`Journal`], [`Segments`], [`Kv`] and
//! [`TraceStore`]. Claims, fencing and compaction are built on those once, in [`protocol`] and
//! [`books`]. A node runs them on redb or MongoDB, and the simulator on a store in memory. Shards
//! reach them by [`requests`] to a [`CommitWorker`] and a [`LedgerWriter`].

// A store stays on one thread, so its futures need not be `Send`.
#![allow(async_fn_in_trait)]

pub mod books;
mod commit_worker;
#[cfg(test)]
#[cfg(feature = "databases")]
mod conformance;
pub mod control_log;
pub mod directory;
#[cfg(feature = "databases")]
mod embedded;
mod error;
pub mod failures;
mod funnel_key;
mod genesis;
mod host;
mod journal;
mod kv;
mod ledger_writer;
pub mod mark;
#[cfg(feature = "databases")]
mod mongo;
#[cfg(feature = "databases")]
mod notes;
pub mod protocol;
pub mod requests;
pub mod trace;

pub use self::commit_worker::CommitWorker;
pub use self::error::{StoreError, StoreResult};
pub use self::funnel_key::{RowName, parse_slice, slices_prefix};
pub use self::genesis::Genesis;
pub use self::host::{Host, within};
pub use self::journal::{Author, Entry, Journal, Segments};
pub use self::kv::{Kv, Record, Table};
pub use self::ledger_writer::LedgerWriter;
pub use self::trace::TraceStore;
#[cfg(feature = "databases")]
pub use self::{
    embedded::EmbeddedStore,
    mongo::{MongoConfig, MongoStore},
    notes::Notes,
};
