//! What a node answered, and what that means for the exit code.

use std::time::Duration;

use anyhow::{Context, anyhow};
use bytes::Bytes;
use http::header::{DATE, RETRY_AFTER};
use http::{HeaderMap, HeaderName, StatusCode};
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::BadInput;

pub struct Reply {
    pub status: StatusCode,
    pub(super) headers: HeaderMap,
    pub(super) body: Bytes,
}

impl Reply {
    /// The body, if the status is the expected one. A 200 for a POST comes from no node.
    pub fn body_of(&self, expected: StatusCode) -> anyhow::Result<&[u8]> {
        if self.status == expected { Ok(&self.body) } else { Err(self.failure()) }
    }

    /// The body of a 200.
    pub fn json<T: DeserializeOwned>(&self) -> anyhow::Result<T> {
        serde_json::from_slice(self.body_of(StatusCode::OK)?)
            .context("the reply is not what a Corelane node gives; check --url")
    }

    pub fn failure(&self) -> anyhow::Error {
        self.failure_of(self.problem("detail").as_deref().unwrap_or("no details"))
    }

    pub fn failure_of(&self, detail: &str) -> anyhow::Error {
        let refusal = format!("{}: {detail}", self.status);
        if self.status.is_client_error() && self.status != StatusCode::TOO_MANY_REQUESTS {
            return BadInput(refusal).into();
        }
        anyhow!(refusal)
    }

    /// A text member of the problem details.
    pub fn problem(&self, member: &str) -> Option<String> {
        let problem: Value = serde_json::from_slice(&self.body).ok()?;
        Some(problem[member].as_str()?.to_owned())
    }

    /// The position of the item that a list was refused for, and the detail without that position.
    pub fn item_at_fault(&self) -> Option<(usize, String)> {
        let problem: Value = serde_json::from_slice(&self.body).ok()?;
        let (index, detail) = (problem["index"].as_u64()?, problem["detail"].as_str()?);
        let placed = detail.split_once(&format!(" {index}: ")).filter(|it| !it.0.contains(' '));
        let detail = placed.map_or(detail, |(_, rest)| rest).trim_end_matches(" (line 1)");
        Some((index.try_into().ok()?, detail.to_owned()))
    }

    pub fn is_temporary(&self) -> bool {
        self.status.is_server_error()
            || [StatusCode::TOO_MANY_REQUESTS, StatusCode::REQUEST_TIMEOUT].contains(&self.status)
    }

    pub(super) fn retry_after(&self) -> Option<Duration> {
        Some(Duration::from_secs(self.header(RETRY_AFTER)?.parse().ok()?))
    }

    pub(super) fn date_ms(&self) -> Option<i64> {
        let date = httpdate::parse_http_date(self.header(DATE)?).ok()?;
        Some(Timestamp::try_from(date).ok()?.as_millisecond())
    }

    fn header(&self, name: HeaderName) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }
}
