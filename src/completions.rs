//! `corelane completions`.

use std::io::{self, Write};
use std::process::ExitCode;

use clap_complete::Shell;

pub fn print(shell: Shell, mut command: clap::Command) -> ExitCode {
    // The generator panics if a write fails, so it writes to memory.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, env!("CARGO_BIN_NAME"), &mut script);
    match io::stdout().write_all(&script) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            eprintln!("corelane: cannot print the script: {error}");
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}
