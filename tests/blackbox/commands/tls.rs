//! `--ca-file`.

use crate::support::{Deployment, Ended, Identity, Process, Sink, wait_for};

const COMMANDS: [&str; 3] = ["send --user u --title Hi", "trace u", "recall --campaign spring"];

fn run(deployment: &Deployment, line: &str) -> Ended {
    Process::run(&mut deployment.command(&line.split(' ').collect::<Vec<_>>()))
}

#[test]
fn a_node_is_trusted_only_by_its_own_ca_and_under_its_own_name() {
    let identity = Identity::new("127.0.0.1", &[]);
    let deployment = Deployment::embedded()
        .with("tls = { certificate_file = 'node.pem', key_file = 'node.key' }");
    deployment.write("node.pem", &identity.cert_pem);
    deployment.write("node.key", &identity.key_pem);
    deployment.write("ca.pem", &identity.ca_pem);
    deployment.write("other.pem", &Identity::new("127.0.0.1", &[]).ca_pem);
    let node = Process::spawn(&mut deployment.serve(&[]), "");
    let url = wait_for("the node to listen", || {
        Some(node.stderr().split_once("listening on ")?.1.split_once(' ')?.0.to_owned())
    });
    wait_for("the node to serve the user", || {
        let mut trace = deployment.command(&["trace", "u", "--url", &url]);
        Process::run(trace.env("CORELANE_CA_FILE", "ca.pem")).code.filter(|&code| code == 0)
    });

    let misnamed = url.replace("127.0.0.1", "localhost");
    for command in COMMANDS {
        run(&deployment, &format!("{command} --url {url} --ca-file ca.pem")).assert_success();
        for options in [
            format!("--url {url}"),
            format!("--url {url} --ca-file other.pem"),
            format!("--url {misnamed} --ca-file ca.pem"),
        ] {
            run(&deployment, &format!("{command} {options}")).assert_failure(1, &["certificate"]);
        }
    }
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
