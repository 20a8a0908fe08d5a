//! A connection to Redis, which is never the record of anything: every caller can do without.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Cmd, FromRedisValue, RedisResult, ToRedisArgs};
use tokio_rustls::rustls::crypto::aws_lc_rs;

use crate::config::RedisConfig;

const CONNECT_TIMEOUT: Duration = Duration::from_millis(500);
const REPLY_TIMEOUT: Duration = Duration::from_millis(250);
/// After a failure, callers do without for this long.
const RETRY_PAUSE: Duration = Duration::from_secs(2);

pub struct RedisLink {
    config: RedisConfig,
    /// What the node does without it, for the log.
    fallback: &'static str,
    connection: RefCell<Option<MultiplexedConnection>>,
    /// When it may be tried again, if it has failed.
    retry_at: Cell<Option<Instant>>,
}

impl RedisLink {
    pub fn new(config: RedisConfig, fallback: &'static str) -> RedisLink {
        // The driver takes the process's default for `rediss://`.
        _ = aws_lc_rs::default_provider().install_default();
        RedisLink { config, fallback, connection: RefCell::new(None), retry_at: Cell::new(None) }
    }

    /// Runs a script on one key under the config's prefix, unless Redis cannot be had.
    pub async fn run<T: FromRedisValue>(
        &self,
        script: &str,
        key: &str,
        arguments: impl ToRedisArgs,
    ) -> Option<T> {
        if let Some(retry_at) = self.retry_at.get() {
            if Instant::now() < retry_at {
                return None;
            }
            // One caller tries, and the others do not wait for it.
            self.retry_at.set(Some(Instant::now() + RETRY_PAUSE));
        }
        let mut command = redis::cmd("EVAL");
        command.arg(script).arg(1).arg(format!("{}:{key}", self.config.key_prefix)).arg(arguments);
        match self.call(&command).await {
            Ok(result) => {
                if self.retry_at.take().is_some() {
                    tracing::info!("Redis is back");
                }
                Some(result)
            }
            Err(error) => {
                self.connection.take();
                if self.retry_at.replace(Some(Instant::now() + RETRY_PAUSE)).is_none() {
                    tracing::warn!("cannot use Redis: {error}; {}", self.fallback);
                }
                None
            }
        }
    }

    async fn call<T: FromRedisValue>(&self, command: &Cmd) -> RedisResult<T> {
        let open = self.connection.borrow().clone();
        let mut connection = match open {
            Some(connection) => connection,
            None => self.connect().await?,
        };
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
