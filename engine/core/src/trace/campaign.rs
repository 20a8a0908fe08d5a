//! Gathers the traces of all of a campaign's messages from one bucket's blocks, newest block first.

use std::collections::BTreeMap;

use super::{Event, MessageTrace};
use crate::Lane;
use crate::journal::FormatError;

#[derive(Clone, Debug)]
pub struct CampaignQuery {
    pub tenant: String,
    pub campaign: String,
    pub id: Option<String>,
    /// A block that was flushed before this has nothing of the campaign, or is past the retention.
    pub since_ms: i64,
}

pub struct CampaignReader<'a> {
    query: &'a CampaignQuery,
    /// Until `finish`, steps are newest first.
    traces: BTreeMap<(Lane, u64), MessageTrace>,
}

impl<'a> CampaignReader<'a> {
    pub fn new(query: &'a CampaignQuery) -> Self {
        CampaignReader { query, traces: BTreeMap::new() }
    }

    pub fn add_block(&mut self, block: &[u8]) -> Result<(), FormatError> {
        let (mut events, CampaignQuery { tenant, campaign, id, .. }) = (Vec::new(), self.query);
        super::read_block(block, |event, label| {
            let has_id = id.as_deref().is_none_or(|id| id == label.id);
            if label.campaign == campaign && label.tenant == tenant && has_id {
                events.push(event);
            }
        })?;
        for Event { subject, after_ms, step } in events.into_iter().rev() {
            let trace = self.traces.entry((subject.lane, subject.offset));
            let trace = trace.or_insert_with(|| MessageTrace::new(subject));
            trace.steps.push((subject.accepted_ms.saturating_add(after_ms), step));
        }
        Ok(())
    }

    pub fn finish(self) -> Vec<MessageTrace> {
        let in_order = |mut trace: MessageTrace| {
            trace.steps.reverse();
            trace.put_in_order();
            trace
        };
        self.traces.into_values().map(in_order).collect()
    }
}
