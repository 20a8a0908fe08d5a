//! A detached process that a later command can find again, and never confuses with another.

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use procfs::process::{Process, Stat};
use procfs::sys::kernel::random::boot_id;
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};
use serde::{Deserialize, Serialize};

use crate::wait;

const EXIT_TIMEOUT: Duration = Duration::from_secs(30);
const EXIT_POLL: Duration = Duration::from_millis(10);

/// Pids are recycled, and start times count from boot, so it takes all three to name a process.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Daemon {
    pid: i32,
    start_ticks: u64,
    boot_id: String,
}

impl Daemon {
    /// Starts it in a process group of its own, out of reach of the terminal's Ctrl-C.
    pub fn spawn(command: &mut Command) -> Result<Self> {
        let boot_id = boot_id()?;
        let mut child = command.process_group(0).spawn()?;
        let pid = Pid::from_child(&child).as_raw_pid();
        let start_ticks = Process::new(pid)?.stat()?.starttime;
        // A caller that outlives the process would otherwise keep a zombie.
        thread::spawn(move || child.wait());
        Ok(Self { pid, start_ticks, boot_id })
    }

    pub fn id(&self) -> u32 {
        self.pid as u32
    }

    pub fn is_alive(&self) -> bool {
        let stat = Process::new(self.pid).and_then(|process| process.stat());
        stat.is_ok_and(|stat| stat.starttime == self.start_ticks && !has_ended(&stat))
            && boot_id().is_ok_and(|id| id == self.boot_id)
    }

    /// Returns once it is gone. There is no graceful stop, as its data is about to be removed.
    pub fn kill(&self) -> Result<()> {
        let pid = Pid::from_raw(self.pid.max(0)).context("the recorded pid is not valid")?;
        // Opened before the check, so that the signal goes to the process that was checked.
        let handle = pidfd_open(pid, PidfdFlags::empty());
        if !self.is_alive() {
            return Ok(());
        }
        match handle.and_then(|handle| pidfd_send_signal(handle, Signal::KILL)) {
            Ok(()) | Err(Errno::SRCH) => {}
            Err(error) => return Err(error).context(format!("cannot signal process {}", self.pid)),
        }
        let end = wait::until(EXIT_TIMEOUT, EXIT_POLL, || Ok((!self.is_alive()).then_some(())));
        end?.with_context(|| format!("process {} does not end", self.pid))
    }
}

/// A zombie's other threads may still hold its ports and files.
fn has_ended(stat: &Stat) -> bool {
    stat.state == 'Z' && stat.num_threads == 1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_process_that_was_started_is_killed() {
        let process = Daemon::spawn(Command::new("sleep").arg("60")).unwrap();
        let stat = Process::new(process.pid).unwrap().stat().unwrap();
        assert_eq!(process.start_ticks, stat.starttime);
        let earlier_owners_of_the_pid = [
            Daemon { start_ticks: process.start_ticks - 1, ..process.clone() },
            Daemon { boot_id: "an earlier boot".to_owned(), ..process.clone() },
        ];
        for earlier in earlier_owners_of_the_pid {
            assert!(!earlier.is_alive());
            earlier.kill().unwrap();
            assert!(process.is_alive());
        }
        process.kill().unwrap();
        assert!(!process.is_alive());
        process.kill().unwrap();
    }

    #[test]
    fn a_zombie_has_ended_once_its_last_thread_has() {
        let ended = |(state, threads)| {
            let mut stat = Process::myself().unwrap().stat().unwrap();
            (stat.state, stat.num_threads) = (state, threads);
            has_ended(&stat)
        };
        assert_eq!([('S', 1), ('Z', 4), ('Z', 1)].map(ended), [false, false, true]);
    }
}
