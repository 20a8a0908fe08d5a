//! `--ca-file`.

use crate::support::{Deployment, Ended, Identity, Process, Sink};

const COMMANDS: [&str; 3] = ["send --user u --title Hi", "trace u", "recall --campaign spring"];

fn run(deployment: &Deployment, line: &str) -> Ended {
    Process::run(&mut deployment.command(&line.split(' ').collect::<Vec<_>>()))
}

#[test]
fn a_ca_file_that_cannot_serve_is_refused_before_connecting() {
    let (deployment, sink) = (Deployment::embedded(), Sink::start());
    deployment.write("ca.pem", &Identity::new("127.0.0.1", &[]).ca_pem);
    deployment.write("notes.txt", "No certificate");
    let (plain, secure) = (sink.url(), sink.url().replace("http:", "https:"));
    for command in COMMANDS {
        for (url, file, cause) in [
            (&secure, "absent.pem", "cannot read absent.pem"),
            (&secure, "notes.txt", "no CA certificate"),
            (&plain, "ca.pem", "https://"),
        ] {
            run(&deployment, &format!("{command} --url {url} --ca-file {file}"))
                .assert_failure(2, &["--ca-file", cause]);
        }
    }
    assert!(sink.requests().is_empty());
}
