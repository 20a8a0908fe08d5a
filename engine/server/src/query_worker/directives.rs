//! The node's copy of the control log. It passes each directive on to the shards, once and in order.

use std::cell::{Ref, RefCell};

use corelane_core::control::{Controls, Directive};
use corelane_runtime::ring::Sender;
use corelane_storage::{Journal, StoreResult, control_log};

pub struct Directives {
    controls: RefCell<Controls>,
    shards: RefCell<Vec<Sender<Directive>>>,
}

impl Directives {
    /// The shards must have these controls already.
    pub fn new(controls: Controls, shards: Vec<Sender<Directive>>) -> Directives {
        Directives { controls: controls.into(), shards: shards.into() }
    }

    pub fn controls(&self) -> Ref<'_, Controls> {
        self.controls.borrow()
    }

    pub fn recalled_ms(&self, tenant: &str, campaign: &str) -> Option<i64> {
        self.controls().recalls(tenant, campaign).next().map(|recall| recall.at_ms)
    }

    pub fn have_shards_ended(&self) -> bool {
        self.shards.borrow().iter().all(Sender::is_abandoned)
    }

    /// The inner error says why the directive is refused.
    pub async fn append(
        &self,
        store: &impl Journal,
        directive: Directive,
    ) -> StoreResult<Result<(), String>> {
        loop {
            self.catch_up(store).await?;
            if self.controls().holds(&directive) {
                return Ok(Ok(()));
            }
            if let refusal @ Err(_) = self.controls().check(&directive) {
                return Ok(refusal);
            }
            let number = self.controls().next_number();
            if control_log::append(store, number, &directive).await? {
                self.publish(number, vec![directive]);
                return Ok(Ok(()));
            }
        }
    }

    pub async fn catch_up(&self, store: &impl Journal) -> StoreResult<()> {
        let from = self.controls().next_number();
        control_log::read(store, from).await.map(|directives| self.publish(from, directives))
    }

    /// Passes on those of a run of directives that another task has not meanwhile.
    fn publish(&self, from: u64, directives: Vec<Directive>) {
        let mut controls = self.controls.borrow_mut();
        for directive in directives.into_iter().skip((controls.next_number() - from) as usize) {
            self.shards.borrow_mut().iter_mut().for_each(|shard| shard.send(directive.clone()));
            controls.apply(directive);
        }
    }
}

#[cfg(test)]
mod tests {
    use corelane_runtime::ring::{Doorbell, ring};

    use super::*;
    use crate::testing;

    #[tokio::test]
    async fn two_nodes_give_their_shards_the_same_directives_once_each() {
        let (_folder, store) = testing::store();
        let [(one, mut first), (other, mut second)] = [(); 2].map(|()| {
            let (sender, receiver) = ring(8, &Doorbell::default());
            (Directives::new(Controls::default(), vec![sender]), receiver)
        });
        let [hold, release] = [true, false].map(|is_held| Directive::Hold { is_held });
        for (node, directive) in [(&one, &hold), (&other, &hold), (&other, &release)] {
            node.append(&store, directive.clone()).await.unwrap().unwrap();
        }
        one.catch_up(&store).await.unwrap();
        one.publish(0, vec![hold.clone()]);
        for shard in [&mut first, &mut second] {
            assert!(std::iter::from_fn(|| shard.pop().ok()).eq([hold.clone(), release.clone()]));
        }
    }
}
