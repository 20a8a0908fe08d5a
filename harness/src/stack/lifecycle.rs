//! Takes a stack from down to up and back, whichever way its servers run.

use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Context, Result, bail};

use super::daemon::Daemon;
use super::install::Programs;
use super::record::Runner;
use super::{Cache, Endpoints, Record, Server, compose, kafka, mongo, redis};
use crate::files;
use crate::process::log;

/// Far above the usual few seconds, for a machine that is busy compiling.
pub const READY_TIMEOUT: Duration = Duration::from_secs(120);
pub const READY_POLL: Duration = Duration::from_millis(200);

/// Starts the local stack unless it is up, and returns once every server answers.
pub fn up() -> Result<Endpoints> {
    let cache = &Cache::locate()?;
    let _lock = cache.lock()?;
    if let Some(record) = Record::load(cache)? {
        if living(cache, &record)?.len() == Server::ALL.len() {
            // It may be in use and merely slow, so only the user may throw it away.
            let advice = "the stack runs but does not answer; `corelane bench stack down` ends it";
            return make_ready(cache, &record).context(advice);
        }
        eprintln!(
            "Not all of the last stack's servers are running; replacing it with an empty one"
        );
        remove(cache, &record)?;
    }
    if wants_containers()? {
        start(cache, Runner::Compose, |record| {
            eprintln!("Starting Kafka, MongoDB and Redis with Docker; a first start pulls images");
            compose::start(cache, record)
        })
    } else {
        let programs = Programs::find_or_install(cache)?;
        start(cache, Runner::Processes(Vec::new()), |record| {
            eprintln!("Starting Kafka, MongoDB and Redis as processes");
            start_processes(&programs, cache, record)
        })
    }
}

/// Stops what [`up`] started and removes its data.
pub fn down() -> Result<()> {
    let cache = &Cache::locate()?;
    let _lock = cache.lock()?;
    let Some(record) = Record::load(cache)? else { return Ok(()) };
    remove(cache, &record).inspect(|()| eprintln!("Stopped the local stack"))
}

fn wants_containers() -> Result<bool> {
    match env::var_os("CORELANE_STACK_RUNNER").unwrap_or_default().to_string_lossy().as_ref() {
        "" => Ok(compose::is_available()),
        "compose" => Ok(true),
        "processes" => Ok(false),
        other => bail!("CORELANE_STACK_RUNNER must be `compose` or `processes`, not `{other}`"),
    }
}

/// Ends with a stack that answers, or with nothing running.
fn start(
    cache: &Cache,
    runner: Runner,
    launch: impl FnOnce(&mut Record) -> Result<()>,
) -> Result<Endpoints> {
    let mut record = Record::new(runner)?;
    // An interrupted `down` may have removed the record but not yet the data.
    files::remove(&cache.stack())?;
    record.save(cache)?;
    launch(&mut record).and_then(|()| make_ready(cache, &record)).inspect_err(|_| {
        if let Err(error) = remove(cache, &record) {
            eprintln!("Cleaning up failed too: {error:#}");
        }
    })
}

/// Saves the record after each process, so that `down` finds it even if `up` is interrupted.
fn start_processes(programs: &Programs, cache: &Cache, record: &mut Record) -> Result<()> {
    let mut started = Vec::new();
    for server in Server::ALL {
        let (folder, log) = (cache.stack().join(server.to_string()), cache.log(server));
        files::create_folder(&folder)?;
        let Record { id, ports, .. } = &*record;
        let mut command = match server {
            Server::Kafka => {
                programs.broker.prepare(&kafka::local_settings(ports), id, &folder, &log)?
            }
            Server::Mongodb => mongo::command(&programs.mongod, ports.mongodb, id),
            Server::Redis => redis::command(&programs.redis_server, ports.redis, id),
        };
        let process = Daemon::spawn(log::redirect(command.current_dir(&folder), &log)?)
            .with_context(|| format!("cannot run {}", command.get_program().display()))?;
        started.push((server, process));
        record.runner = Runner::Processes(started.clone());
        record.save(cache)?;
    }
    Ok(())
}

fn make_ready(cache: &Cache, record: &Record) -> Result<Endpoints> {
    let deadline = Instant::now() + READY_TIMEOUT;
    for server in Server::ALL {
        while let Err(cause) = server.prepare(record).and_then(|()| server.probe(record)) {
            let living = living(cache, record)?;
            if let Some(dead) = Server::ALL.into_iter().find(|server| !living.contains(server)) {
                bail!("{dead} exited\n{}", log_tail(cache, record, dead)?);
            }
            if Instant::now() > deadline {
                let tail = log_tail(cache, record, server)?;
                bail!("{server} was not ready within {READY_TIMEOUT:?}: {cause:#}\n{tail}");
            }
            thread::sleep(READY_POLL);
        }
        eprintln!("{server} answers on {}", server.address(record));
    }
    files::replace(&cache.engine_config(), &record.engine_config()).map(|()| record.endpoints())
}

fn living(cache: &Cache, record: &Record) -> Result<Vec<Server>> {
    let Runner::Processes(all) = &record.runner else { return compose::living(cache, record) };
    Ok(all.iter().filter(|(_, process)| process.is_alive()).map(|&(server, _)| server).collect())
}

fn log_tail(cache: &Cache, record: &Record, server: Server) -> Result<String> {
    if record.runner == Runner::Compose {
        compose::save_log(cache, record, server)?;
    }
    Ok(log::tail(&cache.log(server)))
}

/// The record goes only after the servers, so that a failed stop can be tried again.
fn remove(cache: &Cache, record: &Record) -> Result<()> {
    match &record.runner {
        Runner::Compose => compose::stop(cache, record)?,
        Runner::Processes(all) => {
            // It tries every process before it reports a failure.
            let outcomes = Vec::from_iter(all.iter().map(|(_, process)| process.kill()));
            outcomes.into_iter().collect::<Result<()>>()?;
        }
    }
    files::remove(&cache.stack())
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;
    use crate::stack::record::Ports;

    #[test]
    fn a_failed_start_quotes_the_log_and_leaves_nothing_behind() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache::at(folder.path().into());
        let scripts = ["exec sleep 60", "echo disk full", "exec sleep 60"];
        let mut processes = Vec::new();

        let failure = start(&cache, Runner::Processes(Vec::new()), |record| {
            for (server, script) in Server::ALL.into_iter().zip(scripts) {
                let mut shell = Command::new("sh");
                log::redirect(shell.args(["-c", script]), &cache.log(server))?;
                processes.push((server, Daemon::spawn(&mut shell)?));
            }
            record.runner = Runner::Processes(processes.clone());
            // Nothing can listen on port 0, so the probes reach no real server.
            record.ports = Ports { kafka: 0, kafka_controller: 0, mongodb: 0, redis: 0 };
            Ok(())
        });

        let message = failure.err().unwrap().to_string();
        assert!(message.starts_with("mongodb exited"), "{message}");
        assert!(message.ends_with("mongodb.log ends with:\n  disk full"), "{message}");
        assert!(processes.iter().all(|(_, process)| !process.is_alive()));
        assert!(!cache.stack().exists());
        assert!(cache.log("mongodb").exists());
    }
}
