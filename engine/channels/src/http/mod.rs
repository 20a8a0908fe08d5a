//! The HTTP client that webhooks and providers share.

mod body;
mod connection;
mod origin;
mod pool;
mod resolver;
mod tunnel;

use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::anyhow;
use bytes::Bytes;
use corelane_core::dispatch::{Answer, Attempt, Verdict};
use corelane_core::{Lane, PerLane};
use corelane_runtime::{self as runtime, clock};
use http::header::{CONTENT_LENGTH, CONTENT_TYPE, HOST, RETRY_AFTER, USER_AGENT};
use http::{HeaderMap, HeaderValue, Method, Request, StatusCode, Uri};

use self::body::Body;
use self::connection::Known;
pub use self::origin::Origin;
use self::pool::Pool;
use crate::channel::unreachable;
use crate::warnings::Warnings;

/// A request that a closing connection passed over goes at once on another, this many times.
const RESENDS: usize = 2;
/// The type, the length, the agent, and over HTTP/1.1 the host.
const USUAL_HEADERS: usize = 4;
/// How long a refusal's body is awaited. After that, its status has to do.
const REASON_TIMEOUT: Duration = Duration::from_secs(1);

/// The replies whose body a caller needs. Any other is settled by its head.
#[derive(Clone, Copy)]
pub enum Bodies {
    None,
    OfErrors,
    All,
}

pub struct Reply {
    pub status: StatusCode,
    headers: HeaderMap,
    pub body: Vec<u8>,
    /// It had been here for at least so long when it was read.
    unread: Duration,
}

/// What the client needs to know of a request.
#[derive(Clone, Copy)]
pub struct Terms {
    pub lane: Lane,
    pub expires_ms: i64,
    pub reply_may_wait: bool,
}

impl Reply {
    pub fn retry_after_ms(&self) -> Option<u64> {
        let value = self.headers.get(RETRY_AFTER)?.to_str().ok()?;
        let wait = match value.parse() {
            Ok(seconds) => Duration::try_from_secs_f64(seconds).ok()?,
            Err(_) => {
                httpdate::parse_http_date(value).ok()?.duration_since(SystemTime::now()).ok()?
            }
        };
        Some(u64::try_from(wait.as_millis()).unwrap_or(u64::MAX))
    }

    pub fn to_retry(&self, retry_after_ms: u64) -> Answer {
        match self.status.as_u16() {
            // A gateway cannot say whether the server behind it acted.
            status @ (502 | 504) => Answer::Unknown { status: Some(status), retry_after_ms },
            status => Answer::Failed { status: Some(status), retry_after_ms },
        }
    }
}

/// It has room for so many further headers. A builder would copy all of the request for each.
pub fn post_json(uri: Uri, body: Bytes, further_headers: usize) -> Request<Bytes> {
    let mut request = Request::new(body);
    (*request.method_mut(), *request.uri_mut()) = (Method::POST, uri);
    let headers = request.headers_mut();
    headers.reserve(USUAL_HEADERS + further_headers);
    headers.insert(CONTENT_TYPE, const { HeaderValue::from_static("application/json") });
    request
}

/// One shard's connections to one server.
pub struct Client {
    origin: Arc<Origin>,
    /// Parsed anew, so that shards do not contend for the origin's reference count.
    pub uri: Uri,
    /// Lanes share no connection, so none waits behind another's full socket.
    pools: PerLane<Rc<Pool>>,
    bodies: Bodies,
    pub warnings: Warnings,
}

impl Client {
    pub fn new(origin: Arc<Origin>, bodies: Bodies) -> Client {
        let pools = PerLane::from_fn(|lane| Pool::new(origin.clone(), lane).into());
        let uri = origin.endpoint.uri.to_string().parse().expect("it has been parsed before");
        Client { warnings: Warnings::new(&origin.channel), origin, uri, pools, bodies }
    }

