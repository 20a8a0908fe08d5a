//! Reads a body of many items: an array, or one a line. All are checked before any is used.

use corelane_core::Lane;
use corelane_core::limits::{MESSAGE_BYTES, REQUEST_BYTES};
use corelane_core::message::Splitter;
use corelane_runtime as runtime;
use http::StatusCode;

use super::budget::Charge;
use super::intake::too_many;
use super::{ApiResult, Call, Problem};

/// How much is read between two chances for the shard's other work.
const STEP_BYTES: usize = 8 << 10;

pub async fn read_body<'a>(call: &mut Call<'a>) -> ApiResult<(Vec<u8>, Charge<'a>)> {
    call.read_body(REQUEST_BYTES, |_| Lane::Bulk).await
}

/// `item` is what errors call one, such as `user`.
pub async fn items<T>(
    body: &[u8],
    (item, most): (&str, usize),
    mut read: impl FnMut(&str) -> ApiResult<T>,
) -> ApiResult<Vec<T>> {
    if body.trim_ascii().is_empty() {
        return Err(Problem::bad_request("the body is empty"));
    }
    let (mut splitter, mut items, mut step_bytes) = (Splitter::new(body)?, Vec::new(), 0);
    while let Some(json) = splitter.next() {
        let index = items.len();
        if index == most {
            return Err(too_many(most, &format!("{item}s")));
        }
        let json = json.map_err(|error| Problem::from(error).at_index(item, index))?;
        let checked = if json.len() <= MESSAGE_BYTES { read(json) } else { Err(too_large()) };
        items.push(checked.map_err(|it| it.on_line(splitter.line_of(json)).at_index(item, index))?);
        step_bytes += json.len() + corelane_content::take_work();
        if step_bytes >= STEP_BYTES {
            step_bytes = 0;
            runtime::rest_after_steps(Lane::Bulk, 1).await;
        }
    }
    Ok(items)
}

fn too_large() -> Problem {
    Problem::new(StatusCode::PAYLOAD_TOO_LARGE, format!("it is larger than {MESSAGE_BYTES} bytes"))
}
