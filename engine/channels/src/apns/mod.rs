//! Sends to Apple's push service.

mod config;
mod token;
mod verdict;

use std::sync::Arc;

use bytes::Bytes;
use corelane_core::dispatch::{Attempt, Delivery, Verdict};
use corelane_core::push::{APNS_HEADERS, ApnsRequest, Content};
use corelane_runtime::clock;
use corelane_settings::Fault;
use http::header::AUTHORIZATION;
use http::{HeaderName, HeaderValue, Request, Uri};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use self::config::Config;
use self::token::ShardToken;
use crate::channel::Channel;
use crate::config::{ChannelConfig, Target};
use crate::http::{Bodies, Client, Reply, post_json};
use crate::provider;
use crate::table::Table;

pub const KEYS: &[&str] =
    &["topic", "environment", "key", "key_id", "team_id", "certificate", "pkcs12_file", "password"];
const PATH: &str = "/3/device/";
const ESCAPED_IN_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b':');

struct Apns {
    config: Arc<Config>,
    client: Client,
    token: ShardToken,
    header_names: [HeaderName; APNS_HEADERS.len()],
}

pub fn configure(table: &Table) -> Result<ChannelConfig, Fault> {
    let config = Arc::new(config::check(table)?);
    let target = Target::Apns { is_sandbox: config.is_sandbox };
    let channel = ChannelConfig::new(config.origin.timeout, |_| Apns {
        client: Client::new(config.origin.clone(), Bodies::OfErrors),
        token: ShardToken::new(config.token.clone()),
        header_names: APNS_HEADERS.map(HeaderName::from_static),
        config,
    });
    Ok(ChannelConfig { target, ..channel })
}

impl Apns {
    fn request(
        &self,
        delivery: &Delivery,
        parts: &ApnsRequest,
        now_ms: i64,
    ) -> anyhow::Result<Request<Bytes>> {
        let mut uri = self.client.uri.clone().into_parts();
        let token = utf8_percent_encode(delivery.token(), ESCAPED_IN_PATH);
        let mut path = String::with_capacity(PATH.len() + delivery.token().len());
        path.extend([PATH].into_iter().chain(token));
        uri.path_and_query = Some(path.try_into()?);
        let body = Bytes::copy_from_slice(parts.payload.as_bytes());
        let mut request = post_json(Uri::from_parts(uri)?, body, APNS_HEADERS.len() + 1);
        for (name, value) in self.header_names.iter().zip(&parts.headers) {
            let value = match (value, name.as_str()) {
                (Some(value), "apns-collapse-id" | "apns-expiration") => {
                    unindexed(value.as_bytes())
                }
                (Some(value), _) => HeaderValue::from_bytes(value.as_bytes()).ok(),
                (None, "apns-id") => unindexed(&delivery.id.uuid()),
                (None, "apns-topic") => self.config.topic.clone(),
                (None, _) => None,
            };
            if let Some(value) = value {
                request.headers_mut().insert(name, value);
            }
        }
        if let Some(key) = &self.config.key {
            request.headers_mut().insert(AUTHORIZATION, self.token.header(key, now_ms)?);
        }
        Ok(request)
    }
}

/// For a value that seldom comes again, and would only push others out of HTTP/2's header table.
fn unindexed(value: &[u8]) -> Option<HeaderValue> {
    let mut value = HeaderValue::from_bytes(value).ok()?;
    value.set_sensitive(true);
    Some(value)
}

impl Channel for Apns {
    async fn send(&self, attempt: Attempt) -> Verdict {
        let (delivery, started_ms) = (&attempt.deliveries[0], clock::wall_ms());
        let content = Content::of_delivery(&delivery.body);
        let topic = self.config.topic.as_ref().and_then(|topic| topic.to_str().ok());
        let occasion = provider::occasion(&attempt, started_ms);
        let parts = match content.and_then(|content| content.for_apns(topic, occasion)) {
            Ok(parts) => parts,
            Err(error) => return provider::unfit(error),
        };
        let build = |now_ms| self.request(delivery, &parts, now_ms);
        let [_, topic, ..] = &parts.headers;
        let configured = self.config.topic.as_ref().map(HeaderValue::as_bytes);
        let sent = verdict::Sent {
            at_ms: started_ms,
            error_wait_ms: self.config.error_wait_ms[attempt.lane],
            has_own_topic: topic.as_ref().is_some_and(|it| Some(it.as_bytes()) != configured),
        };
        let judge = |reply: &Reply| {
            let verdict = verdict::judge(reply, sent);
            if verdict.reason == verdict::EXPIRED_PROVIDER_TOKEN {
                self.token.note_refusal(started_ms);
            }
            provider::warn_of(&self.client.warnings, reply, &verdict);
            verdict
        };
        let verdict = self.client.attempt(&attempt, build, judge).await;
        provider::condemn_if_garbled(delivery.token(), verdict, started_ms)
    }
}
