//! Posts deliveries to a URL, signed as Standard Webhooks has it.

mod config;
mod verdict;

use std::sync::Arc;

use aws_lc_rs::hmac;
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use corelane_core::dispatch::{Attempt, Delivery, Verdict};
use corelane_core::identity::DeliveryId;
use corelane_settings::Fault;
use http::{HeaderName, Request};

use self::config::Config;
use crate::channel::Channel;
use crate::config::ChannelConfig;
use crate::http::{Bodies, Client, Reply, post_json};
use crate::table::Table;

pub const KEYS: &[&str] =
    &["adaptive", "batch", "timeout", "url", "ca_file", "proxy", "secret", "http", "headers"];
const ID: HeaderName = HeaderName::from_static("webhook-id");
const TIMESTAMP: HeaderName = HeaderName::from_static("webhook-timestamp");
const SIGNATURE: HeaderName = HeaderName::from_static("webhook-signature");

struct Webhook {
    config: Arc<Config>,
    client: Client,
    is_batched: bool,
}

pub fn configure(table: &Table) -> Result<ChannelConfig, Fault> {
    let config = Arc::new(config::check(table)?);
    Ok(ChannelConfig::new(config.origin.timeout, |policy| Webhook {
        client: Client::new(config.origin.clone(), Bodies::None),
        // Not the table's, since a new `batch` waits for a restart.
        is_batched: policy.batch > 1,
        config,
    }))
}

impl Webhook {
    fn request(&self, attempt: &Attempt, now_ms: i64) -> http::Result<Request<Bytes>> {
        let all = &attempt.deliveries[..];
        let only = all.first().filter(|_| all.len() == 1 && !self.is_batched);
        let body = only.map_or_else(|| Delivery::json_array(all), Delivery::json);
        let mut request = post_json(self.client.uri.clone(), body, self.config.headers.len());
        for (name, value) in &self.config.headers {
            request.headers_mut().append(name, value.clone());
        }
        if let Some(key) = &self.config.signing_key {
            let id =
                only.map_or_else(|| DeliveryId::of_batch(all.iter().map(|it| it.id)), |it| it.id);
            let (id, timestamp) = (id.to_string(), now_ms / 1000);
            let mut signer = hmac::Context::with_key(key);
            signer.update(format!("{id}.{timestamp}.").as_bytes());
            signer.update(request.body());
            let signature = format!("v1,{}", BASE64_STANDARD.encode(signer.sign()));
            request.headers_mut().extend([
                (ID, id.try_into()?),
                (TIMESTAMP, timestamp.into()),
                (SIGNATURE, signature.try_into()?),
            ]);
        }
        Ok(request)
    }
}

impl Channel for Webhook {
    async fn send(&self, attempt: Attempt) -> Verdict {
        let build = |now_ms| Ok(self.request(&attempt, now_ms)?);
        let judge = |reply: &Reply| {
            if !reply.status.is_success() {
                self.client.warnings.warn(format_args!("answered {}", reply.status));
            }
            verdict::judge(reply)
        };
        self.client.attempt(&attempt, build, judge).await
    }
}
