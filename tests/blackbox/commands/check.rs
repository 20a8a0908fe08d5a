//! `corelane check`.

use crate::support::{Deployment, Ended, Process, corelane};

fn check(config: &str) -> Ended {
    let deployment = Deployment::embedded();
    deployment.write("checked.toml", config);
    Process::run(&mut deployment.command(&["check", "--config", "checked.toml"]))
}

#[test]
fn check_passes_a_good_config() {
    let printed = check("[channels.log]\nkind = 'stdout'\n").assert_success();
    assert!(printed.contains("checked.toml is valid"), "{printed}");
}

#[test]
fn check_names_the_line_and_the_key_of_an_error() {
    check("shards = 1\npartitons = 4\n").assert_failure(2, &["line 2", "partitons"]);
    check("[channels.hook]\nkind = 'webhook'\nurl = 'nowhere'\n")
        .assert_failure(2, &["line 3", "channels.hook.url"]);
    check("shards = 1\n\n[kafka\n").assert_failure(2, &["line 3"]);
}

#[test]
fn check_refuses_a_missing_file() {
    let mut check = corelane(&["check", "--config", "missing.toml"]);
    Process::run(&mut check).assert_failure(2, &["missing.toml"]);
}
