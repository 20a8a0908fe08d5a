//! Starts the engine, watches it, and always stops it.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process};

const STOP_TIMEOUT: Duration = Duration::from_secs(30);
const STOP_POLL: Duration = Duration::from_millis(10);
const TAIL_BYTES: u64 = 64 << 10;
const TAIL_LINES: usize = 20;

pub struct Process {
    child: Child,
    log: PathBuf,
}

impl Process {
    /// Leaves the configuration and the engine's log in `out`.
    pub fn start(binary: &Path, config: &str, out: &Path) -> Result<Self> {
        let (config_file, log) = (out.join("engine.toml"), out.join("engine.log"));
        std::fs::write(&config_file, config)?;
        let output = File::create(&log)?;
        let child = Command::new(binary)
            .args(["serve", "--config"])
            .arg(config_file)
            .stdin(Stdio::null())
            .stdout(output.try_clone()?)
            .stderr(output)
            .spawn()
            .with_context(|| format!("start {}", binary.display()))?;
        Ok(Self { child, log })
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Where the engine listens, once its log says so.
    pub fn address(&self) -> Result<Option<SocketAddr>> {
        Ok(announced_address(&self.read_tail()?))
    }

    /// Fails if the engine has ended.
    pub fn poll(&mut self) -> Result<()> {
        match self.child.try_wait()? {
            Some(status) => bail!("the engine ended by itself ({status})"),
            None => Ok(()),
        }
    }

    /// Fails unless the engine was running, and ends well on SIGTERM.
    pub fn stop(&mut self) -> Result<()> {
        self.poll()?;
        let status = self.terminate()?;
        ensure!(status.success(), "the engine did not stop cleanly ({status})");
        Ok(())
    }

    /// Its connections break a moment before its end shows, and the end is the better reason.
    pub fn end_or(&mut self, error: anyhow::Error) -> anyhow::Error {
        std::thread::sleep(10 * STOP_POLL);
        self.poll().err().unwrap_or(error)
    }

    /// Adds the engine's last words to the reason why a run failed.
    pub fn explain(&self, error: anyhow::Error) -> anyhow::Error {
        let tail = self.read_tail().unwrap_or_else(|unreadable| unreadable.to_string());
        let lines: Vec<_> = tail.lines().collect();
        let last = lines[lines.len().saturating_sub(TAIL_LINES)..].join("\n  ");
        anyhow::anyhow!("{error:#}\n{} ends with:\n  {last}", self.log.display())
    }

    fn terminate(&mut self) -> Result<ExitStatus> {
        // Once reaped, its id may be another process's.
        if self.child.try_wait()?.is_none() {
            kill_process(Pid::from_child(&self.child), Signal::TERM)?;
        }
        let began = Instant::now();
        while self.child.try_wait()?.is_none() && began.elapsed() < STOP_TIMEOUT {
            std::thread::sleep(STOP_POLL);
        }
        self.child.kill()?;
        Ok(self.child.wait()?)
    }

    fn read_tail(&self) -> Result<String> {
        let mut file = File::open(&self.log)?;
        file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(TAIL_BYTES)))?;
        let mut tail = Vec::new();
        file.take(TAIL_BYTES).read_to_end(&mut tail)?;
        Ok(String::from_utf8_lossy(&tail).into_owned())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if let Err(error) = self.terminate() {
            eprintln!("warning: the engine (process {}) may still run: {error:#}", self.id());
        }
    }
}

fn announced_address(log: &str) -> Option<SocketAddr> {
    let (_, rest) = log.split_once("listening on http://")?;
    let end = rest.find(|letter: char| !letter.is_ascii_digit() && !".:".contains(letter))?;
    rest[..end].parse().ok().filter(|address: &SocketAddr| address.ip().is_loopback())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_loopback_address_counts() {
        let found = announced_address("INFO listening on http://127.0.0.1:4321 shards=2\n");
        assert_eq!(found, "127.0.0.1:4321".parse().ok());
        assert_eq!(announced_address("listening on http://127.0.0.1:43"), None);
        assert_eq!(announced_address("listening on http://192.0.2.1:80\n"), None);
    }

    #[test]
    fn an_engine_that_dies_is_reported_with_its_last_words() {
        let out = tempfile::tempdir().unwrap();
        // A shell finds no script called `serve`, says so, and fails.
        let mut process = Process::start(Path::new("/bin/sh"), "", out.path()).unwrap();
        process.child.wait().unwrap();
        let error = process.stop().unwrap_err();
        let explained = process.explain(error).to_string();
        let (reason, log) = explained.split_once("engine.log ends with:").unwrap();
        assert!(reason.contains("ended by itself") && log.contains("serve"), "{explained}");
    }
}
