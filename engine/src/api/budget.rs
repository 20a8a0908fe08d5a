//! Bounds on the bytes that a shard's requests hold in memory.

use std::cell::Cell;

use corelane_core::{Lane, PerLane};

use super::problem::Problem;

const BUDGET_BYTES: usize = 32 << 20;
/// What a request costs beyond its bytes, which also bounds how many there can be.
const REQUEST_BYTES: usize = 8 * 1024;
const SMALL_BODY_BYTES: usize = 64 * 1024;

/// Separate, so that neither large uploads nor a slow bulk log can lock a critical message out.
#[derive(Default)]
pub struct Budgets {
    small_bodies: Cell<usize>,
    large_bodies: Cell<usize>,
    copies: Cell<usize>,
    inquiries: Cell<usize>,
    money: Cell<usize>,
    claims: Cell<usize>,
    watches: Cell<usize>,
    writes: PerLane<Cell<usize>>,
}

/// Given back when dropped.
pub struct Charge<'a> {
    used: &'a Cell<usize>,
    bytes: usize,
}

impl Drop for Charge<'_> {
    fn drop(&mut self) {
        self.used.update(|used| used - self.bytes);
    }
}

impl Budgets {
    pub fn for_body(&self, bytes: usize) -> Result<Charge<'_>, Problem> {
        charge(
            if bytes <= SMALL_BODY_BYTES { &self.small_bodies } else { &self.large_bodies },
            bytes,
        )
    }

    /// For what `users` and templates add to a request.
    pub fn for_copies(&self, bytes: usize) -> Result<Charge<'_>, Problem> {
        charge(&self.copies, bytes)
    }

    /// For a request that waits for an owner or the desk.
    pub fn for_inquiry(&self) -> Result<Charge<'_>, Problem> {
        charge(&self.inquiries, 0)
    }

    /// For a request about money, and what it holds while it waits.
    pub fn for_money(&self, bytes: usize) -> Result<Charge<'_>, Problem> {
        charge(&self.money, bytes)
    }

    /// For a long list of claims, while it is put together.
    pub fn for_claims(&self, bytes: usize) -> Result<Charge<'_>, Problem> {
        charge(&self.claims, bytes)
    }

    /// For a request that waits for its messages' deliveries, or is another node's about a user.
    pub fn for_watch(&self, bytes: usize) -> Result<Charge<'_>, Problem> {
        charge(&self.watches, bytes)
    }

    pub fn for_write(&self, lane: Lane, bytes: usize) -> Result<Charge<'_>, Problem> {
        charge(&self.writes[lane], bytes)
    }

    pub fn is_writing(&self) -> bool {
        self.money.get() + self.watches.get() > 0
            || self.writes.iter().any(|(_, used)| used.get() > 0)
    }
}

fn charge(used: &Cell<usize>, bytes: usize) -> Result<Charge<'_>, Problem> {
    if used.get() >= BUDGET_BYTES {
        return Err(Problem::busy());
    }
    let bytes = bytes + REQUEST_BYTES;
    used.update(|used| used + bytes);
    Ok(Charge { used, bytes })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_budget_refuses_only_its_own_kind_and_only_while_it_is_full() {
        let budgets = Budgets::default();
        let uploads: Vec<_> = std::iter::from_fn(|| budgets.for_body(8 << 20).ok()).collect();
        let writes: Vec<_> = std::iter::from_fn(|| budgets.for_write(Lane::Bulk, 0).ok()).collect();
        assert_eq!((uploads.len(), writes.len()), (4, 4096));
        assert!(budgets.for_body(300).is_ok() && budgets.for_write(Lane::Critical, 300).is_ok());
        drop((uploads, writes));
        assert!(budgets.for_body(8 << 20).is_ok() && !budgets.is_writing());
    }
}
