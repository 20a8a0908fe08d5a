//! Bounds on what a shard's requests hold, by purpose, lane and tenant.

use std::cell::RefCell;

use corelane_core::shares::{Holder, Shares};
use corelane_core::{Lane, PerLane};
use strum::{EnumCount, EnumDiscriminants};

use super::{ApiResult, Problem};

const KIB: usize = 1024;
/// A tenant that is alone gets half of it.
const POOL_BYTES: usize = 64 << 20;

/// Pools share nothing, so a full one refuses only its own kind of request.
#[derive(Clone, Copy, PartialEq, EnumCount, EnumDiscriminants)]
pub enum Pool {
    /// Small bodies, and the start of large ones.
    Bodies,
    /// Large bodies, once they have shown their lane.
    Uploads(Lane),
    /// Records, from when they are made until they are durable.
    Writes(Lane),
    /// Requests that wait for their messages' deliveries, or are another node's about a user.
    Watches,
    Money,
    /// Long lists of claims, while they are put together.
    Claims,
    /// Requests that wait for a user's owner or the query worker.
    Queries,
    /// The same for recalls and admins' routes, which queries must not crowd out.
    Control,
    /// Imports, batches of receipts and exports, which ask many owners at once.
    Batches,
}

impl Pool {
    /// What a request costs beyond its bytes, which also bounds how many there can be.
    fn request_bytes(self) -> usize {
        match self {
            // 1,024 in each pool, for which the rings to the owners and the query worker have room.
            Pool::Queries | Pool::Control => 64 * KIB,
            Pool::Batches => 1024 * KIB,
            // These may stall for long, so a tenant gets only half of the usual 4,096 connections.
            Pool::Bodies | Pool::Writes(Lane::Bulk) => 16 * KIB,
            _ => 8 * KIB,
        }
    }
}

#[derive(Default)]
pub struct Budgets([PerLane<RefCell<Shares>>; Pool::COUNT]);

/// One tenant's part of every pool.
#[derive(Clone, Copy)]
pub struct Budget<'a> {
    pools: &'a Budgets,
    holder: Holder,
}

/// Given back when dropped.
pub struct Charge<'a> {
    shares: &'a RefCell<Shares>,
    holder: Holder,
    bytes: usize,
}

impl Drop for Charge<'_> {
    fn drop(&mut self) {
        self.shares.borrow_mut().give_back(self.holder, self.bytes);
    }
}

impl Budgets {
    pub fn of(&self, tenant: Option<&str>) -> Budget<'_> {
        Budget { pools: self, holder: Holder::new(tenant) }
    }

    /// For what other nodes forward, which they have charged to its tenants already.
    pub fn of_other_nodes(&self) -> Budget<'_> {
        // No tenant has an empty name.
        self.of(Some(""))
    }

    pub fn is_writing(&self) -> bool {
        let mut pools = Lane::ALL.map(Pool::Writes).into_iter().chain([Pool::Money, Pool::Watches]);
        pools.any(|pool| self.shares(pool).borrow().total() > 0)
    }

    fn shares(&self, pool: Pool) -> &RefCell<Shares> {
        let lane = if let Pool::Uploads(it) | Pool::Writes(it) = pool { it } else { Lane::Normal };
        &self.0[PoolDiscriminants::from(pool) as usize][lane]
    }
}

impl<'a> Budget<'a> {
    pub fn charge(self, pool: Pool, bytes: usize) -> ApiResult<Charge<'a>> {
        let (shares, holder) = (self.pools.shares(pool), self.holder);
        if !shares.borrow().has_room(holder, POOL_BYTES) {
            return Err(Problem::busy());
        }
        let bytes = bytes + pool.request_bytes();
        shares.borrow_mut().take(holder, bytes);
        Ok(Charge { shares, holder, bytes })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_budget_refuses_only_its_own_tenant_lane_and_purpose() {
        let budgets = Budgets::default();
        let (ads, shop) = (budgets.of(Some("ads")), budgets.of(Some("shop")));
        let mut pools = vec![Pool::Bodies, Pool::Watches, Pool::Money, Pool::Claims];
        pools.extend([Pool::Queries, Pool::Control, Pool::Batches]);
        pools.extend(Lane::ALL.into_iter().flat_map(|it| [Pool::Uploads(it), Pool::Writes(it)]));
        for &full in &pools {
            let charges = Vec::from_iter(std::iter::from_fn(|| ads.charge(full, 8 << 20).ok()));
            assert_eq!(charges.len(), 4);
            assert!(shop.charge(full, 8 << 20).is_ok());
            assert!(pools.iter().all(|&pool| ads.charge(pool, 0).is_ok() == (pool != full)));
        }
        assert!(!budgets.is_writing());
    }
}
