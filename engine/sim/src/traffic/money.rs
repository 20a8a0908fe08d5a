//! Callers who move money. Each repeats its request until it has an answer to keep.

use std::rc::Rc;

use corelane_ledger::envelope::Terms;
use corelane_ledger::posting::Direction;
use corelane_ledger::request::{Operation, Reply, Request};
use corelane_ledger::{EnvelopeId, Split};

use crate::dice;
use crate::node::Cluster;
use crate::plan::{TENANTS, user_name};
use crate::sight::{Sight, see};
use crate::timeline::pause;

const ACCOUNTS: usize = 8;

pub fn fund_accounts(cluster: &Rc<Cluster>) {
    for user in 0..ACCOUNTS / 2 {
        let operation = Operation { amount: 600, ..operation(user) };
        start(cluster, Request::Transfer { direction: Direction::Deposit, operation });
    }
}

pub fn start_some(cluster: &Rc<Cluster>) {
    for _ in 0..dice::below(3) {
        let operation = operation(dice::below(ACCOUNTS));
        let request = match dice::below(5) {
            0 => Request::Transfer { direction: Direction::Deposit, operation },
            1 => Request::Transfer { direction: Direction::Withdrawal, operation },
            _ => {
                let terms = Terms {
                    shares: 1 + dice::below(6) as u32,
                    split: dice::pick(&[Split::Equal, Split::Lucky]),
                    lifetime_ms: dice::roll(1..dice::pick(&[300, 10_000])),
                    ..Terms::default()
                };
                Request::Send { operation, terms, may_be_new: true }
            }
        };
        start(cluster, request);
    }
}

/// Asks for every envelope and balance, for the model to compare with what callers were told.
pub fn read_back(cluster: &Rc<Cluster>) {
    let read = |envelope| Request::Read { envelope, tenant: None, offset: 0, limit: 8 };
    let balance = |user| Request::Balance { tenant: TENANTS[0].into(), user: user_name(user) };
    let envelopes = cluster.model().money.envelope_ids();
    envelopes.into_iter().map(read).for_each(|request| start(cluster, request));
    (0..ACCOUNTS).map(balance).for_each(|request| start(cluster, request));
}

fn operation(user: usize) -> Operation {
    let (id, amount) = (format!("{:x}", dice::token()), dice::roll(8..400) as u64);
    Operation { tenant: TENANTS[0].into(), user: user_name(user), id, amount }
}

fn start(cluster: &Rc<Cluster>, request: Request) {
    cluster.see_through(async |cluster| call(cluster, request).await);
}

fn open(cluster: &Rc<Cluster>, envelope: EnvelopeId) {
    let request = Request::Open { envelope, tenant: None, user: user_name(dice::below(ACCOUNTS)) };
    cluster.see_through(async |cluster| {
        pause(0..dice::pick(&[5, 200, 8000])).await;
        call(cluster, request).await;
    });
}

async fn call(cluster: &Rc<Cluster>, request: Request) {
    let reply = ask(cluster, &request).await;
    cluster.model().money.note_answer(&request, &reply);
    if let Reply::Sent { envelope, .. } = reply {
        (0..dice::below(9)).for_each(|_| open(cluster, envelope));
    }
    let has_moved_money =
        matches!(reply, Reply::Transferred { .. } | Reply::Sent { .. } | Reply::Opened { .. });
    if has_moved_money && dice::one_in(4) {
        pause(0..8000).await;
        see(Sight::RequestRepeated);
        let again = ask(cluster, &request).await;
        ensure!(again == reply, Money, "{request:?} got {reply:?}, and then {again:?}");
    }
}

async fn ask(cluster: &Cluster, request: &Request) -> Reply {
    loop {
        if let Some(process) = cluster.any_process(|_| true) {
            match process.ask_ledger(request.clone()).await {
                Reply::Busy => see(Sight::LedgerBusy),
                Reply::NotOwner | Reply::Lost => {}
                reply => return reply,
            }
        }
        pause(50..1500).await;
    }
}
