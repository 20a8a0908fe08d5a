//! A partition's time on the shard.

use corelane_core::dispatch::Claim;
use corelane_core::state::State;
use corelane_core::{Now, PerLane};
use corelane_store::protocol;

use super::Shard;
use crate::Sight;
use crate::services::Series;

#[derive(Clone, Copy, PartialEq)]
pub enum Tenure {
    Foreign,
    Claiming,
    Serving(Claim),
    Orphaned(Claim),
    Releasing(Claim),
}

impl Tenure {
    pub fn claim(self) -> Option<Claim> {
        match self {
            Tenure::Foreign | Tenure::Claiming => None,
            Tenure::Serving(it) | Tenure::Orphaned(it) | Tenure::Releasing(it) => Some(it),
        }
    }
}

impl Shard {
    pub(super) fn acquire(&mut self, partition: u32) {
        note!(self.world, "{} is assigned partition {partition}", self.process);
        match self.tenures[partition as usize] {
            Tenure::Orphaned(claim) => {
                self.world.see(Sight::OrphanAssignedAnew);
                self.tenures[partition as usize] = Tenure::Serving(claim);
                self.dispatcher.doubt(partition);
            }
            _ => self.claim(partition, false),
        }
        self.branch.acquire(partition);
    }

    pub(super) fn orphan(&mut self, partition: u32) {
        self.branch.abandon(partition);
        self.interests.remove(partition);
        let tenure = &mut self.tenures[partition as usize];
        *tenure = tenure.claim().map_or(Tenure::Foreign, Tenure::Orphaned);
        self.dispatcher.doubt(partition);
    }

    pub(super) fn release(&mut self, partition: u32, now: Now) {
        note!(self.world, "{} releases partition {partition}", self.process);
        self.branch.release(partition);
        self.interests.remove(partition);
        let Some(claim) = self.tenures[partition as usize].claim() else {
            return self.let_go(partition);
        };
        self.positions.remove(&partition);
        self.dispatcher.release(partition, now);
        self.tenures[partition as usize] = Tenure::Releasing(claim);
    }

    pub(super) fn finish_releases(&mut self) {
        while let Some(partition) = self.dispatcher.poll_released() {
            if let Some(claim) = self.tenures[partition as usize].claim() {
                self.world.model.note_released(&self.world, claim);
            }
            self.let_go(partition);
        }
        for partition in self.leaving.extract_if(.., |partition| !self.branch.holds(*partition)) {
            note!(self.world, "{} has let go of partition {partition}", self.process);
            self.process.seats.borrow_mut().remove(&partition);
        }
    }

    pub(super) fn on_fenced(&mut self, claim: Claim) {
        let (partition, tenure) = (claim.partition, self.tenures[claim.partition as usize]);
        if tenure.claim() != Some(claim) {
            return;
        }
        note!(self.world, "{} is fenced: {claim:?}", self.process);
        self.drop_state(partition);
        match tenure {
            Tenure::Serving(_) => self.claim(partition, true),
            Tenure::Releasing(_) => self.leaving.push(partition),
            _ => {}
        }
    }

    fn claim(&mut self, partition: u32, was_fenced: bool) {
        self.tenures[partition as usize] = Tenure::Claiming;
        let (store, policy) = (self.process.connect(Series::Journal), self.policy.clone());
        self.process.start_job(
            self.interests.bid(partition, async move {
                store.process.await_turn_to_claim(was_fenced).await;
                protocol::claim(&store, partition, || State::new(&policy)).await
            }),
            |shard, claimed, now| _ = claimed.map(|(claim, state)| shard.serve(claim, state, now)),
        );
    }

    fn serve(&mut self, claim: Claim, state: State, now: Now) {
        match self.tenures[claim.partition as usize] {
            Tenure::Claiming => {}
            Tenure::Serving(earlier) if earlier.sequence < claim.sequence => {}
            _ => return,
        }
        note!(self.world, "{} serves {claim:?}", self.process);
        self.world.see(Sight::Claim);
        self.tenures[claim.partition as usize] = Tenure::Serving(claim);
        let progress = self.dispatcher.adopt(claim, state, now);
        self.positions.insert(claim.partition, PerLane(progress.0.map(|it| it.resume_offset)));
    }

    fn let_go(&mut self, partition: u32) {
        self.drop_state(partition);
        self.leaving.push(partition);
    }

    fn drop_state(&mut self, partition: u32) {
        self.positions.remove(&partition);
        self.dispatcher.abandon(partition);
        self.tenures[partition as usize] = Tenure::Foreign;
    }
}
