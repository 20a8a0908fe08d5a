//! The courier: a thread that takes requests to the node that serves their book.
//!
//! An owner writes its address to the store, beside the book. Nodes speak HTTP/2 to each other's
//! API port, and know each other by a secret that the store holds too, so they need no setting up.

mod directory;
mod pool;
mod seal;

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use bytes::Bytes;
use corelane_ledger::limits::ENVELOPE_BYTES;
use corelane_ledger::request::{News, Reply, Request};
use http::StatusCode;
use http_body_util::{BodyExt, Full, Limited};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use tokio::runtime::Runtime;
use tokio::sync::{Mutex, Semaphore};
use tokio::task::{LocalSet, spawn_local};
use tokio::time::timeout;

pub use self::directory::{confirm, own_address};
use self::pool::Pool;
pub use self::seal::{SIGNATURE, Seal};
use super::{Ask, RING_CAPACITY};
use crate::config::RedisConfig;
use crate::ring::{Sender, funnel};
use crate::store::{Rows, within};

/// The number in it is that of the encoding of requests and replies.
pub const PATH: &str = "/peer/1/ledger";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);
/// Short enough that a request outlives an owner that has hung.
const REPLY_TIMEOUT: Duration = Duration::from_secs(3);
/// However many requests fail, an owner's address is read no more often than this.
const REREAD_PAUSE: Duration = Duration::from_millis(100);

pub(super) enum Errand {
    Forward(Box<Ask>),
    Announce(Box<News>),
}

/// A shard's end of its ring to the thread.
pub(super) struct Courier {
    errands: RefCell<Sender<Errand>>,
    pub seal: Seal,
}

impl Courier {
    pub fn try_send(&self, errand: Errand) -> bool {
        self.errands.borrow_mut().try_send(errand).is_ok()
    }
}

/// The thread ends with the shards, and has nothing to finish.
pub(super) fn spawn<S: Rows + Send + 'static>(
    (runtime, store): (Runtime, S),
    redis: Option<RedisConfig>,
    partitions: u32,
    shards: usize,
) -> anyhow::Result<Vec<Courier>> {
    let seal = runtime.block_on(Seal::fetch(&store)).context("cannot use MongoDB")?;
    let (senders, mut inbox) = funnel(shards, RING_CAPACITY);
    let courier = |errands: Sender<Errand>| Courier { errands: errands.into(), seal: seal.clone() };
    let couriers = senders.into_iter().map(courier).collect();
    std::thread::Builder::new().name("courier".into()).spawn(move || {
        let owners = (0..partitions).map(|_| Mutex::default()).collect();
        let pool = redis.map(|redis| Pool::new(redis, shards));
        let peers = Rc::new(Peers { store, client: client(), seal, owners, pool });
        let turns = Arc::new(Semaphore::new(RING_CAPACITY));
        LocalSet::new().block_on(&runtime, async {
            while let Some((_, errand)) = inbox.next().await {
                let (peers, turn) = (peers.clone(), turns.clone().acquire_owned().await);
                spawn_local(async move { _ = (peers.run(errand).await, turn) });
            }
        });
    })?;
    Ok(couriers)
}

fn client() -> Client<HttpConnector, Full<Bytes>> {
    let mut connector = HttpConnector::new();
    connector.set_nodelay(true);
    connector.set_connect_timeout(Some(CONNECT_TIMEOUT));
    Client::builder(TokioExecutor::new())
        .timer(TokioTimer::new())
        .pool_timer(TokioTimer::new())
        // Within the time after which a node closes an idle connection.
        .pool_idle_timeout(Duration::from_secs(60))
        .http2_only(true)
        .http2_keep_alive_interval(REPLY_TIMEOUT)
        .http2_keep_alive_timeout(REPLY_TIMEOUT)
        .build(connector)
}

#[derive(Default)]
struct Owner {
    address: Option<Rc<str>>,
    read_at: Option<Instant>,
    /// Whether the log has told that it cannot be reached.
    is_reported: bool,
}

