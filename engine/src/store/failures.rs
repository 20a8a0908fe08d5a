//! Where a failed message is kept: by its tenant, and then by when it failed.

use corelane_core::dispatch::Commit;
use corelane_core::failed::FailureRecord;
use corelane_core::identity::hash_parts;

use super::protocol::persist;
use super::{Cabinet, Drawer, StoreResult};

pub const TENANT_PREFIX_BYTES: usize = 32;
/// After every character that a key has.
pub const END: &str = "~";

pub fn tenant_prefix(tenant: &str) -> String {
    format!("{:032x}", hash_parts(&[tenant]))
}

/// Below the keys of all that a tenant had fail at this time or later.
pub fn first_key(tenant_prefix: &str, failed_ms: i64) -> String {
    format!("{tenant_prefix}{:012x}", failed_ms.max(0))
}

/// Must come before the commits' entries, after which the messages are nowhere else.
pub async fn keep(store: &impl Cabinet, commits: &[Commit]) -> StoreResult<()> {
    let cards = Vec::from_iter(commits.iter().flat_map(|commit| {
        commit.failures.iter().map(|FailureRecord { tenant, failed_ms, lane, offset, bytes }| {
            let (first, partition) =
                (first_key(&tenant_prefix(tenant), *failed_ms), commit.claim.partition);
            (format!("{first}{partition:03x}{}{offset:012x}", *lane as u8), bytes.clone())
        })
    }));
    if !cards.is_empty() {
        persist(async || store.insert_cards(Drawer::Failures, &cards).await).await?;
    }
    Ok(())
}
