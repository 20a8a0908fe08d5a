//! Reads request bodies, within limits of size, time and memory.

use std::time::Duration;

use http::StatusCode;
use http::header::{CONTENT_ENCODING, EXPECT};
use http::request::Parts;
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};

use super::Api;
use super::budget::Charge;
use super::problem::Problem;
use crate::runtime;

const DISCARD_TIMEOUT: Duration = Duration::from_millis(500);

pub async fn read<'a>(
    head: &Parts,
    body: &mut Incoming,
    most_bytes: usize,
    api: &'a Api,
) -> Result<(Vec<u8>, Charge<'a>), Problem> {
    if head.headers.get(CONTENT_ENCODING).is_some_and(|encoding| encoding != "identity") {
        return Err(Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "send the body uncompressed"));
    }
    let charge_for = |bytes: usize| {
        if bytes > most_bytes {
            let detail = format!("the body is larger than {most_bytes} bytes");
            return Err(Problem::new(StatusCode::PAYLOAD_TOO_LARGE, detail));
        }
        api.budgets.for_body(bytes)
    };
    let announced = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
    let mut charge = charge_for(announced)?;
    let mut bytes = Vec::with_capacity(announced);
    let reading = async {
        while let Some(frame) = body.frame().await {
            let unreadable = |error| {
                Problem::new(StatusCode::BAD_REQUEST, format!("cannot read the body: {error}"))
            };
            let Ok(data) = frame.map_err(unreadable)?.into_data() else { continue };
            if bytes.len() + data.len() > announced {
                charge = charge_for(bytes.len() + data.len())?;
            }
            bytes.extend_from_slice(&data);
            if !body.is_end_stream() {
                runtime::rest().await;
            }
        }
        Ok(())
    };
    let timeout = api.config.http.body_timeout;
    let too_slow = || {
        let detail =
            format!("the body took over {} to arrive", humantime::format_duration(timeout));
        Err(Problem::new(StatusCode::REQUEST_TIMEOUT, detail))
    };
    runtime::timeout(timeout, reading).await.unwrap_or_else(too_slow)?;
    Ok((bytes, charge))
}

/// Many clients write the whole body before they read. Were it left unread, they would see a reset
/// connection and not the error.
pub async fn discard(head: &Parts, mut body: Incoming) {
    if !head.headers.contains_key(EXPECT) {
        let draining = async {
            while let Some(Ok(_)) = body.frame().await {
                runtime::rest().await;
            }
        };
        runtime::timeout(DISCARD_TIMEOUT, draining).await;
    }
}
