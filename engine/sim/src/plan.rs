//! What a seed fixes before the start: the deployment, its bounds, and which faults it may meet.
//!
//! Each run has only some of the faults, so that one kind cannot always mask another.

use corelane_core::fatigue::{Cap, Caps, NameHash, Zone};
use corelane_core::limits::{Bounds, DAY_MS};
use corelane_core::policy::{ChannelPolicy, ChannelRate, Policy, TenantPolicy};
use corelane_core::push::Provider;
use corelane_core::{Lane, PerLane};
use strum::VariantArray;

use crate::dice;

/// Two webhooks, and two providers that send to devices.
pub const CHANNELS: [&str; 4] = ["steady", "flaky", "ios", "android"];
/// It has no outages.
pub const STEADY: usize = 0;
pub const IOS: usize = 2;
pub const ANDROID: usize = 3;
pub const TENANTS: [&str; 2] = ["shop", "news"];
/// The tenant that is throttled and paused.
pub const NEWS: usize = 1;
/// The scene that the deferring cap covers, in `normal`.
pub const DIGEST: &str = "digest";
/// A token that starts so is no longer registered.
pub const DEAD_TOKEN: &str = "dead";

pub const TAGS: [&str; 3] = ["vip", "new", "staff"];
/// Users' locales, each with the language that it must get of a campaign's three.
pub const LOCALES: [(&str, &str); 5] =
    [("", "plain"), ("de", "de"), ("de-AT", "de"), ("fr-CA", "fr-CA"), ("fr", "plain")];
pub const MINUTE_MS: i64 = 60_000;
/// With their minutes ahead of UTC. No zones are closer, and the first is the deployment's.
pub const ZONES: [(&str, i64); 3] =
    [("Asia/Kolkata", 330), ("Asia/Kathmandu", 345), ("Asia/Dhaka", 360)];
/// In the first zone, quiet hours end 10 or 70 s into the run. In the others they are over by its start.
pub const QUIET_FROM_MINUTE: i64 = 13 * 60;
pub const QUIET_UNTIL_MINUTES: [i64; 3] = [13 * 60 + 30, 13 * 60 + 30, 13 * 60 + 31];
pub const LAST_QUIET_MS: i64 = 70_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Climate {
    /// Only providers fail, so latency can be judged.
    #[default]
    Fair,
    /// Partitions also move, in good order.
    Planned,
    Stormy,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, VariantArray)]
pub enum Fault {
    Crash,
    Freeze,
    CutFromStore,
    CutFromLog,
    StoreOutage,
    LogOutage,
    Restart,
    Rebalance,
    ProviderOutage,
    /// Receivers answer nothing but `critical`.
    Congestion,
}

