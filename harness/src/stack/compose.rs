//! Runs the servers as containers, from the project's compose file.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use super::{Cache, Record, Server};
use crate::files;
use crate::process::log;

const COMPOSE_FILE: &str = include_str!("../../stack/compose.yaml");

/// Whether Docker has both the compose plugin and an engine that answers.
pub fn is_available() -> bool {
    [["compose", "version"].as_slice(), &["info"]].into_iter().all(|arguments| {
        Command::new("docker").args(arguments).output().is_ok_and(|output| output.status.success())
    })
}

pub fn start(cache: &Cache, record: &Record) -> Result<()> {
    files::replace(&file(cache), COMPOSE_FILE)?;
    log::run(compose(cache, record).args(["up", "--detach"]), &cache.log("compose-up"))
}

pub fn living(cache: &Cache, record: &Record) -> Result<Vec<Server>> {
    let log = cache.log("compose-ps");
    log::run(compose(cache, record).args(["ps", "--services", "--status", "running"]), &log)
        .with_context(|| advice_without_engine(cache))?;
    let listing = fs::read_to_string(log)?;
    let is_listed = |server: &Server| listing.lines().any(|line| line == server.to_string());
    Ok(Server::ALL.into_iter().filter(is_listed).collect())
}

/// Copies a container's output to where the server's log would be if it were a process.
pub fn save_log(cache: &Cache, record: &Record, server: Server) -> Result<()> {
    let arguments = ["logs", "--no-color", "--no-log-prefix", server.into()];
    log::run(compose(cache, record).args(arguments), &cache.log(server))
}

pub fn stop(cache: &Cache, record: &Record) -> Result<()> {
    // An `up` that was interrupted may not have written it.
    files::replace(&file(cache), COMPOSE_FILE)?;
    let arguments = ["down", "--volumes", "--timeout", "0"];
    log::run(compose(cache, record).args(arguments), &cache.log("compose-down"))
        .with_context(|| advice_without_engine(cache))
}

fn advice_without_engine(cache: &Cache) -> String {
    format!(
        "cannot reach the stack's containers: start Docker, or remove {} if they are gone for good",
        cache.stack().display()
    )
}

/// The project is named by the stack's id, so no command can reach anyone else's containers.
fn compose(cache: &Cache, record: &Record) -> Command {
    let mut command = Command::new("docker");
    command.args(["compose", "--project-name", &record.id, "--file"]).arg(file(cache));
    command
        .env("CORELANE_STACK_ID", &record.id)
        .env("CORELANE_KAFKA_PORT", record.ports.kafka.to_string())
        .env("CORELANE_MONGODB_PORT", record.ports.mongodb.to_string())
        .env("CORELANE_REDIS_PORT", record.ports.redis.to_string());
    command
}

fn file(cache: &Cache) -> PathBuf {
    cache.stack().join("compose.yaml")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stack::{kafka, mongo, redis};

    fn assert_has_line(expected: &str) {
        let found = COMPOSE_FILE.lines().any(|line| line.trim().replace('"', "") == expected);
        assert!(found, "compose.yaml lacks `{expected}`");
    }

    #[test]
    fn containers_have_the_versions_of_the_processes() {
        assert_has_line(&format!("image: apache/kafka:{}", kafka::VERSION));
        assert_has_line(&format!("image: mongo:{}", mongo::VERSION));
        assert_has_line(&format!("image: redis:{}", redis::VERSION));
    }

    #[test]
    fn containers_have_the_settings_of_the_processes() {
        for setting in kafka::SETTINGS.lines().filter(|l| !l.is_empty() && !l.starts_with('#')) {
            let (key, value) = setting.split_once('=').unwrap();
            assert_has_line(&format!("KAFKA_{}: {value}", key.to_uppercase().replace('.', "_")));
        }
        for option in kafka::JVM_OPTIONS {
            assert!(COMPOSE_FILE.split_whitespace().any(|word| word == option), "{option}");
        }
        for option in mongo::SETTINGS {
            assert_has_line(&format!("- {option}"));
        }
    }

    #[test]
    fn ports_are_published_on_loopback_only() {
        let port_lists: Vec<_> = COMPOSE_FILE.split("ports:\n").skip(1).collect();
        assert_eq!(port_lists.len(), Server::ALL.len());
        for list in port_lists {
            for port in list.lines().map_while(|line| line.trim().strip_prefix("- ")) {
                assert!(port.starts_with("127.0.0.1:"), "{port}");
            }
        }
    }
}
