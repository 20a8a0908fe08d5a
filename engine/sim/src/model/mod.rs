//! What must hold, judged from outside the nodes: by what callers asked and were told, what
//! receivers got, and what the store took. It reads the stored formats, and shares no logic.

mod attempts;
pub mod campaigns;
mod endings;
mod funnel;
mod handovers;
mod history;
mod money;
pub mod recipients;
mod recovery;
mod rest;
mod users;

use std::collections::{BTreeMap, BTreeSet};

use corelane_core::dispatch::{Answer, Claim};
use corelane_core::identity::{DeliveryId, Digest};
use corelane_core::journal::SegmentId;
use corelane_core::{Lane, Outcome};
use corelane_storage::Entry;

pub use self::attempts::{Response, Sender};
pub use self::campaigns::{Audience, Campaign, Start, Terms};
pub use self::funnel::Funnel;
use self::handovers::Handovers;
use self::history::Histories;
pub use self::history::Series;
use self::money::Money;
use self::recipients::Wording;
pub use self::recovery::{RECOVERY_MS, check_recovered};
pub use self::rest::{check_at_rest, check_memory, unfinished};
pub use self::users::Profile;
use self::users::Users;
use crate::dice;
use crate::plan::{Climate, LABELS, Plan};
use crate::sight::{Sight, see};
use crate::timeline::now_ms;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Address {
    Webhook(usize),
    Devices,
    /// A channel that the config lacks.
    Nowhere,
}

/// What a producer asked for, with its number as its id, or what a campaign may make for one user.
#[derive(Clone, Copy, Debug)]
pub struct Message {
    pub user: usize,
    /// The user's.
    pub partition: u32,
    pub tenant: usize,
    pub campaign: usize,
    pub lane: Lane,
    pub address: Address,
    pub accepted_ms: i64,
    pub delay_ms: Option<i64>,
    pub ttl_ms: Option<i64>,
    pub is_digest: bool,
    /// If not, it is written to any partition.
    pub is_keyed: bool,
    pub has_own_id: bool,
    /// The campaign's number. `accepted_ms` is then when the campaign was made.
    pub made_by: Option<usize>,
}

/// A tenant, a lane and where its messages go.
type Route = (usize, Lane, Address);

#[derive(Default)]
struct RouteLoad {
    /// These two count the messages that come one by one.
    accepted: usize,
    ended: usize,
    campaigns: usize,
}

impl Message {
    fn route(&self) -> Route {
        (self.tenant, self.lane, self.address)
    }

    /// Those by which it can be paused, each with its tenant.
    fn names(&self) -> impl Iterator<Item = (usize, usize)> {
        let names = self.made_by.map(|number| LABELS + number).into_iter().chain([self.campaign]);
        names.map(|name| (self.tenant, name))
    }

    fn due_ms(&self) -> i64 {
        self.accepted_ms + self.delay_ms.unwrap_or(0)
    }

    fn expires_ms(&self) -> i64 {
        self.ttl_ms.map_or(i64::MAX, |ttl_ms| self.due_ms() + ttl_ms)
    }

