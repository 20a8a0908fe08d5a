//! Campaigns, and what their senders do to them while they run.

use std::rc::Rc;

use corelane_core::Lane;
use corelane_core::campaign::{self, TagFilter};
use corelane_core::control::Directive;
use corelane_core::dispatch::{CampaignRequest, Reply, Request};
use corelane_core::identity::UserKey;
use serde_json::json;

use super::operator::{ask, direct, recall_campaign, recall_message};
use super::{by_partition, messages, tag_names, users};
use crate::model::{self, Address, Audience, Message, Order, Start, Terms};
use crate::node::{Cluster, Process};
use crate::plan::{
    CHANNELS, Climate, DIGEST, Fault, LABELS, MINUTE_MS, STEADY, TAGS, TENANTS, ZONES,
    campaign_name, user_name,
};
use crate::sight::{Sight, see};
use crate::timeline::{EPOCH_MS, now_ms, pause};
use crate::{dice, faults};

const MOST_CAMPAIGNS: usize = 3;

/// May make a campaign now, and makes a few changes over the next moments.
pub fn start_some(cluster: &Rc<Cluster>) {
    if cluster.plan.population == 0 {
        return;
    }
    let made = cluster.model().campaigns.len();
    if made < MOST_CAMPAIGNS && dice::one_in(2 + 2 * made) {
        create(cluster);
    }
    cluster.see_through(async |cluster| {
        for _ in 0..dice::below(6) {
            pause(0..dice::pick(&[20, 200, 2000])).await;
            if cluster.weather.has_cleared.get() {
                return;
            }
            act(cluster);
            // The hard cases are those in which a change meets a change of owner.
            let fault =
                dice::pick(&[Fault::Crash, Fault::Freeze, Fault::Restart, Fault::Rebalance]);
            if cluster.plan.faults.contains(&fault) && dice::one_in(3) {
                pause(0..dice::pick(&[20, 300])).await;
                if !cluster.weather.has_cleared.get() {
                    faults::strike(cluster, fault);
                }
            }
        }
    });
}

fn act(cluster: &Rc<Cluster>) {
    let Some(last) = cluster.model().campaigns.len().checked_sub(1) else { return };
    let number = if dice::one_in(3) { dice::below(last + 1) } else { last };
    let (message, old) = {
        let campaign = &cluster.model().campaigns[number];
        (campaign.message, campaign.terms())
    };
    let (own, corrected) = ((message.tenant, LABELS + number), Terms { text: old.text + 1, ..old });
    let edit = |terms: Terms| {
        let terms = Terms { text: dice::pick(&[terms.text, corrected.text]), ..terms };
        let is_paused = dice::pick(&[None, None, None, Some(false), Some(true)]);
        put(cluster, number, Some(old), terms, None, is_paused);
    };
    match dice::below(40) {
        0..9 => toggle_pause(cluster, own),
        9 => toggle_pause(cluster, (message.tenant, message.campaign)),
        10..13 => toggle_pause(cluster, (dice::below(TENANTS.len()), dice::below(LABELS))),
        13..20 => edit(corrected),
        20..26 if old.audience == Audience::List => add_to_list(cluster, number),
        20..26 => edit(Terms { audience: draw_tags(), ..old }),
        26..29 => edit(Terms { start: draw_start(), ..old }),
        29..31 => put(cluster, number, Some(old), old, Some(draw_rate()), None),
        31 => recall_campaign(cluster, message.campaign, dice::one_in(4)),
        32 => (0..3).for_each(|_| {
            let user = dice::below(cluster.plan.population);
            let Some(recalled) =
                model::campaigns::note_recall_asked(&mut cluster.model(), number, user)
            else {
                return;
            };
            recall_message(cluster, recalled, user, id_of(number, &message));
        }),
        _ => users::change_some(cluster),
    }
}

