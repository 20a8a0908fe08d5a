//! Tells a refused request in terms of the file, since the user never saw the request.

use http::StatusCode;

use crate::audience::Entry;
use crate::node::Reply;

/// A limit on the request, and not on one user or one of the message's own fields.
pub fn is_too_much(reply: &Reply) -> bool {
    reply.status == StatusCode::PAYLOAD_TOO_LARGE
        && reply.problem("field").is_none_or(|field| field == "users")
        && reply.problem("detail").is_none_or(|detail| split_position(&detail).is_none())
}

pub fn explain(reply: &Reply, entries: &[Entry]) -> anyhow::Error {
    let Some(detail) = reply.problem("detail") else { return reply.failure() };
    // Every request is one message on one line.
    let detail = detail.trim_start_matches("message 0: ").trim_end_matches(" (line 1)");
    let Some((problem, index)) = split_position(detail) else { return reply.failure_of(detail) };
    let failure = reply.failure_of(problem);
    match entries.get(index).filter(|entry| is_at_fault(entry, reply, problem)) {
        Some(entry) => failure.context(format!("line {}", entry.line)),
        None if is_missing_column(reply, problem) => {
            failure.context("the template needs another column in the file, or a --param")
        }
        None => failure,
    }
}

/// Every row has the same parameters, so what is missing is a column.
fn is_missing_column(reply: &Reply, problem: &str) -> bool {
    reply.problem("field").as_deref() == Some("params") && problem.ends_with("is missing or null")
}

/// Takes the position off a problem that ends as in `(users[17])`.
fn split_position(detail: &str) -> Option<(&str, usize)> {
    let (problem, position) = detail.rsplit_once(" (users[")?;
    Some((problem, position.split_once(']')?.0.parse().ok()?))
}

/// The node names the user at whom it noticed a fault, even one that all users share.
fn is_at_fault(entry: &Entry, reply: &Reply, problem: &str) -> bool {
    let has_cells = entry.json.starts_with('{');
    match reply.problem("field").as_deref() {
        None | Some("user" | "users") => true,
        _ if reply.status == StatusCode::PAYLOAD_TOO_LARGE => has_cells,
        Some("params") => has_cells && !is_missing_column(reply, problem),
        Some(_) => false,
    }
}
