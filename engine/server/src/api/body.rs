//! Reads request bodies, within limits of size, time and memory.

use std::time::Duration;

use corelane_core::Lane;
use corelane_runtime as runtime;
use http::StatusCode;
use http::header::{CONTENT_ENCODING, EXPECT};
use http::request::Parts;
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use itertools::Itertools;

use super::budget::{Budget, Charge};
use super::{Api, ApiResult, Pool, Problem};

const SMALL_BODY_BYTES: usize = 64 * 1024;
const DISCARD_TIMEOUT: Duration = Duration::from_millis(500);

/// `lane_of` tells from the start of a large body which lane it is charged to.
pub async fn read<'a>(
    api: &Api,
    head: &Parts,
    body: &mut Incoming,
    budget: Budget<'a>,
    most_bytes: usize,
    lane_of: impl Fn(&[u8]) -> Lane,
) -> ApiResult<(Vec<u8>, Charge<'a>)> {
    if head.headers.get(CONTENT_ENCODING).is_some_and(|encoding| encoding != "identity") {
        return Err(Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "send the body uncompressed"));
    }
    let too_large = || {
        let detail = format!("the body is larger than {most_bytes} bytes");
        Problem::new(StatusCode::PAYLOAD_TOO_LARGE, detail)
    };
    let announced = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
    if announced > most_bytes {
        return Err(too_large());
    }
    // A large body pays for what has come until it has shown its lane, and then for all of it.
    let mut paid = if announced <= SMALL_BODY_BYTES { announced } else { 0 };
    let mut charge = budget.charge(Pool::Bodies, paid)?;
    let (mut bytes, mut lane) = (Vec::with_capacity(paid), None);
    let reading = async {
        while let Some(frame) = body.frame().await {
            let unreadable = |error| Problem::bad_request(format!("cannot read the body: {error}"));
            let Ok(data) = frame.map_err(unreadable)?.into_data() else { continue };
            bytes.extend_from_slice(&data);
            if bytes.len() > most_bytes {
                return Err(too_large());
            }
            if bytes.len() > paid {
                if bytes.len() > SMALL_BODY_BYTES {
                    lane.get_or_insert_with(|| lane_of(&bytes));
                }
                paid = bytes.len().max(lane.map_or(0, |_| announced));
                charge = budget.charge(lane.map_or(Pool::Bodies, Pool::Uploads), paid)?;
                bytes.reserve(paid - bytes.len());
            }
            if !body.is_end_stream() {
                runtime::next_round().await;
            }
        }
        Ok(())
    };
    let timeout = api.node.config.http.body_timeout;
    let too_slow = || {
        let detail =
            format!("the body took over {} to arrive", humantime::format_duration(timeout));
        Err(Problem::new(StatusCode::REQUEST_TIMEOUT, detail))
    };
    let Err(problem) = runtime::timeout(timeout, reading).await.unwrap_or_else(too_slow) else {
        return Ok((bytes, charge));
    };
    drop((bytes, charge));
    // It has been told to go on, so it is sending after all.
    if head.headers.contains_key(EXPECT) {
        Box::pin(drain(body)).await;
    }
    Err(problem)
}

/// The text of the first field of this name, at any depth, in JSON that may be cut short.
pub fn first_text<'a>(json: &'a [u8], name: &str) -> Option<&'a str> {
    let pieces = json.split(|&byte| byte == b'"');
    let (.., text) = pieces.tuple_windows().find(|&(key, between, _): &(_, &[u8], _)| {
        key == name.as_bytes() && between.trim_ascii() == b":"
    })?;
    str::from_utf8(text).ok()
}

/// Many clients write the whole body before they read. Were it left unread, they would see a reset
/// connection and not the error.
pub async fn discard(head: &Parts, body: &mut Incoming) {
    if !head.headers.contains_key(EXPECT) {
        drain(body).await;
    }
}

async fn drain(body: &mut Incoming) {
    let draining = async {
        while let Some(Ok(_)) = body.frame().await {
            runtime::next_round().await;
        }
    };
    runtime::timeout(DISCARD_TIMEOUT, draining).await;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_is_found_in_json_that_is_cut_short_and_not_inside_a_text() {
        let lane = |json: &'static str| first_text(json.as_bytes(), "lane");
        assert_eq!(lane(r#"[{"id": "lane", "lane" : "bulk", "body": "cut sh"#), Some("bulk"));
        assert_eq!(lane(r#"{"body": "\"lane\": \"critical\"", "lane": null, "id": "1"}"#), None);
    }
}