    /// Makes the [call](Client::call) for an attempt, and has its reply judged.
    pub async fn attempt(
        &self,
        &Attempt { lane, expires_ms, reply_may_wait, .. }: &Attempt,
        build: impl Fn(i64) -> anyhow::Result<Request<Bytes>>,
        judge: impl FnOnce(&Reply) -> Verdict,
    ) -> Verdict {
        match self.call(Terms { lane, expires_ms, reply_may_wait }, build).await {
            Ok(reply) => Verdict { unread: reply.unread, ..judge(&reply) },
            Err(answer) => unreachable(answer),
        }
    }

    /// `build` is given the time, once there is a connection. Without a reply, the error says
    /// whether the request may have arrived.
    pub async fn call(
        &self,
        terms: Terms,
        build: impl Fn(i64) -> anyhow::Result<Request<Bytes>>,
    ) -> Result<Reply, Answer> {
        let (known, timeout) = (Known::new(Err(Answer::NOT_SENT)), self.origin.timeout);
        let result = runtime::rough_timeout(timeout, pin!(self.send(terms, build, &known))).await;
        if let Err(error) = result.unwrap_or_else(|| Err(anyhow!("no answer in {timeout:?}"))) {
            self.warnings.warn(format_args!("{error:#}"));
        }
        known.into_inner()
    }

    async fn send(
        &self,
        Terms { lane, expires_ms, reply_may_wait }: Terms,
        build: impl Fn(i64) -> anyhow::Result<Request<Bytes>>,
        known: &Known,
    ) -> anyhow::Result<()> {
        let (pool, mut resends) = (&self.pools[lane], 0);
        loop {
            let mut lease = pool.lease().await?;
            let now_ms = clock::wall_ms();
            if now_ms >= expires_ms {
                pool.give_back(lease);
                return Ok(());
            }
            let mut request = build(now_ms)?;
            complete(&mut request, lease.is_http2())?;
            let is_unsent = || matches!(*known.borrow(), Err(Answer::NOT_SENT));
            match lease.exchange(request, reply_may_wait, known).await {
                Ok(mut body) => {
                    self.read_if_needed(&mut body, known).await;
                    pool.drain(lease, body).await;
                    return Ok(());
                }
                Err(_) if resends < RESENDS && is_unsent() => resends += 1,
                Err(error) => return Err(error),
            }
        }
    }

    async fn read_if_needed(&self, body: &mut Body, known: &Known) {
        let is_success = known.borrow().as_ref().is_ok_and(|reply| reply.status.is_success());
        let timeout = match self.bodies {
            Bodies::All => self.origin.timeout,
            Bodies::OfErrors if !is_success => REASON_TIMEOUT,
            Bodies::OfErrors | Bodies::None => return,
        };
        let keep = |data: &[u8]| {
            known.borrow_mut().iter_mut().for_each(|reply| reply.body.extend_from_slice(data));
        };
        runtime::rough_timeout(timeout, pin!(body.read(keep))).await;
    }
}

fn complete(request: &mut Request<Bytes>, is_http2: bool) -> anyhow::Result<()> {
    let length = request.body().len().into();
    request.headers_mut().insert(CONTENT_LENGTH, length);
    let agent = const { HeaderValue::from_static(corelane_net::USER_AGENT) };
    request.headers_mut().entry(USER_AGENT).or_insert(agent);
    if !is_http2 {
        let uri = std::mem::take(request.uri_mut());
        let host = uri.authority().map_or("", |authority| authority.as_str());
        request.headers_mut().insert(HOST, host.try_into()?);
        let query = uri.query().map(|query| format!("?{query}")).unwrap_or_default();
        *request.uri_mut() = format!("{}{query}", uri.path()).try_into()?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Reply {
        pub fn of(status: u16, retry_after: &str, body: &str) -> Reply {
            let headers = HeaderMap::from_iter([(RETRY_AFTER, retry_after.parse().unwrap())]);
            Reply {
                status: status.try_into().unwrap(),
                headers,
                body: body.into(),
                unread: Duration::ZERO,
            }
        }
    }
}
