//! Keys and certificates, in the forms in which users have them.

use serde_json::json;

use super::{openssl, push};
use crate::support::{Apns, Deployment, Ended, Fcm, Identity, Process, With};

fn from_windows(text: &str) -> String {
    format!("\u{feff}{}", text.replace('\n', "\r\n"))
}

/// Nothing is started, and so nothing reaches Apple.
fn check(deployment: &Deployment, credentials: &str) -> Ended {
    deployment.write("checked.toml", &format!("[channels.ios]\nkind = 'apns'\n{credentials}"));
    Process::run(&mut deployment.command(&["check", "--config", "checked.toml"]))
}

#[test]
fn keys_sign_alike_from_windows_and_from_one_line_of_the_environment() {
    let (apns, fcm) = (Apns::start(), Fcm::start());
    let deployment = Deployment::embedded()
        .with(&(apns.config("windows") + &apns.config("line") + &fcm.config("android")))
        .with("channels.windows.key.file = 'key.p8'\nchannels.android.service_account.file = 'a.json'")
        .with(&format!("channels.line.key = '{}'", apns.key_pem.replace('\n', "\\n")))
        .with(&format!("channels.line.topic = ' {} '", Apns::TOPIC));
    deployment.write("key.p8", &from_windows(&apns.key_pem));
    deployment.write("a.json", &from_windows(&format!("{:#}", fcm.service_account())));
    let node = deployment.start();
    for channel in ["windows", "line", "android"] {
        node.submit(&[push(channel, "normal").with(json!({ "channel": channel }))]);
    }
    node.await_ended("normal", "delivered", 3);
    assert!(apns.pushes().iter().all(|push| push.headers["apns-topic"] == Apns::TOPIC));
}

#[test]
fn a_certificate_is_taken_whatever_its_version_extensions_and_place_in_the_file() {
    let (deployment, identity) = (Deployment::embedded(), Identity::new("push", &[]));
    let Identity { ca_pem, cert_pem, key_pem, .. } = &identity;
    deployment.write("key.pem", key_pem);
    openssl(&deployment, "req -new -key key.pem -subj /CN=Push -out request.pem");
    openssl(&deployment, "x509 -req -in request.pem -signkey key.pem -out v1.pem");
    let critical = "-addext 1.2.840.113635.100.6.3.2=critical,DER:0500";
    openssl(
        &deployment,
        &format!("req -x509 -key key.pem -subj /CN=Push {critical} -out apple.pem"),
    );
    let read = |name| std::fs::read_to_string(deployment.folder().join(name)).unwrap();
    for pem in [
        read("v1.pem") + key_pem,
        read("apple.pem") + key_pem,
        format!("{key_pem}{ca_pem}{cert_pem}"),
        from_windows(cert_pem) + &from_windows(key_pem),
        format!("{cert_pem}{key_pem}").replace('\n', "\\n"),
    ] {
        deployment.write("both.pem", &pem);
        check(&deployment, "certificate.file = 'both.pem'").assert_success();
    }
}

#[test]
fn a_credential_that_cannot_work_is_refused_with_its_cause_and_is_not_quoted() {
    let (deployment, identity) = (Deployment::embedded(), Identity::new("push", &[]));
    let Identity { ca_pem, cert_pem, key_pem, .. } = &identity;
    deployment.write("both.pem", &format!("{cert_pem}{key_pem}"));
    deployment.write("alone.pem", cert_pem);
    deployment.write("mixed.pem", &format!("{ca_pem}{key_pem}"));
    deployment.write("damaged.pem", &format!("{key_pem}{}", cert_pem.replacen("MII", "M*I", 1)));
    deployment.write("cut.pem", &format!("{key_pem}{}", &cert_pem[..200]));
    openssl(&deployment, "pkcs12 -export -in both.pem -passout pass:sesame -out push.p12");
    for bits in [256, 384] {
        openssl(
            &deployment,
            &format!("genpkey -algorithm EC -pkeyopt group:P-{bits} -out p{bits}.pem"),
        );
    }
    for (credentials, cause) in [
        ("certificate.file = 'alone.pem'", "no unencrypted private key"),
        ("certificate.file = 'mixed.pem'", "no certificate that belongs to the key"),
        ("certificate.file = 'damaged.pem'", "damaged"),
        ("certificate.file = 'cut.pem'", "damaged"),
        ("certificate = 'both.pem'", "{ file = "),
        ("pkcs12_file = 'push.p12'\npassword = 'hunter2'", "`password`"),
        ("pkcs12_file = 'both.pem'", "not a PKCS #12 file"),
        ("key = 'AuthKey.p8'\nkey_id = 'K'\nteam_id = 'T'", "{ file = "),
        ("key.file = 'p384.pem'\nkey_id = 'K'\nteam_id = 'T'", "not a P-256 key"),
        ("key.file = 'p256.pem'\nkey_id = 'K'", "team_id"),
    ] {
        let ended = check(&deployment, credentials);
        ended.assert_failure(2, &[cause]);
        let secrets = ["hunter2", key_pem.lines().nth(2).unwrap()];
        assert!(!secrets.iter().any(|secret| ended.stderr.contains(secret)), "{}", ended.stderr);
    }
}