struct Peers<S> {
    store: S,
    client: Client<HttpConnector, Full<Bytes>>,
    seal: Seal,
    owners: Vec<Mutex<Owner>>,
    pool: Option<Pool>,
}

impl<S: Rows> Peers<S> {
    async fn run(&self, errand: Errand) {
        match (errand, &self.pool) {
            (Errand::Announce(news), Some(pool)) => pool.fill(news.envelope, &news.allowance).await,
            (Errand::Announce(_), None) => {}
            (Errand::Forward(ask), _) if ask.reply.is_canceled() => {}
            (Errand::Forward(ask), pool) => {
                let reply = match (&ask.request, pool) {
                    (&Request::Allowance { envelope, .. }, Some(pool)) => {
                        pool.allowance(envelope, async |request| self.forward(&request).await).await
                    }
                    (request, _) => self.forward(request).await,
                };
                _ = ask.reply.send(reply);
            }
        }
    }

    async fn forward(&self, request: &Request) -> Reply {
        let partition = request.partition(self.owners.len() as u32);
        let Ok(Some(address)) = timeout(REPLY_TIMEOUT, self.address_of(partition)).await else {
            return Reply::NotOwner;
        };
        let silence = |_| Err((Reply::Lost, "it does not answer".into()));
        let result =
            timeout(REPLY_TIMEOUT, self.call(&address, request)).await.unwrap_or_else(silence);
        let mut owner = self.owners[partition as usize].lock().await;
        let was_reported = std::mem::replace(&mut owner.is_reported, result.is_err());
        let reply = result.unwrap_or_else(|(reply, problem)| {
            if !was_reported {
                tracing::warn!(partition, "cannot reach the book's owner at {address}: {problem}");
            }
            reply
        });
        if matches!(reply, Reply::NotOwner | Reply::Lost) {
            owner.address = None;
        }
        reply
    }

    async fn address_of(&self, partition: u32) -> Option<Rc<str>> {
        let mut owner = self.owners[partition as usize].lock().await;
        if owner.address.is_none() && owner.read_at.is_none_or(|at| at.elapsed() >= REREAD_PAUSE) {
            let read = within(CONNECT_TIMEOUT, directory::address_of(&self.store, partition)).await;
            owner.address = read.ok().flatten().map(Rc::from);
            owner.read_at = Some(Instant::now());
        }
        owner.address.clone()
    }

    /// A failure says whether the request may have been acted on, and why it failed.
    async fn call(&self, address: &str, request: &Request) -> Result<Reply, (Reply, String)> {
        let unsent = |error: &dyn std::fmt::Display| (Reply::NotOwner, error.to_string());
        let lost = |error: &dyn std::fmt::Display| (Reply::Lost, error.to_string());
        let body = postcard::to_stdvec(request).map_err(|error| unsent(&error))?;
        let signature = self.seal.sign_request(&body);
        let post =
            http::Request::post(format!("http://{address}{PATH}")).header(SIGNATURE, &signature);
        let post = post.body(body.into()).map_err(|error| unsent(&error))?;
        let response = self.client.request(post).await;
        let response = response
            .map_err(|error| if error.is_connect() { unsent(&error) } else { lost(&error) })?;
        let (head, body) = response.into_parts();
        match head.status {
            StatusCode::OK => {}
            StatusCode::TOO_MANY_REQUESTS => return Ok(Reply::Busy),
            status if status.is_client_error() => return Err(unsent(&status)),
            status => return Err(lost(&status)),
        }
        let body =
            Limited::new(body, ENVELOPE_BYTES).collect().await.map_err(|error| lost(&error))?;
        let body = body.to_bytes();
        if !self.seal.is_reply_to(&signature, &head.headers, &body) {
            return Err(lost(&"its reply is not signed"));
        }
        postcard::from_bytes(&body).map_err(|error| lost(&error))
    }
}
