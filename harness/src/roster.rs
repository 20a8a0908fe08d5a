//! The processes that are measured under one name, while faults end some and start others.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::Result;

use crate::machine::{self, Memory};

#[derive(Clone, Default)]
pub struct Roster(Arc<Mutex<Entries>>);

#[derive(Default)]
struct Entries {
    pids: Vec<u32>,
    cpu_of_retired: Duration,
}

impl Roster {
    pub fn of(pid: u32) -> Self {
        let roster = Self::default();
        roster.enlist(pid);
        roster
    }

    pub fn enlist(&self, pid: u32) {
        lock(&self.0).pids.push(pid);
    }

    /// To be called while the process still runs.
    pub fn retire(&self, pid: u32) -> Result<()> {
        let mut entries = lock(&self.0);
        entries.cpu_of_retired += machine::cpu_time(pid)?;
        entries.pids.retain(|&other| other != pid);
        Ok(())
    }

    pub fn cpu_time(&self) -> Result<Duration> {
        let entries = lock(&self.0);
        let living = entries.pids.iter().map(|&pid| machine::cpu_time(pid));
        living.chain([Ok(entries.cpu_of_retired)]).sum()
    }

    pub fn memory(&self) -> Result<Memory> {
        lock(&self.0).pids.iter().try_fold(Memory::default(), |sum, &pid| {
            let own = machine::memory(pid)?;
            Ok(Memory {
                resident_bytes: sum.resident_bytes + own.resident_bytes,
                peak_bytes: sum.peak_bytes + own.peak_bytes,
            })
        })
    }
}

/// Also after a panic on another thread, since processes must still be ended.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