/// For a node that has just sent a message that had waited. After a crash the store says that its
/// user has nothing, so an edit could give them a second version. Chance hardly ever tries this.
pub fn maybe_crash_and_edit(sender: &Rc<Process>, number: usize) {
    if !sender.cluster.plan.faults.contains(&Fault::Crash) || !dice::one_in(8) {
        return;
    }
    let victim = sender.clone();
    sender.cluster.see_through(async move |cluster| {
        pause(0..20).await;
        if !cluster.weather.is_recovering.get() && !victim.is_over.get() {
            see(Sight::CrashAfterLateSend);
            faults::crash(&victim);
            let old = cluster.model().campaigns[number].terms();
            put(cluster, number, Some(old), Terms { text: old.text + 1, ..old }, None, None);
        }
    });
}

fn create(cluster: &Rc<Cluster>) {
    let mut drawn = messages::draw(cluster, 1);
    if cluster.plan.climate == Climate::Fair && dice::one_in(2) {
        // Only on this route can its latency be judged.
        (drawn.tenant, drawn.address) = (0, Address::Webhook(STEADY));
    }
    let own_name = LABELS + cluster.model().campaigns.len();
    let lane = dice::pick(&[Lane::Bulk, Lane::Bulk, Lane::Normal, Lane::Normal, Lane::Critical]);
    let message = Message {
        campaign: if dice::one_in(5) { drawn.campaign } else { own_name },
        lane,
        ttl_ms: dice::one_in(8).then(|| dice::roll(1..dice::pick(&[1000, 20_000]))),
        is_digest: lane == Lane::Normal && dice::one_in(3),
        is_keyed: false,
        has_own_id: dice::one_in(4),
        ..drawn
    };
    let audience = if dice::one_in(4) { Audience::List } else { draw_tags() };
    let terms = Terms { text: 0, audience, start: draw_start() };
    let number = model::campaigns::note_campaign(&mut cluster.model(), message);
    put(cluster, number, None, terms, Some(draw_rate()), dice::one_in(5).then_some(true));
    if audience == Audience::List {
        add_to_list(cluster, number);
    }
}

fn draw_tags() -> Audience {
    let tag = || 1 << dice::below(TAGS.len());
    let [all, any, none] = [tag(), tag() | tag(), tag()].map(|it| dice::pick(&[0, 0, it]));
    Audience::Tags { all, any, none }
}

fn draw_start() -> Start {
    let soon_ms = now_ms() + dice::roll(-500..4000);
    let in_zone = |zone: usize| Start::Local(soon_ms + ZONES[zone].1 * MINUTE_MS);
    match dice::below(24) {
        // The users of the first zone then wait for a quarter of an hour.
        0 => in_zone(1),
        1..5 => in_zone(0),
        5..9 => Start::At(soon_ms),
        _ => Start::Now,
    }
}

fn draw_rate() -> Option<u32> {
    dice::pick(&[None, None, Some(8), Some(40)])
}

/// The order has only the terms that differ from the old ones.
fn put(
    cluster: &Cluster,
    number: usize,
    old: Option<Terms>,
    terms @ Terms { text, audience, start }: Terms,
    rate: Option<Option<u32>>,
    is_paused: Option<bool>,
) {
    let message = cluster.model().campaigns[number].message;
    note!("c{number} is to have {terms:?} and the rate {rate:?}: {message:?}");
    model::campaigns::note_terms(&mut cluster.model(), number, terms, rate);
    let stored_audience = match audience {
        Audience::List => campaign::Audience::List,
        Audience::Tags { all, any, none } => {
            let [all, any, none] = [all, any, none].map(tag_names);
            campaign::Audience::Registered(TagFilter { all, any, none })
        }
    };
    let stored_start = match start {
        Start::Now => campaign::Start::Now,
        Start::At(time_ms) => campaign::Start::At(EPOCH_MS + time_ms),
        Start::Local(time_ms) => campaign::Start::Local(EPOCH_MS + time_ms),
    };
    let order = campaign::Order {
        message: old.is_none_or(|it| it.text != text).then(|| json(number, &message, text).into()),
        audience: old.is_none_or(|it| it.audience != audience).then_some(stored_audience),
        start: old.is_none_or(|it| it.start != start).then_some(stored_start),
        rate,
        is_paused,
        ..campaign::Order::default()
    };
    give(cluster, (message.tenant, LABELS + number), order);
}

fn id_of(number: usize, message: &Message) -> String {
    if message.has_own_id { format!("own{number}") } else { campaign_name(LABELS + number) }
}

