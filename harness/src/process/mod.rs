//! A child process that a run starts, measures, does faults to, and always stops.

pub mod log;

use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process};

use crate::usage::ProcessSet;
use crate::{machine, wait};

const STOP_TIMEOUT: Duration = Duration::from_secs(30);
const STOP_POLL: Duration = Duration::from_millis(10);

pub struct Process {
    /// For errors.
    name: String,
    log: PathBuf,
    cpus: Vec<usize>,
    measured_in: ProcessSet,
    state: Mutex<State>,
}

struct State {
    command: Command,
    child: Child,
    is_end_expected: bool,
}

impl Process {
    pub fn start(
        name: &str,
        mut command: Command,
        log: PathBuf,
        cpus: &[usize],
        measured_in: ProcessSet,
    ) -> Result<Self> {
        let child = spawn(log::redirect(&mut command, &log)?, cpus)?;
        measured_in.add(child.id());
        let state = State { command, child, is_end_expected: false }.into();
        Ok(Self { name: name.into(), log, cpus: cpus.into(), measured_in, state })
    }

    /// The log goes on.
    pub fn start_again(&self) -> Result<()> {
        let mut state = self.state.lock();
        ensure!(state.child.try_wait()?.is_some(), "it still runs");
        (state.child, state.is_end_expected) = (spawn(&mut state.command, &self.cpus)?, false);
        self.measured_in.add(state.child.id());
        Ok(())
    }

    /// To be called before a fault ends it.
    pub fn expect_end(&self) -> Result<()> {
        self.poll()?;
        let mut state = self.state.lock();
        state.is_end_expected = true;
        self.measured_in.retire(state.child.id())
    }

    /// By a fault.
    pub fn is_down(&self) -> bool {
        self.state.lock().is_end_expected
    }

    /// `None` while it runs.
    pub fn status(&self) -> Result<Option<ExitStatus>> {
        Ok(self.state.lock().child.try_wait()?)
    }

    /// Fails if it has ended by itself.
    pub fn poll(&self) -> Result<()> {
        let mut state = self.state.lock();
        match state.child.try_wait()?.filter(|_| !state.is_end_expected) {
            Some(status) => bail!("{} ended by itself ({status})", self.name),
            None => Ok(()),
        }
    }

    pub fn signal(&self, signal: Signal) -> Result<()> {
        let child = &mut self.state.lock().child;
        // Once reaped, its id may be another process's.
        if child.try_wait()?.is_none() {
            kill_process(Pid::from_child(child), signal)?;
        }
        Ok(())
    }

    /// Sends SIGKILL, and returns once it is gone.
    pub fn kill(&self) -> Result<ExitStatus> {
        self.signal(Signal::KILL)?;
        Ok(self.state.lock().child.wait()?)
    }

    /// Fails unless it was running and ends well on SIGTERM, or a fault has left it down.
    pub fn stop(&self) -> Result<()> {
        self.poll()?;
        let (name, status) = (&self.name, self.terminate()?);
        ensure!(status.success() || self.is_down(), "{name} did not stop cleanly ({status})");
        Ok(())
    }

    fn terminate(&self) -> Result<ExitStatus> {
        self.signal(Signal::TERM)?;
        self.signal(Signal::CONT)?;
        wait::until(STOP_TIMEOUT, STOP_POLL, || self.status())?;
        self.kill()
    }

    pub fn log_end(&self) -> Result<String> {
        Ok(log::read_end(&self.log)?)
    }

    /// Adds the end of its log to the reason why a run failed.
    pub fn explain(&self, error: anyhow::Error) -> anyhow::Error {
        anyhow!("{error:#}\n{}", log::tail(&self.log))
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
            let (name, id) = (&self.name, self.state.lock().child.id());
            eprintln!("warning: {name} (process {id}) may still run: {error:#}");
        }
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    fn shell(script: &str, out: &Path, cpus: &[usize]) -> Process {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", script]);
        Process::start("it", command, out.join("engine.log"), cpus, ProcessSet::default()).unwrap()
    }

    fn ended(process: Process) -> Process {
        process.state.lock().child.wait().unwrap();
        process
    }

    #[test]
    fn a_pinned_target_has_only_its_cpus() {
        let (out, cpu) = (tempfile::tempdir().unwrap(), rustix::thread::sched_getcpu());
        let process = ended(shell("grep Cpus_allowed_list /proc/self/status", out.path(), &[cpu]));
        assert_eq!(process.log_end().unwrap(), format!("Cpus_allowed_list:\t{cpu}\n"));
    }

    #[test]
    fn a_target_that_dies_is_reported_with_its_last_words() {
        let out = tempfile::tempdir().unwrap();
        let process = ended(shell("echo cannot serve; exit 1", out.path(), &[]));
        let error = process.stop().unwrap_err();
        let explained = process.explain(error).to_string();
        let (reason, log) = explained.split_once("engine.log ends with:").unwrap();
        assert!(reason.contains("ended by itself") && log.contains("serve"), "{explained}");
    }

    #[test]
    fn an_end_is_excused_only_until_the_next_start() {
        let out = tempfile::tempdir().unwrap();
        let process = shell("exec sleep 60", out.path(), &[]);
        process.start_again().unwrap_err();
        process.expect_end().unwrap();
        process.kill().unwrap();
        assert!(process.is_down() && process.poll().is_ok() && process.stop().is_ok());
        assert!(process.measured_in.cpu_time().is_ok(), "it is still measured");

        process.start_again().unwrap();
        process.kill().unwrap();
        assert!(!process.is_down() && process.poll().is_err());
    }
}
