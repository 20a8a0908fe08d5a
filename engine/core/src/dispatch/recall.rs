//! Recalls. Each message is checked as it is read, fetched and sent, which alone keeps the promise.
//! The searches here end it sooner, so that the funnel and the store need not wait for its turn.

use super::Dispatcher;
use super::held::Held;
use crate::control::CampaignRecall;
use crate::journal::{Change, ParcelInfo, Wait, campaign_bit};
use crate::state::MessageRecall;
use crate::trace::Cause;
use crate::{Lane, Now, Outcome};

#[derive(Clone, Copy)]
pub(super) struct Recall {
    pub retracts: bool,
}

impl Dispatcher {
    pub(super) fn recall_of(&self, held: &Held) -> Option<Recall> {
        let (letter, profiles) = (&held.letter, &self.partitions[held.partition].state.profiles);
        let profile = (profiles.recalls() > 0).then(|| profiles.get(letter.user)).flatten();
        let of_user = profile.map_or(&[][..], |profile| &profile.recalls);
        if letter.is_retraction || of_user.is_empty() && !self.controls.has_recalls() {
            return None;
        }
        let label = letter.label();
        let by_id = of_user.iter().filter(|recall| recall.covers(&label, letter.accepted_ms));
        let by_campaign = self.controls.recalls(label.tenant, label.campaign);
        let retracts = by_id.map(|recall| recall.retracts).chain(by_campaign.map(|r| r.retracts));
        retracts.max().map(|retracts| Recall { retracts })
    }

    pub(super) fn end_recalled(&mut self, held: Held, now: Now) {
        self.end(held, Outcome::Recalled, Cause::None, now);
    }

    /// Forgets the recall that named just this message, now that it has ended.
    pub(super) fn drop_spent_recall(&mut self, held: &Held) {
        let (user, label) = (held.letter.user, held.letter.label());
        let is_spent = |recall: &MessageRecall| {
            recall.tenant.is_some() && recall.covers(&label, held.letter.accepted_ms)
        };
        let profile = self.partitions[held.partition].state.profiles.get(user);
        if let Some(mut profile) = profile.filter(|old| old.recalls.iter().any(is_spent)).cloned() {
            profile.recalls.retain(|recall| !is_spent(recall));
            self.journal(held.partition, Change::Profiled { user, profile });
        }
    }

    pub(super) fn recall_campaign(&mut self, recall: &CampaignRecall, now: Now) {
        self.has_retracting |= recall.retracts;
        let bit = campaign_bit(&recall.campaign);
        for number in self.partitions.numbers() {
            self.search_timetable(number, |parcel| parcel.campaigns & bit != 0, now);
        }
    }

    /// Has the parcels rewritten that may hold a recalled message, and memory searched too.
    pub(super) fn search_timetable(
        &mut self,
        number: u32,
        may_hold: impl Fn(&ParcelInfo) -> bool,
        now: Now,
    ) {
        self.has_fresh_recalls = true;
        Lane::ALL.into_iter().for_each(|lane| self.store_staged(number, lane, now));
        let partition = &self.partitions[number];
        let mut uncommitted = Vec::new();
        for (&id, parcel) in partition.state.base.parcels.iter().filter(|(_, p)| may_hold(p)) {
            let Wait::Due { first_ms, .. } = parcel.wait else { continue };
            if !partition.is_committed(id) {
                uncommitted.push(id);
            } else if let Some(route) = self.routes.of_parcel(parcel, &self.policy) {
                self.routes[route].timetable.chores.push_back(vec![(first_ms, number, id)]);
            }
        }
        self.partitions[number].suspects.extend(uncommitted);
    }

    /// Ends the recalled messages that are ready or on the wheel.
    pub(super) fn sweep_recalled(&mut self, now: Now) {
        if !std::mem::take(&mut self.has_fresh_recalls) {
            return;
        }
        let mut recalled = self.handles(|held| held.is_on_wheel && self.recall_of(held).is_some());
        for route in self.routes.ids() {
            let mut ready = std::mem::take(&mut self.routes[route].ready);
            ready.retain(|next| {
                let is_recalled = self.recall_of(&self.messages[next.0.1]).is_some();
                recalled.extend(is_recalled.then_some(next.0.1));
                !is_recalled
            });
            self.routes[route].ready = ready;
        }
        // Their users' next messages become ready by this, and may be recalled too.
        self.has_fresh_recalls = !recalled.is_empty();
        for handle in recalled {
            self.finish(handle, Outcome::Recalled, Cause::None, now);
        }
    }
}
