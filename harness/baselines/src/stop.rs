//! Ends a baseline, on SIGTERM or on the first failure of any thread.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};

use anyhow::{Context, Result};
use signal_hook::consts::SIGTERM;
use signal_hook::iterator::{Handle, Signals};

#[derive(Clone)]
pub struct Stop {
    is_requested: Arc<AtomicBool>,
    failure: mpsc::SyncSender<anyhow::Error>,
    signals: Handle,
}

/// The main thread's end of a [`Stop`].
pub struct Watch {
    stop: Stop,
    failure: mpsc::Receiver<anyhow::Error>,
    signals: Signals,
}

impl Stop {
    pub fn is_requested(&self) -> bool {
        self.is_requested.load(Ordering::Acquire)
    }

    pub fn on_error(&self, result: Result<()>) {
        if let Err(error) = result {
            // Only the first is kept: the others tend to follow from it.
            _ = self.failure.try_send(error);
            self.is_requested.store(true, Ordering::Release);
            self.signals.close();
        }
    }
}

impl Watch {
    pub fn new() -> Result<Watch> {
        let signals = Signals::new([SIGTERM]).context("listen for SIGTERM")?;
        let (sender, failure) = mpsc::sync_channel(1);
        let stop =
            Stop { is_requested: Arc::default(), failure: sender, signals: signals.handle() };
        Ok(Watch { stop, failure, signals })
    }

    pub fn stop(&self) -> Stop {
        self.stop.clone()
    }

    /// Blocks until it is time to stop.
    pub fn wait(&mut self) {
        self.signals.forever().next();
        self.stop.is_requested.store(true, Ordering::Release);
    }

    pub fn verdict(self) -> Result<()> {
        self.failure.try_recv().map_or(Ok(()), Err)
    }
}
