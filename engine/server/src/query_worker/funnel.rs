//! Reads the funnel: sums each name's rows over the partitions, a page at a time.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use corelane_core::Lane;
use corelane_core::funnel::Counts;
use corelane_storage::{RowName, StoreError, StoreResult, TraceStore, parse_slice, slices_prefix};
use serde::Deserialize;

use super::campaigns::{CampaignName, standing};
use super::directives::Directives;

const ROWS_PER_READ: usize = 2048;

#[derive(Default)]
pub struct FunnelQuery {
    pub tenant: Option<String>,
    pub campaign: Option<String>,
    /// Part of a campaign's name, in any case.
    pub search: Option<String>,
    pub lane: Option<Lane>,
    pub order: FunnelOrder,
    pub after: Option<FunnelCursor>,
    pub limit: usize,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum FunnelOrder {
    #[default]
    Name,
    Newest,
}

/// A row's place in an order. Rows sort as their cursors do.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, derive_more::Display)]
#[display("{}{prefix}", first_ms.map(|Reverse(ms)| format!("{ms}.")).unwrap_or_default())]
pub struct FunnelCursor {
    /// Absent in the order by name.
    first_ms: Option<Reverse<i64>>,
    prefix: String,
}

impl FunnelCursor {
    fn of(name: &RowName, counts: &Counts, order: FunnelOrder) -> FunnelCursor {
        let first_ms = (order == FunnelOrder::Newest).then_some(Reverse(counts.first_ms));
        FunnelCursor { first_ms, prefix: name.prefix() }
    }

    pub fn parse(text: &str, order: FunnelOrder) -> Option<FunnelCursor> {
        let (first_ms, name) = match order {
            FunnelOrder::Name => (None, text),
            FunnelOrder::Newest => {
                let (first_ms, name) = text.split_once('.')?;
                (Some(Reverse(first_ms.parse().ok()?)), name)
            }
        };
        Some(FunnelCursor { first_ms, prefix: RowName::parse(name)?.prefix() })
    }
}

pub struct FunnelPage {
    /// Of all that match, on any page.
    pub total: Counts,
    pub rows: Vec<FunnelRow>,
    pub next: Option<FunnelCursor>,
    /// Of the tenant's campaign that was asked about, even if it has no row yet.
    pub recalled_ms: Option<i64>,
}

pub struct FunnelRow {
    pub name: RowName,
    pub counts: Counts,
    pub recalled_ms: Option<i64>,
    /// When the campaign's retraction was ordered.
    pub retracted_ms: Option<i64>,
}

pub(super) async fn page(
    store: &impl TraceStore,
    directives: &Directives,
    query: FunnelQuery,
) -> StoreResult<FunnelPage> {
    let FunnelQuery { tenant, campaign, search, lane, order, after, limit } = query;
    let (mut tenants, mut total_of_all) = (Vec::new(), Counts::default());
    let mut totals = Sums::new(&RowName::totals_prefix(tenant.as_deref()), "", lane);
    while let Some((name, counts)) = totals.next(store).await? {
        tenants.push(name.tenant);
        total_of_all += counts;
    }
    tenants.dedup();

    // The store has its rows by name, and totals only for whole tenants. Any other question takes
    // a reading of all that could match, of which only the page is kept.
    let search = search.map(|search| search.to_lowercase());
    let reads_all = campaign.is_some() || search.is_some() || order != FunnelOrder::Name;
    let from = after.as_ref().filter(|_| !reads_all).map(|after| RowName::past(&after.prefix));
    let (mut rows, mut total_read) = (BTreeMap::new(), Counts::default());
    for tenant in tenants {
        let prefix = RowName::campaigns_prefix(&tenant, campaign.as_deref());
        let mut sums = Sums::new(&prefix, from.as_deref().unwrap_or(""), lane);
        // One more than the page shows that there is another.
        while (reads_all || rows.len() <= limit)
            && let Some((name, counts)) = sums.next(store).await?
        {
            let campaign = name.campaign.as_deref().unwrap_or("");
            if search.as_ref().is_none_or(|search| campaign.to_lowercase().contains(search)) {
                total_read += counts;
                let cursor = FunnelCursor::of(&name, &counts, order);
                if after.as_ref().is_none_or(|after| *after < cursor) {
                    rows.insert(cursor, (name, counts));
                }
                if rows.len() > limit + 1 {
                    rows.pop_last();
                }
            }
        }
    }
    let next = rows.keys().take(limit).next_back().filter(|_| rows.len() > limit).cloned();
    let rows = rows.into_values().take(limit).map(|(name, counts)| {
        let (controls, campaign) = (directives.controls(), name.campaign.as_deref().unwrap_or(""));
        let recalled_ms = directives.recalled_ms(&name.tenant, campaign);
        let retraction = controls.recalls(&name.tenant, campaign).find(|it| it.retracts);
        FunnelRow { recalled_ms, retracted_ms: retraction.map(|it| it.at_ms), name, counts }
    });
    let total = if reads_all { total_read } else { total_of_all };
    let recalled_ms = tenant.zip(campaign).and_then(|it| directives.recalled_ms(&it.0, &it.1));
    Ok(FunnelPage { total, rows: rows.collect(), next, recalled_ms })
}

/// A campaign's counts, by channel and by hour since 1970.
#[derive(Default)]
pub struct Breakdown {
    pub channels: BTreeMap<String, Counts>,
    pub hours: BTreeMap<u32, Counts>,
}

pub(super) async fn breakdown(
    store: &impl TraceStore,
    directives: &Directives,
    CampaignName { tenant, name }: CampaignName,
) -> StoreResult<Breakdown> {
    let label = standing(&directives.controls(), &tenant, &name).label;
    let (prefix, mut breakdown) = (slices_prefix(&tenant, &label), Breakdown::default());
    let mut unread = prefix.clone()..RowName::past(&prefix);
    while !unread.is_empty() {
        for (key, counts) in read_on(store, &mut unread).await? {
            let slice = parse_slice(&key).ok_or_else(|| corrupt(&key))?;
            *breakdown.channels.entry(slice.channel).or_default() += counts;
            *breakdown.hours.entry(slice.hour).or_default() += counts;
        }
    }
    Ok(breakdown)
}

/// Reads the first rows of a range, and leaves the rest of it.
async fn read_on(
    store: &impl TraceStore,
    Range { start, end }: &mut Range<String>,
) -> StoreResult<Vec<(String, Counts)>> {
    let rows = store.counts(&**start..&**end, ROWS_PER_READ).await?;
    *start = rows.get(ROWS_PER_READ - 1).map_or(end.clone(), |(last, _)| format!("{last}."));
    tokio::task::yield_now().await;
    Ok(rows)
}

fn corrupt(key: &str) -> StoreError {
    StoreError::Broken(format!("the funnel has a row named {key:?}"))
}

/// Each name with a prefix, in order, with the sum of its rows.
struct Sums {
    unread: Range<String>,
    lane: Option<Lane>,
    read: VecDeque<(RowName, Counts)>,
}

impl Sums {
    fn new(prefix: &str, from: &str, lane: Option<Lane>) -> Sums {
        let unread = from.max(prefix).to_owned()..RowName::past(prefix);
        Sums { unread, lane, read: VecDeque::new() }
    }