    /// Which of the plan's covers it.
    fn cap(&self) -> Option<usize> {
        (self.lane == Lane::Bulk).then_some(0).or(self.is_digest.then_some(1))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Order {
    Pause(bool),
    Recall {
        campaign: usize,
        retracts: bool,
    },
    /// Of a tenant's campaign, or of its messages with that `campaign`.
    Campaign {
        of: (usize, usize),
        is_paused: Option<bool>,
    },
}

/// One message in one attempt.
#[derive(Clone, Copy, Debug)]
struct Send {
    attempt: usize,
    claim: u64,
    is_by_deposed: bool,
    device: Option<usize>,
    id: DeliveryId,
    at_ms: i64,
    answered_ms: i64,
    answer: Answer,
    has_arrived: bool,
    /// Present for a campaign's.
    wording: Option<Wording>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Reservation {
    None,
    Open,
    Settled { sent_ms: i64 },
}

/// All that is known of one message.
#[derive(Debug)]
struct MessageTrace {
    message: Message,
    /// In its user's partition, repeats included.
    records: usize,
    sends: Vec<Send>,
    /// These five are as the journal has them.
    reservation: Reservation,
    outcome: Option<Outcome>,
    endings: usize,
    is_deferred: bool,
    /// The claim. On a dead channel an attempt fails without a request.
    first_failed_by: Option<u64>,
    is_recall_asked: bool,
    is_recall_confirmed: bool,
    is_retracted: bool,
}

impl MessageTrace {
    fn new(message: Message, records: usize) -> MessageTrace {
        MessageTrace {
            message,
            records,
            sends: Vec::new(),
            reservation: Reservation::None,
            outcome: None,
            endings: 0,
            is_deferred: false,
            first_failed_by: None,
            is_recall_asked: false,
            is_recall_confirmed: false,
            is_retracted: false,
        }
    }

    /// Whether a device, or else the webhook, has it or has refused it.
    fn is_settled(&self, device: Option<usize>) -> bool {
        let mut sends = self.sends.iter().filter(|send| send.device == device);
        sends.any(|send| matches!(send.answer, Answer::Delivered | Answer::Refused { .. }))
    }
}

struct Device {
    user: usize,
    channel: usize,
    token: String,
    confirmed_ms: Option<i64>,
}

#[derive(Default)]
pub struct Model {
    plan: Plan,
    histories: Histories,
    pub handovers: Handovers,
    pub money: Money,
    pub users: Users,
    /// The user in each partition's each row.
    rows: BTreeMap<(u32, u32), usize>,
    pub campaigns: Vec<Campaign>,
    traces: Vec<MessageTrace>,
    devices: Vec<Device>,
    /// As the control log has them.
    orders: Vec<Order>,
    order_times_ms: Vec<i64>,
    attempts: usize,
    /// For each user and route, the last message in order that has had its first attempt.
    last_started: BTreeMap<(usize, Route), usize>,
    routes: BTreeMap<Route, RouteLoad>,
    segments: BTreeSet<(u32, SegmentId)>,
    /// The message of each record, by its partition, lane and offset.
    logged: BTreeMap<(u32, Lane, u64), usize>,
}

impl Model {
    pub fn new(plan: Plan) -> Model {
        Model { users: Users::new(plan.population), plan, ..Model::default() }
    }

    /// Returns its number.
    pub fn note_accepted(&mut self, message: Message) -> usize {
        self.routes.entry(message.route()).or_default().accepted += 1;
        self.traces.push(MessageTrace::new(message, 0));
        self.traces.len() - 1
    }

    pub fn note_logged(&mut self, number: usize, place: (u32, Lane, u64)) {
        self.logged.insert(place, number);
        let trace = &mut self.traces[number];
        trace.records += usize::from(trace.message.partition == place.0);
    }

    /// Takes an entry that has found its place free.
    pub fn note_stored(&mut self, series: Series, entry: &Entry) {
        if !self.histories.note_stored(series, entry) {
            return;
        }
        self.handovers.check_commit(self.plan.climate, entry.partition);
        let claim = Claim { partition: entry.partition, sequence: entry.author.parts().1 };
        match series {
            Series::Journal => self.read_entry(claim, &entry.bytes),
            Series::Book => self.money.read_entry(&entry.bytes),
        }
    }

    /// An owner is told whether its commit at a sequence holds.
    pub fn check_commit(&self, series: Series, place: (Claim, u64), has_held: bool) {
        if has_held {
            return self.histories.check_author(series, place);
        }
        let is_stormy = self.plan.climate == Climate::Stormy;
        ensure!(is_stormy, Handover, "{:?} is fenced, though nothing has failed", place.0);
        see(if series == Series::Book { Sight::BookFenced } else { Sight::CommitFenced });
    }

    pub fn note_order(&mut self, order: Order) {
        self.orders.push(order);
        self.order_times_ms.push(now_ms());
        campaigns::note_starts(self);
    }

    /// Returns one of the last messages that came one by one, and its user.
    pub fn choose_to_recall(&mut self) -> Option<(usize, usize)> {
        let last = self.traces.iter().enumerate().rev();
        let (number, _) = last.filter(|it| it.1.message.made_by.is_none()).nth(dice::below(20))?;
        self.traces[number].is_recall_asked = true;
        Some((number, self.traces[number].message.user))
    }

    pub fn note_recalled(&mut self, number: usize) {
        self.traces[number].is_recall_confirmed = true;
    }

    /// Returns its number.
    pub fn note_device(&mut self, user: usize, channel: usize, token: String) -> usize {
        self.devices.push(Device { user, channel, token, confirmed_ms: None });
        self.devices.len() - 1
    }

    pub fn note_registered(&mut self, device: usize) {
        self.devices[device].confirmed_ms = Some(now_ms());
    }

    pub fn is_recalled(&self, campaign: usize) -> bool {
        self.is_campaign_recalled(&self.campaigns[campaign].message, self.orders.len())
    }

    pub fn has_open_campaign(&self) -> bool {
        (0..self.campaigns.len()).any(|campaign| !self.is_recalled(campaign))
    }

    /// By then no campaign waits for its time.
    pub fn last_due_ms(&self) -> i64 {
        self.campaigns.iter().map(Campaign::last_due_ms).max().unwrap_or(0)
    }

    /// A campaign's messages share their id, and differ in their user.
    fn number_of(&self, id: &str, user: &str) -> Option<usize> {
        let Some(campaign) = id.strip_prefix('c').or(id.strip_prefix("own")) else {
            return id.parse().ok();
        };
        let campaign = self.campaigns.get(campaign.parse::<usize>().ok()?)?;
        Some(campaign.first + self.users.number_of(Digest::of_user(user)))
    }

    pub fn was_committed(&self, segment: (u32, SegmentId)) -> bool {
        self.segments.contains(&segment)
    }

    /// As far as a node knows that has taken so many of the orders.
    fn is_campaign_recalled(&self, message: &Message, orders: usize) -> bool {
        let names_it = |order: &Order| matches!(order, Order::Recall { campaign, .. } if *campaign == message.campaign);
        self.orders[..orders].iter().any(names_it)
    }

    fn may_be_recalled(&self, trace: &MessageTrace) -> bool {
        trace.is_recall_asked || self.is_campaign_recalled(&trace.message, self.orders.len())
    }
}
