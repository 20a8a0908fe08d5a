//! The part of the config that a running node takes up again.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{bail, ensure};
use corelane_core::policy::Policy;
use itertools::Itertools;

use super::{ApiKey, Config};
use crate::tls::Identity;

const LIVE_KEYS: [&str; 5] = ["admin_keys", "caps", "templates", "content", "tls"];
const LIVE_TENANT_KEYS: [&str; 2] = ["keys", "rights"];

#[derive(Clone)]
pub struct Live {
    pub keys: Vec<ApiKey>,
    pub policy: Arc<Policy>,
    /// The listener's.
    pub identity: Option<Identity>,
}

/// A shard's own copy. A request keeps the one that it began with.
#[derive(Clone)]
pub struct Current(Rc<RefCell<Rc<Live>>>);

impl Current {
    pub fn new(live: Live) -> Current {
        Current(Rc::new(RefCell::new(Rc::new(live))))
    }

    pub fn get(&self) -> Rc<Live> {
        self.0.borrow().clone()
    }

    pub fn set(&self, live: Live) {
        self.0.replace(Rc::new(live));
    }
}

pub(super) fn fixed_part(mut written: toml::Table) -> toml::Table {
    written.retain(|key, _| !LIVE_KEYS.contains(&key));
    let tenants = written.get_mut("tenants").and_then(toml::Value::as_table_mut);
    for tenant in tenants.into_iter().flatten().filter_map(|(_, tenant)| tenant.as_table_mut()) {
        tenant.retain(|key, _| !LIVE_TENANT_KEYS.contains(&key));
    }
    written
}

impl Config {
    /// What a node that started with this config, and has `now` in force, takes from a newer one;
    /// and the keys whose changes must wait for a restart.
    pub fn reloaded(&self, now: &Live, new: Config) -> anyhow::Result<(Live, Vec<String>)> {
        let is_known = |name: &String| self.policy.tenants.iter().any(|old| old.name == *name);
        if let Some(added) = new.policy.tenants.iter().find(|tenant| !is_known(&tenant.name)) {
            bail!("tenant {:?} is new, and that needs a restart", added.name);
        }
        ensure!(
            now.keys.is_empty() || !new.live.keys.is_empty(),
            "it has no key left, which would open the node to all"
        );
        ensure!(
            self.live.identity.is_some() == new.live.identity.is_some(),
            "turning [tls] on or off needs a restart"
        );
        let Policy { caps, templates, filter, .. } = Policy::clone(&new.policy);
        let policy = Arc::new(Policy { caps, templates, filter, ..Policy::clone(&self.policy) });
        let keys = self.fixed.keys().chain(new.fixed.keys()).unique();
        let waiting =
            keys.filter(|&key| self.fixed.get(key) != new.fixed.get(key)).cloned().collect();
        Ok((Live { policy, ..new.live }, waiting))
    }
}
