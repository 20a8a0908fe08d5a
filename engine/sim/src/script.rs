//! The course of a run: traffic and faults, then calm, then the last checks.

use std::rc::Rc;

use crate::dice;
use crate::model::{check_at_rest, unfinished};
use crate::node::Cluster;
use crate::promise::{Promise, fail};
use crate::timeline::{now_ms, pause, sleep};
use crate::traffic::{self, campaigns, messages, money, operator, users};
use crate::{faults, outage};

const ROUNDS: usize = 10;
/// Longer than the longest backoff.
const TIMEOUT_MS: i64 = 600_000;

pub async fn play(cluster: Rc<Cluster>) {
    cluster.after_late_send.set(Some(campaigns::maybe_crash_and_edit));
    (0..cluster.plan.nodes).for_each(|_| cluster.start_node());
    (0..8).for_each(|_| operator::register_device(&cluster));
    money::fund_accounts(&cluster);
    users::import_most(&cluster);
    pause(1500..2000).await;
    for _ in 0..ROUNDS {
        messages::send_burst(&cluster);
        money::start_some(&cluster);
        campaigns::start_some(&cluster);
        // Most faults strike while the burst is under way.
        pause(0..dice::pick(&[10, 60, 300])).await;
        if dice::one_in(2) {
            operator::act(&cluster);
        }
        if !cluster.plan.faults.is_empty() && !dice::one_in(3) {
            faults::strike(&cluster, dice::pick(&cluster.plan.faults));
        }
        pause(0..dice::pick(&[100, 1000, 5000])).await;
    }

    if dice::one_in(4) {
        outage::play(&cluster).await;
    } else {
        traffic::clear_weather(&cluster);
    }
    let last_due_ms = cluster.model().last_due_ms();
    sleep(last_due_ms - now_ms()).await;
    come_to_rest(&cluster).await;
    check_store(&cluster);
    campaigns::read_back_and_close(&cluster).await;
    money::read_back(&cluster);
    come_to_rest(&cluster).await;
    check_store(&cluster);
    cluster.model().money.check_at_rest();
    cluster.is_over.set(true);
}

fn check_store(cluster: &Cluster) {
    let records = cluster.records.borrow();
    check_at_rest(&cluster.model(), records.segments.len(), &records.funnel());
}

async fn come_to_rest(cluster: &Cluster) {
    let end_ms = now_ms() + TIMEOUT_MS;
    let unrest = || {
        let processes = cluster.living();
        let is_served = |partition| processes.iter().any(|it| it.serves_book(partition));
        match processes.iter().find(|process| !process.is_at_rest()) {
            _ if cluster.loose_ends.get() > 0 => Some("a caller still waits".into()),
            _ if !(0..cluster.plan.partitions).all(is_served) => Some("a book has no owner".into()),
            Some(process) => Some(format!("{process} is still busy")),
            None => unfinished(&cluster.model()),
        }
    };
    while let Some(unrest) = unrest() {
        if now_ms() >= end_ms {
            match unfinished(&cluster.model()) {
                Some(lost) => fail(Promise::NothingLost, lost),
                None => fail(Promise::Rest, unrest),
            }
        }
        sleep(300).await;
    }
}
