//! Reads the funnel: sums each name's rows over the partitions, a page at a time.

use corelane_core::Lane;
use corelane_core::funnel::Counts;

use super::Desk;
use crate::store::{Archive, Cabinet, RowName, Store, StoreError, StoreResult};

const ROWS_PER_READ: usize = 2048;

#[derive(Default)]
pub struct FunnelQuery {
    pub tenant: Option<String>,
    pub campaign: Option<String>,
    pub lane: Option<Lane>,
    pub after: Option<RowName>,
    pub limit: usize,
}

pub struct FunnelPage {
    /// Of all that match, on any page.
    pub total: Counts,
    /// Each with when its campaign was recalled, if it was.
    pub rows: Vec<(RowName, Counts, Option<i64>)>,
    pub has_more: bool,
}

impl<S: Store + Archive + Cabinet + 'static> Desk<S> {
    pub(super) async fn funnel(&self, query: FunnelQuery) -> StoreResult<FunnelPage> {
        let totals_prefix = RowName::totals_prefix(query.tenant.as_deref());
        let totals = self.sums(&totals_prefix, "", query.lane, usize::MAX).await?;
        let mut tenants: Vec<_> = totals.iter().map(|(name, _)| name.tenant.as_str()).collect();
        tenants.dedup();

        let from =
            query.after.as_ref().map(|after| RowName::past(&after.prefix())).unwrap_or_default();
        let (mut rows, mut total) = (Vec::new(), Counts::default());
        for tenant in tenants {
            let prefix = RowName::campaigns_prefix(tenant, query.campaign.as_deref());
            if query.campaign.is_some() {
                let lanes = self.sums(&prefix, "", query.lane, usize::MAX).await?;
                lanes.iter().for_each(|&(_, counts)| total += counts);
                rows.extend(lanes.into_iter().filter(|(name, _)| name.prefix() > from));
            } else if rows.len() <= query.limit {
                rows.extend(
                    self.sums(&prefix, &from, query.lane, query.limit + 1 - rows.len()).await?,
                );
            }
        }
        if query.campaign.is_none() {
            totals.iter().for_each(|&(_, counts)| total += counts);
        }
        let has_more = rows.len() > query.limit;
        let rows = rows.into_iter().take(query.limit).map(|(name, counts)| {
            let recalled_ms =
                self.recalled_ms(&name.tenant, name.campaign.as_deref().unwrap_or(""));
            (name, counts, recalled_ms)
        });
        Ok(FunnelPage { total, rows: rows.collect(), has_more })
    }

    /// The first `most` names with a prefix, from a key on.
    async fn sums(
        &self,
        prefix: &str,
        from: &str,
        lane: Option<Lane>,
        most: usize,
    ) -> StoreResult<Vec<(RowName, Counts)>> {
        let (mut from, end) = (from.max(prefix).to_owned(), RowName::past(prefix));
        let mut sums: Vec<(RowName, Counts)> = Vec::new();
        // The last name is whole only once another has begun.
        while from < end && sums.len() <= most {
            let rows = self.store.counts(&from..&end, ROWS_PER_READ).await?;
            from = rows.get(ROWS_PER_READ - 1).map_or(end.clone(), |(last, _)| format!("{last}."));
            for (key, counts) in rows {
                let corrupt = || StoreError::Broken(format!("the funnel has a row named {key:?}"));
                let name = RowName::parse(&key).ok_or_else(corrupt)?;
                match sums.last_mut() {
                    Some((last, sum)) if *last == name => *sum += counts,
                    _ if lane.is_none_or(|lane| lane == name.lane) => sums.push((name, counts)),
                    _ => {}
                }
            }
            tokio::task::yield_now().await;
        }
        sums.truncate(most);
        Ok(sums)
    }
}
