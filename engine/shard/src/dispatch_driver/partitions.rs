//! What each change of a partition's [`Ownership`](crate::ownership::Ownership) means for its messages.

use corelane_core::dispatch::Claim;
use corelane_core::state::State;
use corelane_core::{Lane, Now};
use corelane_storage::requests::{RecoveryId, Request};

use super::DispatchDriver;
use crate::coordinator::Event;
use crate::io::{Change, Io};
use crate::ownership::AfterFence;

const LOG_ENDS_INTERVAL_US: u64 = 250_000;

impl<I: Io> DispatchDriver<I> {
    pub fn acquire(&mut self, partition: u32) {
        match self.ownership.acquire(partition) {
            Some(pending_claim) => self.io.ask_store(Request::Claim(pending_claim)),
            // If another node has had the orphan meanwhile, the commit finds that out.
            None => self.dispatcher.doubt(partition),
        }
    }

    pub fn orphan(&mut self, partition: u32) {
        self.ownership.orphan(partition);
        self.dispatcher.doubt(partition);
    }

    pub fn wind_down(&mut self, partition: u32) {
        // What it read now would only take the room of the partitions that stay.
        self.io.revoke(Lane::Normal, partition);
        self.io.revoke(Lane::Bulk, partition);
        self.dispatcher.wind_down(partition);
        self.winding_down.entry(partition).or_insert(false);
    }

    pub fn release(&mut self, partition: u32, now: Now) {
        self.winding_down.remove(&partition);
        if self.ownership.release(partition) {
            self.stop_reading(partition);
            self.dispatcher.release(partition, now);
        } else {
            self.drop_state(partition);
        }
    }

    pub fn holds(&self, partition: u32) -> bool {
        self.ownership.claim_on(partition).is_some()
    }

    pub fn advance_handovers(&mut self) {
        for (&partition, is_reported) in &mut self.winding_down {
            if !*is_reported && self.dispatcher.has_wound_down(partition) {
                *is_reported = true;
                self.io.report(Event::WoundDown(partition));
            }
        }
        while let Some(partition) = self.dispatcher.poll_released() {
            if let Some(claim) = self.ownership.claim_on(partition) {
                self.io.changed(Change::Released(claim));
            }
            self.ownership.forget(partition);
            self.drop_state(partition);
        }
    }

    pub fn report_log_ends(&mut self, now: Now) {
        let (due_us, partition) = self.next_log_ends;
        if now.steady_us < due_us {
            return;
        }
        let partitions = self.ownership.partitions();
        let mut later = (1..=partitions).map(|n| (partition + n) % partitions);
        let next = later.find(|&next| self.ownership.is_serving(next));
        self.next_log_ends = (now.steady_us + LOG_ENDS_INTERVAL_US, next.unwrap_or(partition));
        for lane in Lane::ALL {
            for (partition, offset) in self.io.skips(lane) {
                self.dispatcher.handle_skip(partition, lane, offset, now);
            }
        }
        if let Some(ends) = self.io.ends(partition) {
            self.dispatcher.handle_log_ends(partition, ends, now);
        }
    }

    pub(super) fn serve(&mut self, id: RecoveryId, claim: Claim, state: State, now: Now) {
        if !self.ownership.claimed(id, claim) {
            return;
        }
        let partition = claim.partition;
        let progress = self.dispatcher.adopt(claim, state, now);
        for (lane, progress) in progress.iter() {
            self.io.assign(lane, partition, progress.resume_offset);
        }
        // The recovery may have ended while the coordinator waits for other partitions.
        if self.winding_down.contains_key(&partition) {
            self.wind_down(partition);
        }
        self.io.changed(Change::Adopted(claim));
        self.io.progressed(partition, &progress);
    }

    pub(super) fn drop_fenced(&mut self, claim: Claim, now: Now) {
        let partition = claim.partition;
        match self.ownership.fenced(claim, now.steady_us) {
            AfterFence::Nothing => return,
            AfterFence::Drop => {}
            AfterFence::DropAndClaimAgain => {
                tracing::warn!(
                    partition,
                    "another node has claimed a partition of ours; claiming it again"
                );
                self.io.changed(Change::Fenced(claim));
            }
        }
        self.drop_state(partition);
    }

    fn drop_state(&mut self, partition: u32) {
        self.stop_reading(partition);
        self.dispatcher.abandon(partition);
        self.io.changed(Change::Withdrawn(partition));
    }

    fn stop_reading(&mut self, partition: u32) {
        Lane::ALL.into_iter().for_each(|lane| self.io.revoke(lane, partition));
    }
}
