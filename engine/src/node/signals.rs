//! SIGTERM and SIGINT stop the node. SIGHUP has it read its config again.

use std::sync::Arc;
use std::time::Duration;

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use super::Status;
use crate::config::{Config, Live};
use crate::fatal;
use crate::ring::{Doorbell, Receiver, ring};

pub fn watch_for_stop(
    status: Arc<Status>,
    bell: Doorbell,
    patience: Duration,
) -> std::io::Result<()> {
    let mut signals = Signals::new([SIGTERM, SIGINT])?;
    let give_up = |why| fatal::exit(format!("{why}; the next start repeats the last sends"));
    std::thread::Builder::new().name("signals".into()).spawn(move || {
        signals.forever().next();
        tracing::info!("stopping: finishing the requests in flight");
        status.stop();
        bell.ring();
        std::thread::spawn(move || {
            std::thread::sleep(patience);
            give_up("could not commit in time")
        });
        signals.forever().next();
        give_up("stopped at once by a second signal")
    })?;
    Ok(())
}

/// Must come before the slow part of a start, since SIGHUP would otherwise end the process.
pub fn watch_for_reloads(
    config: Arc<Config>,
    load: impl Fn() -> anyhow::Result<Config> + Send + 'static,
    status: Arc<Status>,
    shard_bells: &[Doorbell],
) -> std::io::Result<Vec<Receiver<Live>>> {
    let mut signals = Signals::new([SIGHUP])?;
    let (mut shards, receivers): (Vec<_>, _) = shard_bells.iter().map(|bell| ring(1, bell)).unzip();
    std::thread::Builder::new().name("reload".into()).spawn(move || {
        let mut in_force = config.live.clone();
        for _ in signals.forever() {
            let (live, waiting) = match load().and_then(|new| config.reloaded(&in_force, new)) {
                Ok(reloaded) => reloaded,
                Err(error) => {
                    tracing::error!(
                        "the config was not reloaded, and the old one stays: {error:#}"
                    );
                    status.refused_reloads.add(1);
                    continue;
                }
            };
            shards.iter_mut().for_each(|shard| shard.send(live.clone()));
            in_force = live;
            while !shards.iter().all(|shard| shard.is_empty() || shard.is_abandoned()) {
                std::thread::sleep(Duration::from_millis(1));
            }
            if !waiting.is_empty() {
                tracing::warn!("changes to `{}` need a restart", waiting.join("`, `"));
            }
            tracing::info!("reloaded the config");
            status.reloads.add(1);
        }
    })?;
    Ok(receivers)
}
