//! What producers, operators and the users of envelopes do.

pub mod campaigns;
pub mod messages;
pub mod money;
pub mod operator;
pub mod users;

use std::collections::BTreeMap;

use corelane_core::identity::partition_of;

use crate::node::Cluster;
use crate::plan::{TAGS, user_name};

/// Those who get messages one by one. Campaigns reach these and more.
const USERS: usize = 24;

/// Ends the faults, and every pause.
pub fn clear_weather(cluster: &Cluster) {
    note!("the weather clears");
    cluster.weather.has_cleared.set(true);
    operator::set_paused(cluster, false);
    campaigns::resume_all(cluster);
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