    async fn next(&mut self, store: &impl TraceStore) -> StoreResult<Option<(RowName, Counts)>> {
        // A name is whole only once another has begun.
        while self.read.len() < 2 && !self.unread.is_empty() {
            for (key, counts) in read_on(store, &mut self.unread).await? {
                let name = RowName::parse(&key).ok_or_else(|| corrupt(&key))?;
                match self.read.back_mut() {
                    Some((last, sum)) if *last == name => *sum += counts,
                    _ if self.lane.is_some_and(|lane| lane != name.lane) => {}
                    _ => self.read.push_back((name, counts)),
                }
            }
        }
        Ok(self.read.pop_front())
    }
}

#[cfg(test)]
mod tests {
    use corelane_storage::trace::Addition;

    use super::*;
    use crate::testing;

    #[tokio::test]
    async fn pages_sum_each_campaign_whole_though_its_rows_span_two_reads() {
        let (_folder, store) = testing::store();
        let (directives, partitions) = (Directives::new(Default::default(), Vec::new()), 1500);
        for campaign in [None, Some("a"), Some("b"), Some("c")] {
            let campaign = campaign.map(String::from);
            let prefix = RowName { tenant: "shop".into(), campaign, lane: Lane::Bulk }.prefix();
            let counts = Counts { stages: [1; 10], first_ms: 1 };
            let row = |at| Addition { key: format!("{prefix}{at}"), generation: 1, counts };
            store.add_counts(&Vec::from_iter((0..partitions).map(row))).await.unwrap();
        }
        let mut after = None;
        for campaigns in [&["a", "b"][..], &["c"]] {
            let query = FunnelQuery { after, limit: 2, ..FunnelQuery::default() };
            let page = page(&store, &directives, query).await.unwrap();
            let rows =
                page.rows.iter().map(|it| (it.name.campaign.as_deref(), it.counts.stages[0]));
            assert!(rows.eq(campaigns.iter().map(|&name| (Some(name), partitions))));
            after = page.next;
        }
        assert_eq!(after, None);
    }
}
