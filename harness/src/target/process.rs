//! Starts the target, watches it, and always stops it.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process};

use crate::machine;

pub const LOG_FILE: &str = "engine.log";
const STOP_TIMEOUT: Duration = Duration::from_secs(30);
const STOP_POLL: Duration = Duration::from_millis(10);
const TAIL_BYTES: u64 = 64 << 10;
const TAIL_LINES: usize = 20;

pub struct Process {
    child: Child,
    command: Command,
    cpus: Vec<usize>,
    log: PathBuf,
}

impl Process {
    /// Leaves its log in `out`.
    pub fn start(mut command: Command, out: &Path, cpus: &[usize]) -> Result<Self> {
        let log = out.join(LOG_FILE);
        let output = File::create(&log)?;
        command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output);
        Ok(Self { child: spawn(&mut command, cpus)?, command, cpus: cpus.to_vec(), log })
    }

    /// Once it has ended. The log goes on.
    pub fn start_again(&mut self) -> Result<()> {
        self.child = spawn(&mut self.command, &self.cpus)?;
        Ok(())
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// `None` while it runs.
    pub fn status(&mut self) -> Result<Option<ExitStatus>> {
        Ok(self.child.try_wait()?)
    }

    /// Sends SIGKILL, and returns once the target is gone.
    pub fn kill(&mut self) -> Result<()> {
        self.child.kill()?;
        Ok(self.child.wait().map(drop)?)
    }

    /// Fails if the target has ended.
    pub fn poll(&mut self) -> Result<()> {
        match self.child.try_wait()? {
            Some(status) => bail!("the target ended by itself ({status})"),
            None => Ok(()),
        }
    }

    /// Fails unless the target was running, and ends well on SIGTERM.
    pub fn stop(&mut self) -> Result<()> {
        self.poll()?;
        let status = self.terminate()?;
        ensure!(status.success(), "the target did not stop cleanly ({status})");
        Ok(())
    }

    /// Its connections break a moment before its end shows, and the end is the better reason.
    pub fn end_or(&mut self, error: anyhow::Error) -> anyhow::Error {
        std::thread::sleep(10 * STOP_POLL);
        self.poll().err().unwrap_or(error)
    }

    /// Adds the target's last words to the reason why a run failed.
    pub fn explain(&self, error: anyhow::Error) -> anyhow::Error {
        let tail = self.log_tail().unwrap_or_else(|unreadable| unreadable.to_string());
        let lines: Vec<_> = tail.lines().collect();
        let last = lines[lines.len().saturating_sub(TAIL_LINES)..].join("\n  ");
        anyhow::anyhow!("{error:#}\n{} ends with:\n  {last}", self.log.display())
    }

    pub fn signal(&mut self, signal: Signal) -> Result<()> {
        // Once reaped, its id may be another process's.
        if self.child.try_wait()?.is_none() {
            kill_process(Pid::from_child(&self.child), signal)?;
        }
        Ok(())
    }

    fn terminate(&mut self) -> Result<ExitStatus> {
        self.signal(Signal::TERM)?;
        self.signal(Signal::CONT)?;
        let began = Instant::now();
        while self.child.try_wait()?.is_none() && began.elapsed() < STOP_TIMEOUT {
            std::thread::sleep(STOP_POLL);
        }
        self.child.kill()?;
        Ok(self.child.wait()?)
    }

    pub fn log_tail(&self) -> Result<String> {
        let mut file = File::open(&self.log)?;
        file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(TAIL_BYTES)))?;
        let mut tail = Vec::new();
        file.take(TAIL_BYTES).read_to_end(&mut tail)?;
        Ok(String::from_utf8_lossy(&tail).into_owned())
    }
}

fn spawn(command: &mut Command, cpus: &[usize]) -> Result<Child> {
    // A child has the CPUs of the thread that starts it.
    let spawn = || machine::pin_thread(cpus).and_then(|()| Ok(command.spawn()?));
    std::thread::scope(|scope| scope.spawn(spawn).join())
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        .with_context(|| format!("start {}", command.get_program().display()))
}

impl Drop for Process {
    fn drop(&mut self) {
        if let Err(error) = self.terminate() {
            eprintln!("warning: the target (process {}) may still run: {error:#}", self.id());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shell(script: &str, out: &Path, cpus: &[usize]) -> Process {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", script]);
        let mut process = Process::start(command, out, cpus).unwrap();
        process.child.wait().unwrap();
        process
    }

    #[test]
    fn a_pinned_target_has_only_its_cpus() {
        let (out, cpu) = (tempfile::tempdir().unwrap(), rustix::thread::sched_getcpu());
        let process = shell("grep Cpus_allowed_list /proc/self/status", out.path(), &[cpu]);
        assert_eq!(process.log_tail().unwrap(), format!("Cpus_allowed_list:\t{cpu}\n"));
    }

    #[test]
    fn a_target_that_dies_is_reported_with_its_last_words() {
        let out = tempfile::tempdir().unwrap();
        let mut process = shell("echo cannot serve; exit 1", out.path(), &[]);
        let error = process.stop().unwrap_err();
        let explained = process.explain(error).to_string();
        let (reason, log) = explained.split_once("engine.log ends with:").unwrap();
        assert!(reason.contains("ended by itself") && log.contains("serve"), "{explained}");
    }
}
