//! Pauses, recalls and devices.

use std::rc::Rc;

use corelane_core::control::{CampaignRecall, Directive};
use corelane_core::device::{Device, DeviceChange};
use corelane_core::dispatch::{Reply, Request};
use corelane_core::fatigue::SettingsPatch;
use corelane_core::identity::UserKey;
use corelane_core::state::MessageRecall;
use futures_channel::oneshot;

use crate::dice;
use crate::model::Order;
use crate::node::Cluster;
use crate::plan::{CHANNELS, DEAD_TOKEN, IOS, LABELS, NEWS, TENANTS, campaign_name, user_name};
use crate::timeline::{EPOCH_MS, now_ms, pause, receive};

const TIMEOUT_MS: i64 = 5000;

pub fn act(cluster: &Rc<Cluster>) {
    match dice::below(10) {
        0..3 => set_paused(cluster, true),
        3..5 => set_paused(cluster, false),
        // The search for what to retract costs as much as the rest of a run.
        5 => recall_campaign(cluster, dice::below(LABELS), dice::one_in(8)),
        6..9 => (0..3).for_each(|_| recall_one_of_the_last(cluster)),
        _ => register_device(cluster),
    }
}

pub fn set_paused(cluster: &Cluster, is_paused: bool) {
    let tenant = TENANTS[NEWS].into();
    let directive = Directive::Limit { tenant, is_paused: Some(is_paused), rate: None };
    direct(cluster, Order::Pause(is_paused), directive);
}

pub(super) fn recall_campaign(cluster: &Cluster, campaign: usize, retracts: bool) {
    let at_ms = EPOCH_MS + now_ms();
    let recall =
        CampaignRecall { tenant: None, campaign: campaign_name(campaign), retracts, at_ms };
    direct(cluster, Order::Recall { campaign, retracts }, Directive::Recall(recall));
}

pub(super) fn direct(cluster: &Cluster, order: Order, directive: Directive) {
    note!("the operator orders {order:?}");
    cluster.model().note_order(order);
    cluster.records.borrow_mut().directives.push(directive);
    cluster.living().iter().for_each(|process| process.look_for_directives());
}

fn recall_one_of_the_last(cluster: &Rc<Cluster>) {
    let Some((number, user)) = cluster.model().choose_to_recall() else { return };
    recall_message(cluster, number, user, number.to_string());
}

pub(super) fn recall_message(cluster: &Rc<Cluster>, number: usize, user: usize, id: String) {
    let at_ms = EPOCH_MS + now_ms();
    let recall = MessageRecall { tenant: None, id, retracts: false, at_ms };
    cluster.see_through(async move |cluster| {
        ask(cluster, key_of(cluster, user), Request::Recall(recall)).await;
        note!("the recall of message {number} is confirmed");
        cluster.model().note_recalled(number);
    });
}

pub fn register_device(cluster: &Rc<Cluster>) {
    let user = dice::below(dice::pick(&[1, 3, 12]));
    let (number, change) = new_device(cluster, user);
    let patch = SettingsPatch { devices: Some(change), ..Default::default() };
    cluster.see_through(async move |cluster| {
        ask(cluster, key_of(cluster, user), Request::ChangeSettings(patch)).await;
        note!("device {number} of u{user} is registered");
        cluster.model().note_registered(number);
    });
}

/// Returns the model's number for it, and the change that adds it.
pub(super) fn new_device(cluster: &Cluster, user: usize) -> (usize, DeviceChange) {
    let channel = IOS + dice::below(2);
    let state = if dice::one_in(5) { DEAD_TOKEN } else { "live" };
    let token = format!("{state}-{user}-{:x}", dice::token() as u32);
    let (name, registered_ms) = (CHANNELS[channel].into(), EPOCH_MS + now_ms());
    let device = Device { channel: name, token: token.clone(), registered_ms };
    (cluster.model().note_device(user, channel, token), DeviceChange::Add(device))
}

fn key_of(cluster: &Cluster, user: usize) -> UserKey {
    UserKey::new(&user_name(user), cluster.plan.partitions)
}

/// Tries any node that thinks it has the user's partition, until one answers as its owner.
pub(super) async fn ask(cluster: &Cluster, user: UserKey, request: Request) -> Reply {
    loop {
        if let Some(process) = cluster.any_process(|it| it.holds(user.partition)) {
            let (request, (asker, reply)) = (request.clone(), oneshot::channel());
            process.post(|inbox| inbox.asks.push_back((asker, user, request)));
            match receive(reply, TIMEOUT_MS).await {
                None | Some(Reply::NotOwner | Reply::Busy | Reply::TooManyRecalls) => {}
                Some(reply) => return reply,
            }
        }
        pause(100..1000).await;
    }
}
