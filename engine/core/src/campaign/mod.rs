//! Campaigns: one record in the control log that stands for a message to each user of an audience.

mod order;
mod record;

use std::sync::Arc;

use hashbrown::HashMap;

pub use self::order::{Audience, Order, Start, TagFilter};
pub use self::record::{Campaign, Identity};
use crate::limits::{OPEN_CAMPAIGNS, PAUSED_CAMPAIGNS, TENANT_CAMPAIGN_BYTES, TENANT_CAMPAIGNS};

/// Every campaign that has been made, and the names that are paused.
#[derive(Clone, Debug, Default)]
pub struct Campaigns {
    by_number: Vec<Arc<Campaign>>,
    tenants: HashMap<String, OfTenant>,
    pauses: usize,
}

#[derive(Clone, Debug, Default)]
struct OfTenant {
    numbers: HashMap<String, u32>,
    paused: hashbrown::HashSet<String>,
    /// Of all its campaigns' messages and audiences.
    bytes: usize,
}

fn bytes_of(order: &Order) -> usize {
    order.message.as_deref().map_or(0, str::len)
        + order.audience.as_ref().map_or(0, Audience::bytes)
}

impl Campaigns {
    pub fn get(&self, number: u32) -> Option<&Arc<Campaign>> {
        self.by_number.get(number as usize)
    }

    pub fn named(&self, tenant: &str, name: &str) -> Option<&Arc<Campaign>> {
        self.get(*self.tenants.get(tenant)?.numbers.get(name)?)
    }

    /// Oldest first.
    pub fn iter(&self) -> std::slice::Iter<'_, Arc<Campaign>> {
        self.by_number.iter()
    }

    #[inline]
    pub fn has_pauses(&self) -> bool {
        self.pauses > 0
    }

    pub fn is_name_paused(&self, tenant: &str, name: &str) -> bool {
        self.has_pauses() && self.tenants.get(tenant).is_some_and(|it| it.paused.contains(name))
    }

    pub fn is_paused(&self, Campaign { tenant, name, identity, .. }: &Campaign) -> bool {
        self.is_name_paused(tenant, name) || self.is_name_paused(tenant, &identity.label)
    }

    pub(crate) fn apply(&mut self, order: &Order) {
        let tenant = self.tenants.entry_ref(&order.tenant).or_default();
        match order.is_paused {
            Some(true) => self.pauses += usize::from(tenant.paused.insert(order.name.clone())),
            Some(false) => self.pauses -= usize::from(tenant.paused.remove(&order.name)),
            None => {}
        }
        tenant.bytes += bytes_of(order);
        if !tenant.numbers.contains_key(&order.name)
            && let Some(campaign) = Campaign::new(self.by_number.len() as u32, order)
        {
            tenant.numbers.insert(order.name.clone(), campaign.number);
            self.by_number.push(campaign.into());
        }
        if let Some(&number) = tenant.numbers.get(&order.name) {
            let is_paused = tenant.paused.contains(&order.name);
            Arc::make_mut(&mut self.by_number[number as usize]).apply(order, is_paused);
        }
    }

    /// Whether an order would change nothing.
    pub(crate) fn holds(&self, order @ Order { tenant, name, .. }: &Order) -> bool {
        order.is_paused.is_none_or(|it| it == self.is_name_paused(tenant, name))
            && self.named(tenant, name).map_or(order.is_only_a_pause(), |campaign| {
                !campaign.is_edited_by(order) && order.rate.is_none_or(|it| it == campaign.rate)
            })
    }

    /// `is_over` tells the campaigns that have been recalled.
    pub(crate) fn check(
        &self,
        order: &Order,
        is_over: impl Fn(&Campaign) -> bool,
    ) -> Result<(), String> {
        let none = OfTenant::default();
        let OfTenant { numbers, paused, bytes } = self.tenants.get(&order.tenant).unwrap_or(&none);
        let within = |has: usize, limit: usize, what: &str| match has < limit {
            true => Ok(()),
            false => Err(format!("the tenant has {limit} {what}, which is the limit")),
        };
        if order.is_paused == Some(true) && !paused.contains(&order.name) {
            within(paused.len(), PAUSED_CAMPAIGNS, "paused campaigns")?;
        }
        if bytes_of(order) > 0 {
            within(*bytes, TENANT_CAMPAIGN_BYTES, "bytes in its campaigns' versions")?;
        }
        match self.named(&order.tenant, &order.name) {
            Some(campaign) => campaign.check(order),
            None if order.is_only_a_pause() => Ok(()),
            None => {
                within(numbers.len(), TENANT_CAMPAIGNS, "campaigns")?;
                let all = numbers.values().filter_map(|&number| self.get(number));
                let open = all.filter(|it| order.at_ms < it.open_until_ms && !is_over(it));
                within(open.count(), OPEN_CAMPAIGNS, "campaigns that wait or are under 7 days old")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::limits::CAMPAIGN_OPEN_MS;

    fn order(at_ms: i64) -> Order {
        Order { tenant: "shop".into(), name: "sale".into(), at_ms, ..Order::default() }
    }

    fn with_sale(is_paused: bool) -> Campaigns {
        let mut all = Campaigns::default();
        let audience = Some(Audience::Registered(TagFilter::default()));
        let message = Some(r#"{"title":"Sale"}"#.into());
        all.apply(&Order { audience, message, is_paused: Some(is_paused), ..order(0) });
        all
    }

    #[test]
    fn an_edit_makes_a_version_and_keeps_a_pause_and_a_rate_makes_none() {
        let mut all = with_sale(true);
        for change in [
            Order { message: Some(r#"{"title":"Sale!"}"#.into()), ..order(1) },
            Order { rate: Some(Some(5)), ..order(2) },
        ] {
            assert!(!all.holds(&change));
            all.apply(&change);
            assert!(all.holds(&change));
        }
        let sale = all.named("shop", "sale").unwrap();
        assert_eq!((sale.version(), sale.rate, all.is_paused(sale)), (1, Some(5), true));
        assert!(!all.is_name_paused("other", "sale"));
    }

    #[test]
    fn it_stays_open_for_a_week_from_its_release_and_never_opens_again() {
        let mut all = with_sale(true);
        assert_eq!(all.get(0).unwrap().open_until_ms, i64::MAX);
        all.apply(&Order { is_paused: Some(false), ..order(50) });
        let closes_ms = 50 + CAMPAIGN_OPEN_MS;
        all.apply(&Order { start: Some(Start::At(2 * closes_ms)), ..order(closes_ms) });
        assert_eq!(all.get(0).unwrap().open_until_ms, closes_ms);
        let vip = Audience::Registered(TagFilter { all: vec!["vip".into()], ..Default::default() });
        let narrowed = |at_ms| Order { audience: Some(vip.clone()), ..order(at_ms) };
        let are_taken = [closes_ms - 1, closes_ms].map(|it| all.check(&narrowed(it), |_| false));
        assert_eq!(are_taken, [Ok(()), Err(Campaign::CLOSED.into())]);
    }

    #[test]
    fn what_names_its_messages_cannot_change() {
        let all = with_sale(false);
        for json in [r#"{"lane":"normal"}"#, r#"{"id":"1"}"#, r#"{"campaign":"other"}"#] {
            let edit = Order { message: Some(json.into()), ..order(1) };
            assert!(all.check(&edit, |_| false).is_err(), "{json}");
        }
        assert!(
            all.check(&Order { audience: Some(Audience::List), ..order(1) }, |_| false).is_err()
        );
    }
}
