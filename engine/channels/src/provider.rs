//! What the APNs and FCM channels have in common.

use std::time::Duration;

use anyhow::anyhow;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use corelane_core::dispatch::{Answer, Attempt, Blame, Verdict};
use corelane_core::message::FieldError;
use corelane_core::push::{Occasion, is_garbled};
use corelane_core::{Lane, PerLane};
use corelane_settings::Fault;
use http::{HeaderValue, StatusCode};
use serde_json::Value;
use tokio_rustls::rustls::pki_types::PrivateKeyDer;

use crate::http::Reply;
use crate::table::Table;
use crate::warnings::Warnings;

/// Those of the config that every provider takes, beside its own.
pub const KEYS: &[&str] = &["adaptive", "timeout", "url", "ca_file", "proxy", "error_wait"];
const LONGEST_CODE_BYTES: usize = 64;

/// The default is for `normal` and `bulk`. What the config says holds for `critical` too.
pub fn error_wait_ms(table: &Table, default: Duration) -> Result<PerLane<u64>, Fault> {
    let wait = table.error_wait.unwrap_or(default);
    let wait = table.key("error_wait").within(wait, Duration::ZERO..=Duration::from_hours(1))?;
    let is_exempt = |lane| lane == Lane::Critical && table.error_wait.is_none();
    Ok(PerLane::from_fn(|lane| if is_exempt(lane) { 0 } else { wait.as_millis() as u64 }))
}

/// A path is easily written where its file's text belongs.
pub fn private_key(pem: &str) -> anyhow::Result<PrivateKeyDer<'static>> {
    corelane_net::private_key(pem)
        .map_err(|error| anyhow!(r#"{error}; a file is given as {{ file = "PATH" }}"#))
}

pub fn occasion(attempt: &Attempt, now_ms: i64) -> Occasion {
    let (Attempt { lane, expires_ms, .. }, delivery) = (attempt, &attempt.deliveries[0]);
    let (delivery_id, original_id) = (delivery.id, delivery.original_id);
    Occasion { lane: *lane, expires_ms: *expires_ms, now_ms, delivery_id, original_id }
}

/// For a message that intake could not check, as it did not know the device. It never leaves.
pub fn unfit(error: FieldError) -> Verdict {
    let answer = Answer::Refused { status: if error.too_large { 413 } else { 400 } };
    Verdict { reason: error.to_string(), ..answer.into() }
}

/// A 400 alone does not condemn a token. One that cannot be a token in any environment is dead.
pub fn condemn_if_garbled(token: &str, mut verdict: Verdict, now_ms: i64) -> Verdict {
    if verdict.answer == (Answer::Refused { status: 400 }) && is_garbled(token) {
        verdict.blame = Blame::Token { dead_since_ms: now_ms };
    }
    verdict
}

/// A provider's wording may quote the message, so only its codes are kept.
pub fn code(text: &str) -> String {
    let is_code = text.len() <= LONGEST_CODE_BYTES
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    if is_code { text.into() } else { String::new() }
}

/// What concerns one message or one token is in its trace. The log is for what concerns them all.
pub fn warn_of(warnings: &Warnings, reply: &Reply, verdict: &Verdict) {
    if matches!(verdict.blame, Blame::Channel { .. }) || reply.status == StatusCode::UNAUTHORIZED {
        warnings.warn(format_args!("answered {} {}", reply.status.as_u16(), verdict.reason));
    }
}

pub fn json_web_token(
    header: Value,
    claims: Value,
    sign: impl FnOnce(&[u8]) -> anyhow::Result<Vec<u8>>,
) -> anyhow::Result<String> {
    let signed =
        [header, claims].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    let signature = BASE64_URL_SAFE_NO_PAD.encode(sign(signed.as_bytes())?);
    Ok(format!("{signed}.{signature}"))
}

pub fn authorization(scheme: &str, token: &str) -> anyhow::Result<HeaderValue> {
    Ok(format!("{scheme} {token}").try_into()?)
}
