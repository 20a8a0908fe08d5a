//! What the API does to a world: orders, and readings of the trace and the funnel.

use corelane_core::control::{CampaignRecall, Directive};
use corelane_core::dispatch::{Answer, Reply, Request, Version};
use corelane_core::funnel::Counts;
use corelane_core::identity::{Digest, partition_of};
use corelane_core::trace::{MessageTrace, Position, Query, Reader, bucket_of};

use crate::world::{PARTITIONS, World};

impl World {
    pub fn set_paused(&mut self, tenant: &str, is_paused: bool) {
        self.direct(Directive::Limit {
            tenant: tenant.into(),
            is_paused: Some(is_paused),
            rate: None,
        });
    }

    pub fn recall_campaign(&mut self, campaign: &str, retracts: bool) {
        let (campaign, at_ms) = (campaign.into(), self.now().wall_ms);
        self.direct(Directive::Recall(CampaignRecall { tenant: None, campaign, retracts, at_ms }));
    }

    pub fn erase(&mut self, user: &str) {
        let request = Request::Erase(self.log_ends(partition_of(user, PARTITIONS)));
        assert!(matches!(self.ask(user, request), Reply::Done));
    }

    pub fn read_trace(&mut self, query: Query) -> (Version, Vec<MessageTrace>, Option<Position>) {
        let Reply::Looked(version, newest) = self.ask(&query.user, Request::Look) else { panic!() };
        let store = &self.stores[partition_of(&query.user, PARTITIONS) as usize];
        let bucket = bucket_of(Digest::of_user(&query.user), PARTITIONS);
        let mut reader = Reader::new(query, &newest).unwrap();
        for (_, block) in store.blocks.range((bucket, 0)..=(bucket, u64::MAX)).rev() {
            reader.add_block(block).unwrap();
        }
        let (traces, next) = reader.finish();
        (version, traces, next)
    }

    #[track_caller]
    pub fn trace(&mut self, user: &str, id: &str) -> (Version, MessageTrace) {
        let query = Query { user: user.into(), id: Some(id.into()), limit: 9, ..Query::default() };
        let (version, mut traces, _) = self.read_trace(query);
        assert_eq!(traces.len(), 1, "{traces:?}");
        (version, traces.remove(0))
    }

    /// What the store has, for one campaign or for all.
    pub fn funnel(&self, campaign: Option<&str>) -> Counts {
        let mut sum = Counts::default();
        for ((_, its_campaign, _), (_, counts)) in
            self.stores.iter().flat_map(|store| &store.counts)
        {
            if campaign.is_none_or(|campaign| campaign == its_campaign) {
                sum += *counts;
            }
        }
        sum
    }

    pub fn retracted(&self) -> Vec<&str> {
        let retracted =
            self.seen.iter().filter(|s| s.is_retraction && s.answer == Answer::Delivered);
        retracted.map(|seen| seen.id.as_str()).collect()
    }

    pub fn seen_ms(&self, id: &str) -> Option<i64> {
        self.seen.iter().find(|seen| seen.id == id).map(|seen| seen.at_ms)
    }

    #[track_caller]
    pub fn first_seen_ms(&self, id: &str) -> i64 {
        self.seen_ms(id).unwrap()
    }
}
