//! A shard's I/O for money: its rings, and the tasks that deliver credits and notices.

use std::rc::Rc;

use corelane_core::Now;
use corelane_ledger::ledger::{Ledger, Rules};
use corelane_ledger::limits::Bounds;
use corelane_ledger::posting::Notice;
use corelane_ledger::request::{News, Reply, Request};
use corelane_runtime as runtime;
use corelane_runtime::ring::{Receiver, Sender};
use corelane_shard::io::{Change, Delivered, LedgerIo};
use corelane_storage::requests::{Done, Job};
use futures_channel::oneshot;

use super::grabs::Grabs;
use super::{LedgerClient, Links, notices};
use crate::local::Local;
use crate::peers::{self, Ask};
use crate::status::Node;
use crate::task_results::TaskResults;
use crate::threads::Link;

const STATS_INTERVAL_US: u64 = 50_000;

pub struct MoneyIo {
    local: Rc<Local>,
    pub client: Rc<LedgerClient>,
    writer: Link<Job, Done>,
    asks: Vec<Receiver<Box<Ask<Request>>>>,
    news: Vec<Sender<Box<News>>>,
    /// One for each partition's credits, and one for the notices.
    delivered: Rc<TaskResults<Delivered>>,
    next_stats_us: u64,
}

impl MoneyIo {
    pub fn new(local: Rc<Local>, Links { asks, news, writer, auditor }: Links) -> (Self, Ledger) {
        let Node { config, clock, bells, .. } = local.node;
        let notices = config.envelopes.notices().map(|it| it.is_some());
        let rules = Rules { partitions: config.policy.partitions, shards: config.shards, notices };
        let ledger = Ledger::new(rules, Bounds::default(), rand::random(), clock.now());
        let grabs = Grabs::new(news.from, *clock);
        let client = Rc::new(LedgerClient::new(local.clone(), asks.to, auditor, grabs));
        runtime::spawn(client.clone().keep_reconciling());
        let (asks, news, delivered) = (asks.from, news.to, TaskResults::new(&bells[local.index]));
        (MoneyIo { local, client, writer, asks, news, delivered, next_stats_us: 0 }, ledger)
    }
}

impl LedgerIo for MoneyIo {
    type Asker = oneshot::Sender<Reply>;

    fn is_alone(&self) -> bool {
        self.local.peer_client.is_none()
    }

    fn changed(&mut self, change: Change) {
        let Local { node, index, metrics, .. } = *self.local;
        match change {
            Change::Adopted(claim) => node.set_book_shard(claim.partition, Some(index)),
            Change::Fenced(_) => metrics.fenced.add(1),
            Change::Released(_) => {}
            Change::Withdrawn(partition) => node.set_book_shard(partition, None),
        }
    }

    fn start_job(&mut self, job: Job) {
        self.writer.requests.send(job);
    }

    fn next_done(&mut self) -> Option<Done> {
        self.writer.replies.pop().ok()
    }

    fn take_asks(
        &mut self,
        most_weight: usize,
        mut take: impl FnMut(Self::Asker, Request),
    ) -> bool {
        for asks in &mut self.asks {
            let mut weight = 0;
            while weight < most_weight
                && let Ok(ask) = asks.pop()
            {
                weight += ask.request.weight();
                // One whose caller has given up must not take effect long afterwards.
                if !ask.reply.is_canceled() {
                    take(ask.reply, ask.request);
                }
            }
        }
        self.asks.iter().any(|asks| !asks.is_empty())
    }

    fn reply(&mut self, asker: Self::Asker, reply: Reply) {
        _ = asker.send(reply);
    }

    /// A core that misses the news learns it when its allowance expires.
    fn spread(&mut self, all: impl Iterator<Item = News>) {
        for news in all {
            let sends = self.news.iter_mut().map(|shard| shard.try_send(news.clone().into()));
            let mut dropped = sends.filter(Result::is_err).count();
            if let (Some(peers), true) = (&self.local.peer_client, news.is_for_other_nodes) {
                dropped += usize::from(!peers.try_send(peers::Job::Announce(news)));
            }
            self.local.metrics.money.dropped_news.add(dropped as u64);
        }
        self.client.grabs.take_news();
    }

    fn start_credits(&mut self, request: Request) {
        let (client, node) = (self.client.clone(), self.local.node);
        let to = request.partition(node.partitions());
        self.delivered.spawn(async move {
            let reply = client.ask(request).await;
            if reply == Reply::NotOwner && !node.is_stopping() {
                tracing::warn!(partition = to, "credits wait, since no node serves their book");
            }
            Delivered::Credits { to, have_arrived: matches!(reply, Reply::Credited(_)) }
        });
    }

    fn start_notices(&mut self, batch: Vec<Notice>) {
        let local = self.local.clone();
        self.delivered.spawn(async move {
            let warn = |error: &_| tracing::warn!("cannot write notices: {error}; trying again");
            let are_durable = notices::write(&local, batch).await.inspect_err(warn).is_ok();
            Delivered::Notices { are_durable }
        });
    }

    fn next_delivered(&mut self) -> Option<Delivered> {
        self.delivered.pop()
    }

    fn observe(&mut self, ledger: &Ledger, now: Now) {
        let (metrics, totals) = (&self.local.metrics.money, ledger.totals);
        metrics.postings.set(totals.postings);
        metrics.commits.set(totals.commits);
        metrics.lookups.set(totals.lookups);
        metrics.dropped_notices.set(totals.dropped_notices);
        if now.steady_us >= self.next_stats_us {
            self.next_stats_us = now.steady_us + STATS_INTERVAL_US;
            let (stats, (counters, counter_bytes)) = (ledger.stats(), self.client.grabs.size());
            metrics.accounts.set(stats.accounts as u64);
            metrics.open_envelopes.set(stats.open_envelopes as u64);
            metrics.pending_credits.set(stats.credits as u64);
            metrics.counters.set(counters as u64);
            metrics.counter_bytes.set(counter_bytes as u64);
        }
    }
}

impl Drop for MoneyIo {
    fn drop(&mut self) {
        self.client.close();
    }
}
