//! Posts a file's rows in several requests at a time, with the result of posting them one by one.
//!
//! Each request is a run of the file's rows. It waits for any earlier one that names one of its users
//! or tokens, since the last row of a user wins, and so does the last user of a token.

use std::collections::{HashSet, VecDeque};
use std::sync::atomic::{AtomicU32, Ordering};
use std::thread::{self, ScopedJoinHandle};

use anyhow::{Result, anyhow};
use corelane_core::identity::hash_parts;
use serde::Deserialize;
use serde_json::Value;

use crate::limits::{IMPORT_REQUEST_ROWS, IMPORT_REQUESTS};
use crate::node::{Call, Node, Retrying};
use crate::progress::Progress;
use crate::users_file::{Entry, Spool};

#[derive(Clone, Copy, PartialEq)]
pub enum Pass {
    Check,
    Apply,
}

struct InFlight<'scope> {
    keys: HashSet<u128>,
    last_line: u32,
    rows: u64,
    /// Gives its connection back.
    thread: ScopedJoinHandle<'scope, Result<Node>>,
}

/// Every row up to `done_line` has been taken.
pub fn post_all(
    (node, retries): (&Node, u32),
    spool: &mut Spool,
    pass: Pass,
    done_line: &AtomicU32,
) -> Result<()> {
    let verb = if pass == Pass::Check { "checked" } else { "imported" };
    let progress = &Progress::new(verb, "rows", Some(spool.entries));
    let finish = |request: InFlight| -> Result<Node> {
        let node = request.thread.join().map_err(|_| anyhow!("a request's thread failed"))??;
        done_line.store(request.last_line, Ordering::Relaxed);
        progress.advance(request.rows);
        Ok(node)
    };
    thread::scope(|scope| {
        let (mut in_flight, mut idle) = (VecDeque::<InFlight>::new(), Vec::new());
        for batch in spool.batches(IMPORT_REQUEST_ROWS)? {
            let batch = batch?;
            let keys = if pass == Pass::Apply { keys_of(&batch) } else { HashSet::new() };
            while (in_flight.len() == IMPORT_REQUESTS
                || in_flight.iter().any(|earlier| !earlier.keys.is_disjoint(&keys)))
                && let Some(oldest) = in_flight.pop_front()
            {
                idle.push(finish(oldest)?);
            }
            let mut node = idle.pop().map_or_else(|| node.another_connection(), Ok)?;
            let (last_line, rows) = (batch[batch.len() - 1].line, batch.len() as u64);
            let thread = thread::Builder::new().spawn_scoped(scope, move || {
                post(&mut Retrying::new(&mut node, progress, retries), &batch, pass).map(|()| node)
            })?;
            in_flight.push_back(InFlight { keys, last_line, rows, thread });
        }
        in_flight.into_iter().try_for_each(|request| finish(request).map(drop))
    })
}

fn post(api: &mut Retrying, batch: &[Entry], pass: Pass) -> Result<()> {
    #[derive(Deserialize)]
    struct Taken {
        #[serde(rename = "users")]
        _users: u64,
    }
    let call = Call::post("/v1/users", Entry::array(batch).into());
    let reply = api.call(&call.query("check", (pass == Pass::Check).then_some("true")))?;
    match reply.item_at_fault().and_then(|(index, detail)| Some((batch.get(index)?, detail))) {
        Some((entry, detail)) => {
            Err(reply.failure_of(&detail).context(format!("line {}", entry.line)))
        }
        None => reply.json::<Taken>().map(drop),
    }
}

/// Fingerprints of the users and tokens. A row of another shape has none, as the node refuses it.
fn keys_of(batch: &[Entry]) -> HashSet<u128> {
    #[derive(Deserialize)]
    struct Row {
        user: Value,
        device: Option<Device>,
        devices: Option<Vec<Device>>,
    }
    #[derive(Deserialize)]
    struct Device {
        token: String,
    }
    let mut keys = HashSet::with_capacity(2 * batch.len());
    for row in batch.iter().filter_map(|entry| serde_json::from_str::<Row>(&entry.json).ok()) {
        let user = if let Value::String(name) = row.user { name } else { row.user.to_string() };
        keys.insert(hash_parts(&["user", &user]));
        let devices = row.device.iter().chain(row.devices.iter().flatten());
        keys.extend(devices.map(|device| hash_parts(&["token", &device.token])));
    }
    keys
}
