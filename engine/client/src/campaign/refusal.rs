//! Tells a refused request in terms of the file, since the user never saw the request.

use http::StatusCode;

use crate::node::Reply;
use crate::users_file::Entry;

/// A limit on the request, and not on one user or one of the message's own fields.
pub fn is_too_much(reply: &Reply) -> bool {
    reply.status == StatusCode::PAYLOAD_TOO_LARGE
        && reply.problem("field").is_none_or(|field| field == "users")
        && entry_at_fault(reply).is_none()
}

pub fn explain(reply: &Reply, entries: &[Entry]) -> anyhow::Error {
    let Some((index, problem)) = entry_at_fault(reply) else {
        return detail(reply).map_or_else(|| reply.failure(), |detail| reply.failure_of(&detail));
    };
    let (failure, problem) = (reply.failure_of(&problem), problem.as_str());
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

/// Every preview is of one message on one line, so those places say nothing.
fn detail(reply: &Reply) -> Option<String> {
    let detail = reply.problem("detail")?;
    Some(detail.trim_start_matches("message 0: ").trim_end_matches(" (line 1)").to_owned())
}

/// Its position, and the problem. A preview's problem ends as in `(users[17])`, and a list's has an
/// `index`.
fn entry_at_fault(reply: &Reply) -> Option<(usize, String)> {
    if !reply.problem("detail")?.starts_with("message 0: ") {
        return reply.item_at_fault();
    }
    let detail = detail(reply)?;
    let (problem, position) = detail.rsplit_once(" (users[")?;
    Some((position.split_once(']')?.0.parse().ok()?, problem.to_owned()))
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
