//! The `apns` and `fcm` channels.

mod credentials;
mod frames;
mod outages;
mod pushy;
mod replies;
mod requests;
mod routes;
mod sizes;
mod streams;

use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Deployment, Process, With, message};

/// For a user, and with an id, that are named after the token.
fn push(token: &str, lane: &str) -> Value {
    message(token, lane, token).with(json!({ "tokens": [token], "title": token }))
}

fn pushes(count: usize, lane: &str) -> Vec<Value> {
    (0..count).map(|number| push(&format!("{lane}-{number}"), lane)).collect()
}

/// Runs in the deployment's folder. No word of `line` holds a space.
#[track_caller]
fn openssl(deployment: &Deployment, line: &str) {
    let mut command = Command::new("openssl");
    Process::run(command.args(line.split(' ')).current_dir(deployment.folder())).assert_success();
}
