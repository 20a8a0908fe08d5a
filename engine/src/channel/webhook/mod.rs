//! Posts deliveries to a URL.

mod connection;
mod pool;
mod request;
mod resolver;
mod verdict;

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::anyhow;
use corelane_core::PerLane;
use corelane_core::dispatch::{Answer, Attempt};
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;

use self::pool::Pool;
use super::{Channel, Opener};
use crate::config::WebhookConfig;
use crate::{clock, runtime};

const COMPLAINT_INTERVAL: Duration = Duration::from_secs(5);

struct Webhook {
    name: String,
    config: Arc<WebhookConfig>,
    /// Lanes share no connection, so none waits behind another's full socket.
    pools: PerLane<Pool>,
    last_complaint: Cell<Option<Instant>>,
}

pub fn prepare(name: &str, config: Arc<WebhookConfig>) -> Opener {
    let name = name.to_owned();
    Box::new(move || {
        let pools = PerLane::from_fn(|_| Pool::new(config.clone()));
        Rc::new(Webhook { name, config, pools, last_complaint: Cell::new(None) })
    })
}

impl Channel for Webhook {
    fn send(self: Rc<Self>, attempt: Attempt) -> LocalBoxFuture<'static, Answer> {
        async move {
            // Kept up to date as the exchange goes, so that it is right wherever time runs out.
            let answer = Cell::new(Answer::NOT_SENT);
            let result = runtime::timeout(self.config.timeout, self.post(&attempt, &answer)).await;
            let result =
                result.unwrap_or_else(|| Err(anyhow!("no answer in {:?}", self.config.timeout)));
            if let Err(error) = result {
                self.complain(&error);
            }
            answer.get()
        }
        .boxed_local()
    }
}

impl Webhook {
    async fn post(&self, attempt: &Attempt, answer: &Cell<Answer>) -> anyhow::Result<()> {
        let pool = &self.pools[attempt.lane];
        let mut lease = pool.lease().await?;
        let now_ms = clock::wall_ms();
        if now_ms >= attempt.expires_ms {
            pool.give_back(lease);
            return Ok(());
        }
        let request = request::build(&self.config, attempt, now_ms, lease.is_http2())?;
        let status = lease.exchange(request, answer).await?;
        pool.give_back(lease);
        anyhow::ensure!(status.is_success(), "answered {status}");
        Ok(())
    }

    /// A channel that is down fails every attempt, so only some are logged.
    fn complain(&self, error: &anyhow::Error) {
        if self.last_complaint.get().is_none_or(|last| last.elapsed() >= COMPLAINT_INTERVAL) {
            self.last_complaint.set(Some(Instant::now()));
            tracing::warn!("channel {}: {error:#}", self.name);
        }
    }
}