impl Fault {
    fn occurs_in(self, climate: Climate) -> bool {
        match self {
            Fault::ProviderOutage | Fault::Congestion => true,
            Fault::Restart | Fault::Rebalance => climate != Climate::Fair,
            _ => climate == Climate::Stormy,
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Allowance {
    pub limit: usize,
    pub window_ms: i64,
}

#[derive(Clone, Debug, Default)]
pub struct Plan {
    pub climate: Climate,
    pub faults: Vec<Fault>,
    /// One in so many calls between processes goes wrong.
    pub mishap_odds: Option<usize>,
    /// A claim may be written seconds after its recovery, so that much can happen in between.
    pub has_slow_claims: bool,
    /// Some nodes hear of an order seconds after the others, and may take over partitions meanwhile.
    pub has_slow_orders: bool,
    /// The users whom campaigns can reach. With none, there are no campaigns.
    pub population: usize,
    pub nodes: usize,
    pub partitions: u32,
    pub slots: usize,
    pub is_adaptive: bool,
    pub batch: usize,
    pub news_rate: Option<u32>,
    pub android_rate: Option<u32>,
    /// The first drops `bulk`, and the second defers digests.
    pub caps: [Allowance; 2],
    pub bounds: Bounds,
    pub ledger_bounds: corelane_ledger::limits::Bounds,
}

impl Plan {
    pub fn draw() -> Plan {
        let climate = match dice::below(8) {
            0 => Climate::Fair,
            1 => Climate::Planned,
            _ => Climate::Stormy,
        };
        let is_drawn = |fault: &Fault| fault.occurs_in(climate) && !dice::one_in(3);
        let allowance = |windows_ms: &[i64]| Allowance {
            limit: 1 + dice::below(4),
            window_ms: dice::pick(windows_ms),
        };
        let mishap_odds = dice::pick(&[None, Some(200), Some(50), Some(20)]);
        Plan {
            climate,
            faults: Fault::VARIANTS.iter().copied().filter(is_drawn).collect(),
            mishap_odds: mishap_odds.filter(|_| climate == Climate::Stormy),
            has_slow_claims: climate != Climate::Fair && dice::one_in(3),
            has_slow_orders: climate == Climate::Stormy && dice::one_in(3),
            // The largest has more than one stripe of rows in a partition.
            population: dice::pick(&[0, 0, 0, 32, 32, 60, 60, 220]),
            nodes: 2 + dice::below(2),
            partitions: 2 + dice::below(2) as u32,
            slots: 2 + dice::below(3),
            is_adaptive: dice::one_in(2),
            batch: 1 + dice::below(3),
            news_rate: dice::pick(&[None, Some(40)]),
            android_rate: dice::pick(&[None, None, Some(30)]),
            caps: [allowance(&[300, 2000, DAY_MS]), allowance(&[300, 1000])],
            // Small enough that a few hundred messages and requests reach every one.
            bounds: Bounds {
                window: dice::pick(&[8, 16]),
                wheel: dice::pick(&[8, 24]),
                followers: 1 + dice::below(4),
                segment_messages: 2 + dice::below(6),
                uncommitted_sends: dice::pick(&[4, 8, 32]),
                uncommitted_endings: dice::pick(&[16, 64]),
                journal_bytes: dice::pick(&[1000, 8000]),
                snapshot_step_bytes: dice::pick(&[1000, 4000]),
                ..Bounds::default()
            },
            ledger_bounds: corelane_ledger::limits::Bounds {
                entry_bytes: 600,
                entry_replies: dice::pick(&[3, 12]),
                waiting: dice::pick(&[4, 16]),
                credits: dice::pick(&[3, 10]),
                checkpoint_bytes: dice::pick(&[300, 1500]),
                checkpoint_step_bytes: 1000,
                cache_bytes: dice::pick(&[100, 1000]),
                ..Default::default()
            },
        }
    }

    pub fn policy(&self) -> Policy {
        let channel = |at: usize, batch, provider| ChannelPolicy {
            provider,
            is_adaptive: self.is_adaptive,
            ..ChannelPolicy::new(CHANNELS[at], batch, self.slots)
        };
        let rate = self.android_rate.map(|shared| ChannelRate { shared, reserved: shared / 5 });
        let channels = vec![
            channel(0, self.batch, None),
            channel(1, self.batch, None),
            channel(2, 1, Some(Provider::Apns)),
            ChannelPolicy { rate, ..channel(3, 1, Some(Provider::Fcm)) },
        ];
        let tenant = |at: usize, rate| TenantPolicy {
            name: TENANTS[at].into(),
            lanes: PerLane([true; 3]),
            rate,
        };
        let [bulk, digests] = self.caps.map(|it| Cap::new("cap", it.limit, it.window_ms));
        let (lanes, scene) = (PerLane::of(&[Lane::Normal]), Some(NameHash::of(DIGEST)));
        Policy {
            default_channel: IOS,
            zone: Zone::try_from(ZONES[0].0.to_owned()).expect("it is a zone"),
            tenants: vec![tenant(0, None), tenant(NEWS, self.news_rate)],
            caps: Caps(vec![bulk, Cap { lanes, scene, defers: true, ..digests }]),
            ..Policy::new(self.partitions, channels)
        }
    }
}

/// The `campaign`s of the messages that come one by one. The numbers after them are real campaigns'.
pub const LABELS: usize = 6;

pub fn user_name(user: usize) -> String {
    format!("u{user}")
}

pub fn campaign_name(name: usize) -> String {
    name.checked_sub(LABELS).map_or_else(|| name.to_string(), |number| format!("c{number}"))
}