fn json(number: usize, message: &Message, text: usize) -> String {
    let wording = |language: &str| json!({ "title": format!("{text} {language}") });
    let mut json = wording("plain");
    json["locales"] = json!({ "de": wording("de"), "fr-CA": wording("fr-CA") });
    let channel = if let Address::Webhook(at) = message.address { Some(at) } else { None };
    let members = [
        ("lane", (message.lane != Lane::Bulk).then(|| message.lane.to_string())),
        ("id", message.has_own_id.then(|| id_of(number, message))),
        ("campaign", (message.campaign < LABELS).then(|| campaign_name(message.campaign))),
        ("channel", channel.map(|at| CHANNELS[at].into())),
        ("scene", message.is_digest.then(|| DIGEST.into())),
        ("ttl", message.ttl_ms.map(|ttl_ms| format!("{ttl_ms}ms"))),
    ];
    for (name, value) in members {
        value.into_iter().for_each(|value| json[name] = value.into());
    }
    json.to_string()
}

fn give(cluster: &Cluster, of @ (tenant, name): (usize, usize), order: campaign::Order) {
    let (tenant, name, at_ms) = (TENANTS[tenant].into(), campaign_name(name), EPOCH_MS + now_ms());
    let noted = Order::Campaign { of, is_paused: order.is_paused };
    let order = campaign::Order { tenant, name, at_ms, ..order };
    direct(cluster, noted, Directive::Campaign(order.into()));
}

fn is_paused(cluster: &Cluster, (tenant, name): (usize, usize)) -> bool {
    let orders = cluster.records.borrow().directives.len();
    model::campaigns::is_name_paused(&cluster.model(), tenant, name, orders)
}

fn toggle_pause(cluster: &Cluster, of: (usize, usize)) {
    let is_paused = Some(!is_paused(cluster, of));
    give(cluster, of, campaign::Order { is_paused, ..campaign::Order::default() });
}

pub fn resume_all(cluster: &Cluster) {
    let names = 0..LABELS + MOST_CAMPAIGNS;
    let all = names.flat_map(|name| (0..TENANTS.len()).map(move |tenant| (tenant, name)));
    all.filter(|&of| is_paused(cluster, of)).for_each(|of| toggle_pause(cluster, of));
}

/// Some users come twice, and some are not registered.
fn add_to_list(cluster: &Rc<Cluster>, number: usize) {
    let population = cluster.plan.population;
    let users = (0..=dice::below(population)).map(|_| dice::below(population)).collect();
    for (partition, users) in by_partition(cluster, users) {
        note!("the list of c{number} is to have {users:?}");
        users.iter().for_each(|&user| {
            model::campaigns::note_listed(&mut cluster.model(), number, user, false)
        });
        let recipients = users.iter().map(|&user| (user_name(user), None)).collect();
        let request =
            Request::Campaign(CampaignRequest::Add { campaign: number as u32, recipients });
        cluster.see_through(async move |cluster| {
            let reply = ask(cluster, UserKey::of_partition(partition), request).await;
            note!("the list of c{number} in partition {partition} says {reply:?}");
            let mut model = cluster.model();
            if let Reply::Added(_) = reply {
                return users.iter().for_each(|&user| {
                    model::campaigns::note_listed(&mut model, number, user, true)
                });
            }
            see(Sight::ListClosed);
            ensure!(model.is_recalled(number), Audience, "c{number} takes nobody: {reply:?}");
        });
    }
}

/// Has the model judge what each partition says of each campaign. Then recalls those that are open,
/// which would else be so for a week.
pub async fn read_back_and_close(cluster: &Cluster) {
    let made = cluster.model().campaigns.len();
    for number in 0..made {
        for partition in 0..cluster.plan.partitions {
            let request = Request::Campaign(CampaignRequest::Progress { campaign: number as u32 });
            match ask(cluster, UserKey::of_partition(partition), request).await {
                Reply::Progress(told) => {
                    model::recipients::check_progress(&cluster.model(), number, partition, told)
                }
                other => unreachable!("a question about progress got {other:?}"),
            }
        }
        if !cluster.model().is_recalled(number) {
            let label = cluster.model().campaigns[number].message.campaign;
            recall_campaign(cluster, label, false);
        }
    }
}
