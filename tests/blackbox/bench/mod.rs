//! `corelane bench`, with the real targets. No test here depends on a threshold on time.

mod broadcast;
mod envelopes;
mod faults;
mod gate;
mod holding;
mod own_stack;
mod runs;
mod studies;

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::time::Duration;

use serde_json::Value;
use tempfile::TempDir;

use crate::support::{Ended, Process, corelane, wait_up_to};

/// Longer than the gate allows itself.
const TIMEOUT: Duration = Duration::from_secs(240);

const SETTINGS: &str = r#"
seed = 7
users = 200
message_bytes = 300
stall_timeout = "50s"
engine = { shards = 2, partitions = 4 }
channel = { batch = 1, max_in_flight = 20 }
sink = { latency = "1ms", capacity = 10_000, error_rate = 0.02 }
caps = [{ lane = "bulk", limit = 3, window = "7d" }]
"#;

/// The flood in small.
const FLOOD: &str = r#"
[[phases]]
name = "burst"
burst = { lane = "bulk", messages = 1000 }
rate = { critical = 20 }

[[phases]]
name = "after"
duration = "1s"
rate = { critical = 20 }
"#;

/// A folder with the scenario `small.toml`, in which commands run and leave their results in `out`.
struct Bench(TempDir);

impl Bench {
    fn new(rest_of_scenario: &str) -> Bench {
        let bench = Bench(TempDir::new().unwrap());
        bench.write("small.toml", &format!("{SETTINGS}{rest_of_scenario}"));
        bench
    }

    /// Replaces some text of the scenario.
    fn with(self, old: &str, new: &str) -> Bench {
        let scenario = self.read("small.toml");
        assert!(scenario.contains(old), "{old}");
        self.write("small.toml", &scenario.replace(old, new));
        self
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, text: &str) {
        std::fs::write(self.path(name), text).unwrap();
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.read(&format!("out/{name}"))).unwrap()
    }

    /// Makes `name` a build of the engine that first runs this sed script on its config.
    fn build(&self, name: &str, edit: &str) {
        let engine = env!("CARGO_BIN_EXE_corelane");
        let script = format!(
            "#!/bin/sh\n[ \"$1\" != serve ] || sed -i '{edit}' \"$3\"\nexec '{engine}' \"$@\"\n"
        );
        // Through another process: a file that any fork of this one holds open cannot be executed.
        let mut write = std::process::Command::new("tee");
        Process::spawn(write.arg(self.path(name)), &script).wait().assert_success();
        std::fs::set_permissions(self.path(name), PermissionsExt::from_mode(0o755)).unwrap();
    }

    /// `words` are separated by spaces.
    #[track_caller]
    fn run(&self, words: &str) -> Ended {
        let mut command = corelane(&["bench"]);
        command.args(words.split(' ')).args(["--out", "out"]).current_dir(&self.0);
        let mut process = Process::spawn(&mut command, "");
        wait_up_to(TIMEOUT, "the harness to end", || (!process.is_running()).then_some(()));
        process.wait()
    }
}
