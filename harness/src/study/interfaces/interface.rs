//! The interfaces that are timed, and what each changes in the engine's config.

use std::path::Path;

use anyhow::{Context, Result};
use rcgen::{KeyPair, PKCS_RSA_SHA256};
use serde_json::json;
use toml::{Table, toml};

use super::receiver::{Receiver, TOKEN_PATH};
use crate::files;
use crate::stack::Namespace;

/// Each differs from `Plain` only in what its description names.
#[derive(Clone, Copy, PartialEq, Eq, Hash, clap::ValueEnum, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Interface {
    /// Requests of 1,000 messages of 300 bytes over HTTP/2, each delivered to a webhook
    Plain,
    /// One message a request
    #[strum(to_string = "http2-one")]
    Http2One,
    /// One message a request, over HTTP/1.1
    #[strum(to_string = "http1-one")]
    Http1One,
    /// 10,000 messages a request
    #[strum(to_string = "http2-large")]
    Http2Large,
    /// 10,000 messages a request, over HTTP/1.1
    #[strum(to_string = "http1-large")]
    Http1Large,
    /// One message with 1,000 `users`
    Users,
    /// A template with three parameters
    Template,
    /// Messages of 4,000 bytes
    LongText,
    /// Chinese text
    Chinese,
    /// Users with three devices. The cost is for each device
    ThreeDevices,
    /// A webhook with TLS and a `secret`
    SignedWebhook,
    /// An `fcm` channel with TLS, and a token in each message
    Fcm,
    /// A `kafka` channel
    KafkaChannel,
    /// Messages come from a source
    Source,
    /// `POST /v1/receipts` for messages that have just been delivered
    Receipts,
    /// The same, after four times as many other messages
    LateReceipts,
    /// Like receipts, but 1,000 a request
    ReceiptBatches,
    /// `POST /v1/users/{user}/devices` with a new token
    Devices,
    /// `POST /v1/users` with 10,000 new users, who have a device each
    Import,
    /// The same, and each has five tags and a locale
    TaggedImport,
}

impl Interface {
    /// Whether it needs [a topic](topic) beside the engine's own.
    pub fn has_topic(self) -> bool {
        matches!(self, Self::KafkaChannel | Self::Source)
    }

    pub fn has_tls(self) -> bool {
        matches!(self, Self::SignedWebhook | Self::Fcm)
    }

    /// The keys of the config that replace the scenario's. Files that they name go in `folder`.
    pub fn config(
        self,
        receiver: &Receiver,
        folder: &Path,
        namespace: Option<&Namespace>,
    ) -> Result<Table> {
        let (url, ca_file) = (format!("https://{}", receiver.address), folder.join("ca.pem"));
        files::write(&ca_file, &receiver.ca_pem)?;
        let ca_file = ca_file.to_str().context("the output folder's path is not UTF-8")?;
        let topic = || namespace.map(topic).context("it needs Kafka");
        Ok(match self {
            Self::Template => toml! {
                [templates.offer]
                title = "{{ name|capitalize }}, an offer for you"
                body = "Only {{ price }} until Sunday. {{ text }}"
            },
            Self::SignedWebhook => toml! {
                [channels.sink]
                kind = "webhook"
                url = url
                ca_file = ca_file
                secret = "whsec_YmVuY2hiZW5jaGJlbmNoYmVuY2hiZW5jaGJlbmNoMDA="
            },
            Self::Fcm => {
                let account = folder.join("account.json");
                files::write_json(&account, &service_account(&url)?)?;
                // At its default rate, the run would time FCM's quota.
                toml! {
                    [channels.sink]
                    kind = "fcm"
                    url = url
                    ca_file = ca_file
                    service_account = { file = (account.to_string_lossy().into_owned()) }
                    rate = 1_000_000
                }
            }
            Self::KafkaChannel => {
                toml! { channels = { sink = { kind = "kafka", topic = (topic()?) } } }
            }
            Self::Source => toml! {
                [sources.bench]
                topic = (topic()?)
                lane = "bulk"
                start_at = "earliest"
            },
            _ => Table::new(),
        })
    }
}

pub fn topic(namespace: &Namespace) -> String {
    format!("{}.outside", namespace.name)
}

fn service_account(url: &str) -> Result<serde_json::Value> {
    Ok(json!({
        "client_email": "bench@corelane.test",
        "private_key": KeyPair::generate_for(&PKCS_RSA_SHA256)?.serialize_pem(),
        "project_id": "bench",
        "token_uri": format!("{url}{TOKEN_PATH}"),
    }))
}
