//! Checks `[channels.*]`.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use aws_lc_rs::hmac;
use base64::prelude::{BASE64_STANDARD, Engine};
use corelane_core::policy::ChannelPolicy;
use http::{HeaderMap, HeaderName, HeaderValue};

use super::{check_name, within};
use crate::config::file::{Channel, ChannelKind};
use crate::config::{ChannelConfig, Fault, WebhookConfig};
use crate::tls::{self, Endpoint};

const MAX_IN_FLIGHT: usize = 256;
/// Headers that describe the request itself, and so are the channel's to set.
const OWN_HEADERS: [&str; 11] = [
    "host",
    "connection",
    "keep-alive",
    "upgrade",
    "te",
    "transfer-encoding",
    "content-length",
    "content-type",
    "webhook-id",
    "webhook-timestamp",
    "webhook-signature",
];

pub(super) fn all(
    channels: BTreeMap<String, Channel>,
) -> Result<(Vec<ChannelPolicy>, Vec<ChannelConfig>), Fault> {
    if channels.is_empty() {
        let policy =
            ChannelPolicy { name: "stdout".into(), batch: 1, max_in_flight: MAX_IN_FLIGHT };
        return Ok((vec![policy], vec![ChannelConfig::Stdout]));
    }
    channels.into_iter().map(|(name, channel)| one(name, channel)).collect()
}

fn one(name: String, channel: Channel) -> Result<(ChannelPolicy, ChannelConfig), Fault> {
    check_name(&["channels", &name], &name)?;
    let path = |key| ["channels", &name, key];
    let batch = within(&path("batch"), channel.batch.unwrap_or(1), 1..=1000)?;
    let max_in_flight = channel.max_in_flight.unwrap_or(MAX_IN_FLIGHT);
    let max_in_flight = within(&path("max_in_flight"), max_in_flight, 1..=16_384)?;
    let config = match channel.kind {
        ChannelKind::Webhook => ChannelConfig::Webhook(Arc::new(webhook(&name, channel, batch)?)),
        ChannelKind::Stdout => {
            let webhook_keys = [
                ("url", channel.url.is_some()),
                ("secret", channel.secret.is_some()),
                ("http", channel.http.is_some()),
                ("ca_file", channel.ca_file.is_some()),
                ("headers", channel.headers.is_some()),
                ("timeout", channel.timeout.is_some()),
            ];
            if let Some((key, _)) = webhook_keys.into_iter().find(|&(_, is_set)| is_set) {
                return Err(Fault::new(&path(key), "applies only to a webhook"));
            }
            ChannelConfig::Stdout
        }
    };
    Ok((ChannelPolicy { name, batch, max_in_flight }, config))
}

fn webhook(name: &str, channel: Channel, batch: usize) -> Result<WebhookConfig, Fault> {
    let path = |key| ["channels", name, key];
    let url = channel.url.ok_or_else(|| Fault::new(&path("url"), "is required for a webhook"))?;
    let endpoint = Endpoint::parse(&url.0).map_err(|error| Fault::new(&path("url"), error))?;
    if channel.ca_file.is_some() && !endpoint.is_tls {
        return Err(Fault::new(&path("ca_file"), "needs an https:// URL"));
    }
    let roots = endpoint.is_tls.then(|| tls::roots(channel.ca_file.as_deref()));
    let roots = roots.transpose().map_err(|error| Fault::new(&path("ca_file"), error))?;

    let signing_key = channel.secret.map(|secret| {
        let encoded = secret.0.strip_prefix("whsec_").unwrap_or(&secret.0);
        let key = BASE64_STANDARD.decode(encoded).ok().filter(|key| !key.is_empty());
        key.map(|key| hmac::Key::new(hmac::HMAC_SHA256, &key)).ok_or_else(|| {
            Fault::new(
                &path("secret"),
                "must be `whsec_` and then base64, as from `openssl rand -base64 32`",
            )
        })
    });

    let mut headers = HeaderMap::new();
    for (key, value) in channel.headers.unwrap_or_default() {
        let fault = |problem| Fault::new(&["channels", name, "headers", &key], problem);
        let header = HeaderName::try_from(&key).map_err(|_| fault("is not a header name"))?;
        if OWN_HEADERS.contains(&header.as_str()) {
            return Err(fault("is set by the channel itself"));
        }
        let value = HeaderValue::try_from(value.0).map_err(|_| fault("is not a header value"))?;
        headers.insert(header, value);
    }

    let timeout = channel.timeout.unwrap_or(Duration::from_secs(15));
    Ok(WebhookConfig {
        endpoint,
        roots,
        http: channel.http.unwrap_or_default(),
        signing_key: signing_key.transpose()?,
        headers,
        timeout: within(
            &path("timeout"),
            timeout,
            Duration::from_millis(1)..=Duration::from_mins(2),
        )?,
        is_batched: batch > 1,
    })
}
