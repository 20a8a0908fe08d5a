//! A rate's line of time in Redis, which all nodes share. It is never the record of anything.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, RedisResult};
use tokio_rustls::rustls::crypto::aws_lc_rs;

use super::SLACK;
use crate::config::RedisConfig;

const CONNECT_TIMEOUT: Duration = Duration::from_millis(500);
const REPLY_TIMEOUT: Duration = Duration::from_millis(250);
/// After a failure, the node keeps to its share for this long before it tries again.
const RETRY_PAUSE: Duration = Duration::from_secs(2);

/// Keeps how far the line is taken beyond its last use, so that no step of a clock can stall it.
/// The arguments are the stretch and the slack. All times are in microseconds.
const TAKE: &str = "
    local time = redis.call('TIME')
    local now = time[1] * 1e6 + time[2]
    local line = redis.call('HMGET', KEYS[1], 'ahead', 'at')
    local start = line[1] and math.max(line[1] - math.max(now - line[2], 0), -ARGV[2]) or 0
    local ahead = start + ARGV[1]
    redis.call('HSET', KEYS[1], 'ahead', string.format('%d', ahead), 'at', string.format('%d', now))
    redis.call('PEXPIRE', KEYS[1], string.format('%d', ahead / 1000 + 60000))
    return math.max(start, 0)
";

pub(super) struct RedisLine {
    config: RedisConfig,
    connection: RefCell<Option<MultiplexedConnection>>,
    /// When it may be tried again, if it has failed.
    retry_at: Cell<Option<Instant>>,
}

impl RedisLine {
    pub fn new(config: RedisConfig) -> RedisLine {
        // The driver takes the process's default for `rediss://`.
        _ = aws_lc_rs::default_provider().install_default();
        RedisLine { config, connection: RefCell::new(None), retry_at: Cell::new(None) }
    }

    /// Returns the wait until the stretch begins, unless Redis cannot be had.
    pub async fn take(&self, tenant: &str, rate: u32, stretch: Duration) -> Option<Duration> {
        if let Some(retry_at) = self.retry_at.get() {
            if Instant::now() < retry_at {
                return None;
            }
            // One lease tries, and the others do not wait for it.
            self.retry_at.set(Some(Instant::now() + RETRY_PAUSE));
        }
        let key = format!("{}:rate:{rate}:{tenant}", self.config.key_prefix);
        match self.call(&key, stretch).await {
            Ok(wait_us) => {
                if self.retry_at.take().is_some() {
                    tracing::info!("Redis is back");
                }
                Some(Duration::from_micros(wait_us))
            }
            Err(error) => {
                self.connection.take();
                if self.retry_at.replace(Some(Instant::now() + RETRY_PAUSE)).is_none() {
                    tracing::warn!(
                        "cannot use Redis: {error}; keeping to this node's share of each rate"
                    );
                }
                None
            }
        }
    }

    async fn call(&self, key: &str, stretch: Duration) -> RedisResult<u64> {
        let open = self.connection.borrow().clone();
        let mut connection = match open {
            Some(connection) => connection,
            None => self.connect().await?,
        };
        let [stretch_us, slack_us] =
            [stretch, SLACK].map(|time| time.as_nanos().div_ceil(1000) as u64);
        let mut command = redis::cmd("EVAL");
        command.arg(TAKE).arg(1).arg(key).arg(stretch_us).arg(slack_us);
        command.query_async(&mut connection).await
    }

    async fn connect(&self) -> RedisResult<MultiplexedConnection> {
        let timeouts = AsyncConnectionConfig::new()
            .set_connection_timeout(Some(CONNECT_TIMEOUT))
            .set_response_timeout(Some(REPLY_TIMEOUT));
        let client = redis::Client::open(self.config.url.as_str())?;
        let connection = client.get_multiplexed_async_connection_with_config(&timeouts).await?;
        self.connection.replace(Some(connection.clone()));
        Ok(connection)
    }
}
