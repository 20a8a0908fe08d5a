//! What producers, operators and the users of envelopes do.

pub mod campaigns;
pub mod messages;
pub mod money;
pub mod operator;
pub mod users;

use std::collections::BTreeMap;

use corelane_core::identity::partition_of;

use crate::node::Cluster;
use crate::plan::TAGS;

/// Those who get messages one by one. Campaigns reach these and more.
const USERS: usize = 24;
/// The `campaign`s of the messages that come one by one. The numbers after them are real campaigns'.
pub const LABELS: usize = 6;

pub fn user_name(user: usize) -> String {
    format!("u{user}")
}

pub fn campaign_name(name: usize) -> String {
    name.checked_sub(LABELS).map_or_else(|| name.to_string(), |number| format!("c{number}"))
}

fn tag_names(bits: u8) -> Vec<String> {
    (0..TAGS.len()).filter(|at| bits >> at & 1 == 1).map(|at| TAGS[at].into()).collect()
}

fn by_partition(cluster: &Cluster, users: Vec<usize>) -> BTreeMap<u32, Vec<usize>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for user in users {
        groups
            .entry(partition_of(&user_name(user), cluster.plan.partitions))
            .or_default()
            .push(user);
    }
    groups
}
