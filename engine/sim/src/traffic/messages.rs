//! Bursts of messages.

use std::fmt::Write;
use std::rc::Rc;

use corelane_core::Lane;
use corelane_core::dispatch::Provenance;
use corelane_core::identity::partition_of;

use super::USERS;
use crate::dice;
use crate::model::{Address, Message};
use crate::node::Cluster;
use crate::plan::{CHANNELS, DIGEST, LABELS, TENANTS, user_name};
use crate::services::LogRecord;
use crate::sight::{Sight, see};
use crate::timeline::{EPOCH_MS, now_ms, pause};

/// A burst is mostly of one route, so that it fills that route's bounds.
pub fn send_burst(cluster: &Rc<Cluster>) {
    if cluster.weather.log_outage.is_on() {
        return;
    }
    let (usual, users) = (draw(cluster, USERS), dice::pick(&[1, 3, USERS]));
    let count = if dice::one_in(20) { 100 + dice::below(60) } else { 1 + dice::below(24) };
    let is_scheduled = dice::one_in(5);
    for _ in 0..count {
        let mut message = draw(cluster, users);
        if !dice::one_in(6) {
            let Message { lane, tenant, address, campaign, .. } = usual;
            message = Message { lane, tenant, address, campaign, ..message };
        }
        vary(&mut message, is_scheduled, count);
        send(cluster, message);
    }
}

pub(super) fn draw(cluster: &Cluster, users: usize) -> Message {
    let user = dice::below(users);
    Message {
        user,
        partition: partition_of(&user_name(user), cluster.plan.partitions),
        tenant: dice::below(TENANTS.len()),
        campaign: dice::below(LABELS),
        lane: dice::pick(&Lane::ALL),
        address: dice::pick(&[Address::Webhook(0), Address::Webhook(1), Address::Devices]),
        accepted_ms: now_ms(),
        delay_ms: None,
        ttl_ms: None,
        is_digest: false,
        is_keyed: true,
        has_own_id: true,
        made_by: None,
    }
}

fn vary(message: &mut Message, is_scheduled: bool, burst: usize) {
    if is_scheduled || dice::one_in(30) {
        let is_far = dice::one_in(25);
        message.delay_ms = Some(dice::roll(if is_far { 15_000..18_000 } else { 1..3000 }));
    }
    message.ttl_ms = dice::one_in(10).then(|| dice::roll(1..dice::pick(&[50, 1000, 8000])));
    // Each that is deferred makes the run longer by a part of the window.
    message.is_digest = message.lane == Lane::Normal && dice::below(burst) < 3;
    match dice::below(100) {
        0 => message.address = Address::Nowhere,
        1..5 => message.is_keyed = false,
        _ => {}
    }
}

fn send(cluster: &Rc<Cluster>, message: Message) {
    see(Sight::Accepted);
    let number = cluster.model().note_accepted(message);
    let record = LogRecord {
        message: number,
        time_ms: EPOCH_MS + message.accepted_ms,
        provenance: Provenance::Producer,
        payload: json(number, &message).into(),
    };
    if !message.is_keyed {
        let partition = dice::below(cluster.plan.partitions as usize) as u32;
        return cluster.append(partition, message.lane, record);
    }
    cluster.append(message.partition, message.lane, record.clone());
    if message.address != Address::Nowhere && dice::one_in(12) {
        cluster.see_through(async move |cluster| {
            pause(0..dice::pick(&[2, 300, 8000])).await;
            let record = LogRecord { time_ms: EPOCH_MS + now_ms(), ..record };
            cluster.append(message.partition, message.lane, record);
        });
    }
}

fn json(number: usize, message: &Message) -> String {
    let mut json = format!(r#"{{"id":"{number}""#);
    let mut add =
        |name: &str, value: std::fmt::Arguments| _ = write!(json, r#","{name}":"{value}""#);
    add("user", format_args!("{}", user_name(message.user)));
    add("tenant", format_args!("{}", TENANTS[message.tenant]));
    add("campaign", format_args!("{}", message.campaign));
    match message.address {
        Address::Webhook(channel) => add("channel", format_args!("{}", CHANNELS[channel])),
        Address::Nowhere => add("channel", format_args!("nowhere")),
        Address::Devices => add("title", format_args!("Hello")),
    }
    if message.is_digest {
        add("scene", format_args!("{DIGEST}"));
    }
    message.delay_ms.inspect(|delay_ms| add("delay", format_args!("{delay_ms}ms")));
    message.ttl_ms.inspect(|ttl_ms| add("ttl", format_args!("{ttl_ms}ms")));
    json + "}"
}
