//! The commands other than `serve` and `bench`, with their exit codes.

mod campaign;
mod check;
mod completions;
mod encodings;
mod recall;
mod send;
mod tls;
mod trace;
mod users;
mod users_file;

use std::process::Command;

use serde_json::Value;

use crate::support::{Deployment, Node, wait_until};

const TEMPLATE: &str = "[templates.sale]\ntitle = 'Hi {{ name }}'\nbody = 'Use {{ code }}'";

/// Runs in the deployment's folder. No word of `line` holds a space.
fn client(deployment: &Deployment, node: &Node, line: &str) -> Command {
    let mut command = deployment.command(&line.split(' ').collect::<Vec<_>>());
    command.args(["--url", &format!("http://{}", node.address)]);
    command
}

fn json(printed: &str) -> Value {
    serde_json::from_str(printed).unwrap_or_else(|error| panic!("{error}: {printed}"))
}

/// Of the user's newest message.
#[track_caller]
fn await_status(node: &Node, user: &str, status: &str) {
    wait_until(&format!("the message of {user} to be {status}"), || {
        let trace = node.get(&format!("/v1/users/{user}/messages")).send();
        json(&trace.body)["messages"][0]["status"] == status
    });
}
