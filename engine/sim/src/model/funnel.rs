//! The funnel that the store holds, against the endings that the model has seen.

use std::collections::BTreeMap;

use corelane_core::Outcome;
use corelane_core::funnel::{Counts, Stage};

use super::{Model, recipients};
use crate::plan::campaign_name;

/// Sums of the store's rows. Every message of a run has a `campaign`.
#[derive(Default)]
pub struct Funnel {
    pub totals: Counts,
    pub campaigns: BTreeMap<String, Counts>,
    /// The rows by hour and channel.
    pub slices: Counts,
}

impl Funnel {
    pub(super) fn check(&self, model: &Model) {
        let (mut campaigns, mut totals) = (BTreeMap::<_, Counts>::new(), Counts::default());
        for trace in &model.traces {
            let stage = match trace.outcome {
                None => continue,
                Some(Outcome::Delivered) => Stage::Delivered,
                Some(Outcome::Capped) => Stage::Capped,
                Some(Outcome::Recalled) => Stage::Recalled,
                Some(Outcome::Expired) => Stage::Expired,
                Some(_) => Stage::Failed,
            };
            let stages = &mut campaigns.entry(trace.message.campaign).or_default().stages;
            stages[Stage::Accepted as usize] += trace.records as u64;
            stages[Stage::Duplicate as usize] += trace.records as u64 - 1;
            stages[stage as usize] += 1;
        }
        // A recipient has no channel yet when they are chosen, nor when they are dropped.
        let mut without_slice = Counts::default();
        for campaign in &model.campaigns {
            let ended = recipients::traces_of(model, campaign)
                .iter()
                .filter(|it| it.outcome.is_some())
                .count();
            without_slice.stages[Stage::Accepted as usize] += ended as u64 + campaign.dropped;
            without_slice.stages[Stage::Recalled as usize] += campaign.dropped;
            let stages = &mut campaigns.entry(campaign.message.campaign).or_default().stages;
            stages[Stage::Accepted as usize] += campaign.dropped;
            stages[Stage::Recalled as usize] += campaign.dropped;
        }
        for (name, known) in campaigns {
            let name = campaign_name(name);
            compare(&name, known, self.campaigns.get(&name).copied().unwrap_or_default());
            totals += known;
        }
        let mut of_campaigns = Counts::default();
        self.campaigns.values().for_each(|&counts| of_campaigns += counts);
        compare("all campaigns", totals, of_campaigns);
        compare("the totals", totals, self.totals);
        without_slice += self.slices;
        compare("all hours and channels", totals, without_slice);
    }
}

fn compare(what: &str, Counts { stages: known, .. }: Counts, Counts { stages, .. }: Counts) {
    let names = Stage::NAMES;
    ensure!(
        stages == known,
        NothingLost,
        "{names:?} of {what} are {known:?}, and the funnel has {stages:?}"
    );
}
