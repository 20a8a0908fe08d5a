//! `corelane completions`.

use std::process::Command;

use crate::support::{Deployment, Process, corelane};

#[test]
fn bash_completes_commands_options_and_values() {
    let deployment = Deployment::embedded();
    let script = Process::run(&mut corelane(&["completions", "bash"])).assert_success();
    let script = deployment.write("corelane.bash", &script);
    // What bash does at a tab after the last of these words.
    let tab = r#"source "$0"; COMP_WORDS=(corelane "$@"); COMP_CWORD=$#
        _corelane corelane "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo -n "${COMPREPLY[*]}""#;
    for (typed, offered) in [
        ("se", "serve send"),
        ("trace --ca", "--ca-file"),
        ("bench stack u", "up"),
        ("bench run --target sh", "shared-queue"),
    ] {
        let mut bash = Command::new("bash");
        bash.args(["-c", tab]).arg(&script).args(typed.split(' '));
        assert_eq!(Process::run(&mut bash).assert_success(), offered);
    }
}

#[test]
fn each_shell_has_a_script_and_an_unknown_one_gets_the_list() {
    for shell in ["zsh", "fish", "elvish", "PowerShell"] {
        let script = Process::run(&mut corelane(&["completions", shell])).assert_success();
        assert!(script.contains("users-file"), "{shell}");
    }
    Process::run(&mut corelane(&["completions", "csh"])).assert_failure(2, &["bash", "zsh"]);
}

#[test]
fn a_script_that_cannot_be_written_is_a_failure_unless_its_reader_left() {
    let (reader, closed_pipe) = std::io::pipe().unwrap();
    drop(reader);
    let ended = corelane(&["completions", "bash"]).stdout(closed_pipe).output().unwrap();
    assert_eq!((ended.status.code(), ended.stderr), (Some(0), Vec::new()));

    let full_disk = std::fs::File::options().write(true).open("/dev/full").unwrap();
    let ended = corelane(&["completions", "bash"]).stdout(full_disk).output().unwrap();
    assert_eq!(ended.status.code(), Some(1));
}
