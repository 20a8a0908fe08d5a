//! Puts the commit into `corelane --version`, from where the harness copies it into its results.

use std::path::Path;
use std::process::Command;

fn git(arguments: &[&str]) -> Option<String> {
    let output = Command::new("git").arg("--no-optional-locks").args(arguments).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

fn main() {
    let sources = ["src", "engine", "harness", "Cargo.toml", "Cargo.lock"];
    // A copy inside someone else's repository must not take that one's commit.
    let commit = git(&["rev-parse", "--short=12", "HEAD"]).filter(|_| Path::new(".git").exists());
    let mut version = env!("CARGO_PKG_VERSION").to_owned();
    if let Some(commit) = commit {
        let changes = git(&[&["status", "--porcelain", "--"], &sources[..]].concat());
        let mark = if changes.is_some_and(|changes| !changes.is_empty()) { "-dirty" } else { "" };
        version += &format!(" (commit {commit}{mark})");
    }
    println!("cargo::rustc-env=CORELANE_VERSION={version}");
    let history = ["HEAD", "logs/HEAD"].map(|file| git(&["rev-parse", "--git-path", file]));
    for path in history.iter().flatten().map(String::as_str).chain(sources) {
        if Path::new(path).exists() {
            println!("cargo::rerun-if-changed={path}");
        }
    }
}
