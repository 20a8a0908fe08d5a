//! A shard's pinned thread: it takes the turns of a [`Shard`], and serves the HTTP API.

mod endings;
mod io;
mod meter;
mod reroutes;

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use corelane_channels::Opener;
use corelane_core::PerLane;
use corelane_core::dispatch::{Dispatcher, ShardId};
use corelane_core::limits::Bounds;
use corelane_runtime::ring::{Mesh, Receiver};
use corelane_runtime::{self as runtime, Listener, fatal};
use corelane_shard::Shard;

use self::io::ShardIo;
pub use self::io::{CoordinatorLink, Reload, StoreLink};
use self::meter::Meter;
use crate::api::Api;
use crate::local::Local;
use crate::log::LaneLog;
use crate::money::{self, MoneyIo};
use crate::peers::{Ask, PeerClient, UserRequest};
use crate::query_worker::QueryWorkerLink;
use crate::quota::QuotaLink;
use crate::status::Node;
use crate::task_results::TaskResults;

/// The requests that one shard may have waiting for another.
pub const ASKS: usize = 2048;
/// A busy shard polls its sockets this often. What comes meanwhile is read together.
const POLL_INTERVAL_US: u64 = 150;
const FINISH_INTERVAL: Duration = Duration::from_millis(5);

/// A shard's ends of the rings to the store, the logs and the ledger.
pub struct Backend {
    pub store: StoreLink,
    pub queries: QueryWorkerLink,
    pub logs: PerLane<LaneLog>,
    pub money: money::Links,
    pub peer_client: Option<PeerClient>,
}

/// All that a shard is given before its thread starts.
pub struct Kit {
    pub backend: Backend,
    pub coordinator: CoordinatorLink,
    pub reloads: Receiver<Reload>,
    pub quota: QuotaLink,
    pub mesh: Mesh<Box<Ask<UserRequest>>>,
    pub channels: Vec<Opener>,
}

pub async fn run(node: &'static Node, index: usize, kit: Kit) {
    let (address, clock, bell) = (node.address, node.clock, &node.bells[index]);
    let listener = Listener::bind(address)
        .unwrap_or_else(|error| fatal::exit(format!("cannot listen on {address}: {error}")));
    let (mut shard, api) = assemble(node, index, kit);
    let mut meter = Meter::new(node, &node.metrics[index]);
    runtime::http::serve(api.clone(), listener);

    let mut polled_us = 0;
    loop {
        meter.begin_turn();
        let turn = shard.turn().await.unwrap_or_else(|problem| fatal::exit(problem));
        meter.end_turn(&turn, shard.dispatcher());
        if turn.is_last {
            return finish_requests(&api).await;
        }
        let now_us = clock.steady_us();
        let sleep_us = turn.sleep_us(now_us);
        let is_busy = sleep_us == 0 || bell.take();
        if is_busy && now_us - polled_us < POLL_INTERVAL_US {
            runtime::yield_now().await;
            continue;
        }
        // A bell that has rung already must not keep the sockets from being polled.
        if is_busy {
            runtime::next_round().await;
        } else {
            runtime::timeout(Duration::from_micros(sleep_us), runtime::remote(bell.wait())).await;
        }
        polled_us = clock.steady_us();
    }
}

fn assemble(node: &'static Node, index: usize, kit: Kit) -> (Shard<ShardIo, MoneyIo>, Rc<Api>) {
    let Backend { store, queries, logs, money, peer_client } = kit.backend;
    let (config, metrics, now) = (&node.config, &node.metrics[index], node.clock.now());
    let [critical, normal, bulk] = logs.0;
    let writers = PerLane([critical.writer, normal.writer, bulk.writer].map(RefCell::new));
    let live = RefCell::new(Rc::new(config.live.clone()));
    let local = Rc::new(Local { node, index, metrics, writers, peer_client, live });
    let (money_io, ledger) = MoneyIo::new(local.clone(), money);
    let api = Api::new(local.clone(), kit.mesh.to, queries.inquiries, money_io.client.clone());

    let (policy, id) = (config.policy.clone(), ShardId { shard: index, shards: config.shards });
    let dispatcher =
        Dispatcher::new(policy, queries.controls, Bounds::default(), id, rand::random(), now);
    metrics.set_stats(dispatcher.stats(now));
    let results = TaskResults::new(&node.bells[index]);
    let io = ShardIo {
        node,
        local,
        coordinator: kit.coordinator,
        reloads: kit.reloads,
        store,
        quota: kit.quota,
        directives: queries.directives,
        asks: kit.mesh.from,
        readers: PerLane([critical.reader, normal.reader, bulk.reader]),
        channels: kit.channels.into_iter().map(|opener| io::open(opener, &results)).collect(),
        results,
    };
    (Shard::new(node.partitions(), (io, dispatcher), (money_io, ledger)), Rc::new(api))
}

async fn finish_requests(api: &Api) {
    while api.is_writing() {
        runtime::sleep(FINISH_INTERVAL).await;
    }
    // One more pause after the last write, in which its reply goes out.
    runtime::sleep(FINISH_INTERVAL).await;
}
