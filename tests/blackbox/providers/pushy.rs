//! Delivery to pushy's `MockApnsServer`, which others wrote to Apple's rules.

use std::process::Command;

use rcgen::{KeyPair, PKCS_ECDSA_P256_SHA256};
use serde_json::{Value, json};

use super::openssl;
use crate::support::{Apns, Deployment, Identity, Process, With, message, wait_for};

const FOREIGN_TOPIC: &str = "com.example.other";
const LIVE: &str = "740f4707bebcf74f9b7c25d48e3358945f6aa01da5ddb387462c7eaf61bb78ad";
const DEAD: &str = "00fc13adff785122b4ad28809a3420982341241421348097878e577c991de8f0";

/// Writes the credentials into the deployment's folder, and returns the server and its port.
fn start_server(deployment: &Deployment) -> (Process, u16) {
    let identity = Identity::new("127.0.0.1", &[]);
    deployment.write("ca.pem", &identity.ca_pem);
    deployment.write("server.pem", &identity.cert_pem);
    deployment.write("server.key", &identity.key_pem);
    let key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256).unwrap();
    deployment.write("key.p8", &key.serialize_pem());
    deployment.write("public.pem", &key.public_key_pem());
    deployment.write(
        "other.p8",
        &KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256).unwrap().serialize_pem(),
    );
    let export = "pkcs12 -export -in client.pem -inkey client.key -passout pass:sesame";
    for line in [
        &format!(
            "req -x509 -newkey rsa:2048 -nodes -keyout client.key -out client.pem -subj /UID={}/CN=Push \
             -addext 1.2.840.113635.100.6.3.2=DER:0500",
            Apns::TOPIC
        ),
        &format!("{export} -out modern.p12"),
        &format!("{export} -out keychain.p12 -legacy"),
        "pkcs12 -in modern.p12 -passin pass:sesame -nodes -out both.pem",
    ] {
        openssl(deployment, line);
    }

    let launcher = std::env::var("CORELANE_TEST_PUSHY").expect("it is set by tests/run");
    let mut command = Command::new(launcher);
    command.args([Apns::TOPIC, Apns::TEAM_ID, Apns::KEY_ID, LIVE, DEAD, FOREIGN_TOPIC]);
    let mut server = Process::spawn(command.current_dir(deployment.folder()), "");
    let port = wait_for("pushy to listen", || {
        assert!(server.is_running());
        server.stdout().strip_prefix("port ")?.split_once('\n')?.0.parse().ok()
    });
    (server, port)
}

fn with_channels(deployment: Deployment, port: u16) -> Deployment {
    let (key_id, team_id, topic) = (Apns::KEY_ID, Apns::TEAM_ID, Apns::TOPIC);
    let key = |file| format!("key.file = '{file}'\nkey_id = '{key_id}'\nteam_id = '{team_id}'");
    let channels = [
        ("token", key("key.p8")),
        ("wrong-key", key("other.p8")),
        ("pem", "certificate.file = 'both.pem'".into()),
        ("p12", "pkcs12_file = 'modern.p12'\npassword = 'sesame'".into()),
        ("keychain", "pkcs12_file = 'keychain.p12'\npassword = 'sesame'".into()),
    ];
    channels.iter().fold(deployment, |deployment, (name, credentials)| {
        deployment.with(&format!(
            "[channels.{name}]\nkind = 'apns'\nurl = 'https://127.0.0.1:{port}'\nca_file = 'ca.pem'\n\
             timeout = '2m'\ntopic = '{topic}'\n{credentials}"
        ))
    })
}

/// One test, since a JVM is slow to start.
#[test]
#[ignore = "needs pushy: use tests/run"]
fn it_accepts_each_kind_of_credential_and_refuses_a_wrong_key_or_topic() {
    let deployment = Deployment::embedded();
    let (server, port) = start_server(&deployment);
    let deployment = with_channels(deployment, port);
    let node = deployment.start();
    let send = |id: &str, channel: &str, fields: Value| {
        let usual = json!({ "channel": channel, "tokens": [LIVE], "title": "Hi" });
        node.submit(&[message("ada", "critical", id).with(usual).with(fields)]);
    };

    for channel in ["token", "pem", "p12", "keychain"] {
        send(
            channel,
            channel,
            json!({ "ttl": "1h", "options": { "collapse_id": "c", "badge": 2 } }),
        );
        node.await_status("ada", channel, "delivered");
    }
    send("silent", "token", json!({ "title": null, "data": { "sync": true } }));
    send("largest", "token", json!({ "title": null, "body": "x".repeat(4067) }));
    node.await_ended("critical", "delivered", 6);
    wait_for("the largest to be noted", || server.stdout().find("accepted 4096\n"));

    let elsewhere =
        json!({ "options": { "apns": { "headers": { "apns-topic": FOREIGN_TOPIC } } } });
    send("topic", "pem", elsewhere.clone());
    node.await_status("ada", "topic", "failed").assert_reason("BadTopic");
    send("unknown", "token", json!({ "tokens": ["ab".repeat(32)] }));
    node.await_status("ada", "unknown", "failed").assert_reason("DeviceTokenNotForTopic");
    send("dead", "token", json!({ "tokens": [DEAD] }));
    node.await_event("ada", "dead", "dead_token").assert_detail("dead_token", DEAD);

    send("wrong-key", "wrong-key", json!({}));
    send("topic-of-key", "token", elsewhere);
    for channel in ["wrong-key", "token"] {
        let complaint = format!("channel {channel}: answered 403 InvalidProviderToken");
        wait_for(&complaint, || node.process.stderr().find(&complaint));
    }
    assert_eq!(server.stdout().matches("accepted").count(), 6);
}
