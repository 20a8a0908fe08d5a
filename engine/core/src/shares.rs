//! Divides a bounded resource among tenants, so that none can take it all.

use hashbrown::HashMap;
use xxhash_rust::xxh3::xxh3_64;

/// However full the resource is, a tenant may hold one part in this many.
const GUARANTEED_PARTS: usize = 64;

/// Who holds a share.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Holder(u64);

impl Holder {
    /// Callers that are no tenant's, such as admins, count as one.
    pub fn new(tenant: Option<&str>) -> Holder {
        Holder(tenant.map_or(0, |name| xxh3_64(name.as_bytes())))
    }
}

/// A tenant may take more while it holds less than is free. So one alone gets half, and two that
/// compete get a third each. This is the "dynamic threshold" by which switches share their buffers.
#[derive(Default)]
pub struct Shares {
    total: usize,
    /// Only those who hold something, who are few at any moment.
    held: HashMap<Holder, usize>,
}

impl Shares {
    pub fn total(&self) -> usize {
        self.total
    }

    pub fn has_room(&self, holder: Holder, capacity: usize) -> bool {
        let own = self.held.get(&holder).copied().unwrap_or(0);
        own <= capacity / GUARANTEED_PARTS || own + self.total < capacity
    }

    pub fn take(&mut self, holder: Holder, amount: usize) {
        self.total += amount;
        *self.held.entry(holder).or_default() += amount;
    }

    pub fn give_back(&mut self, holder: Holder, amount: usize) {
        let Some(own) = self.held.get_mut(&holder) else { return };
        self.total -= amount;
        *own -= amount;
        if *own == 0 {
            self.held.remove(&holder);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fill(shares: &mut Shares, tenant: &str) -> usize {
        let (holder, before) = (Holder::new(Some(tenant)), shares.total());
        while shares.has_room(holder, 640) {
            shares.take(holder, 1);
        }
        shares.total() - before
    }

    #[test]
    fn each_tenant_leaves_room_for_the_next() {
        let mut shares = Shares::default();
        let taken = ["a", "b", "c", "d", "e", "f", "g", "h"].map(|name| fill(&mut shares, name));
        assert_eq!(taken, [320, 160, 80, 40, 20, 11, 11, 11]);
        shares.give_back(Holder::new(Some("a")), 320);
        assert_eq!(fill(&mut shares, "h"), 148);
    }
}
