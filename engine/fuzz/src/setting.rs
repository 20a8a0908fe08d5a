//! The time, the policy and the campaigns under which every target runs.

use std::sync::{Arc, LazyLock};

use corelane_core::Now;
use corelane_core::campaign::{Audience, Order, TagFilter};
use corelane_core::control::{Controls, Directive};
use corelane_core::fatigue::{Cap, Caps};
use corelane_core::policy::{ChannelPolicy, Policy};
use corelane_core::push::Provider;

pub const NOW: Now = Now { wall_ms: 1_800_000_000_000, steady_us: 0 };

pub static POLICY: LazyLock<Arc<Policy>> = LazyLock::new(|| {
    let channel = |name, provider| ChannelPolicy { provider, ..ChannelPolicy::new(name, 1, 8) };
    let channels = vec![
        channel("hook", None),
        channel("ios", Some(Provider::Apns)),
        channel("android", Some(Provider::Fcm)),
    ];
    let caps = Caps(vec![Cap::new("three", 3, 60_000)]);
    Arc::new(Policy { caps, dedup_budget_bytes: 1 << 20, ..Policy::new(1, channels) })
});

/// One for a tag and one for a list, each in its second version, for stored walks to belong to.
pub fn campaigns() -> Controls {
    let mut controls = Controls::default();
    let vips = Audience::Registered(TagFilter { all: vec!["vip".into()], ..TagFilter::default() });
    for (name, audience) in [("sale", vips), ("list", Audience::List)] {
        for message in [r#"{"title":"Sael"}"#, r#"{"title":"Sale","ttl":"1h"}"#] {
            let (tenant, name, at_ms) = ("default".into(), name.into(), NOW.wall_ms);
            let (audience, message) = (Some(audience.clone()), Some(message.into()));
            let order = Order { tenant, name, audience, message, at_ms, ..Order::default() };
            controls.apply(Directive::Campaign(order.into()));
        }
    }
    controls
}
