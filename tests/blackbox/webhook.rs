//! What a webhook's requests look like, over each protocol.

use std::sync::Arc;

use http::Version;
use serde_json::json;
use standardwebhooks::Webhook;

use crate::support::{Deployment, Identity, Request, Sink, one_each, text, wait_until};

const SECRET: &str = "whsec_b25seSBmb3IgdGhlIHRlc3RzIG9mIENvcmVsYW5l";

/// Delivers a message each to so many users, and returns the requests that it took.
fn deliver(deployment: &Deployment, sink: &Sink, users: usize) -> Vec<Arc<Request>> {
    let node = deployment.start();
    node.submit(&one_each(users, "normal"));
    node.await_ended("normal", "delivered", users);
    assert_eq!(sink.ids().len(), users);
    sink.requests()
}

fn assert_speaks(deployment: &Deployment, sink: &Sink, version: Version) {
    for request in deliver(deployment, sink, 40) {
        assert_eq!(request.head.version, version);
        assert_eq!(request.head.method, "POST");
        assert_eq!(request.head.uri.path_and_query().unwrap(), "/push?app=7");
        assert_eq!(request.head.headers["content-type"], "application/json");
    }
}

fn trusting(identity: &Identity, sink: &Sink) -> Deployment {
    let deployment = Deployment::embedded().sending_to(sink);
    let ca_file = deployment.write("ca.pem", &identity.ca_pem);
    deployment.with_channel(&format!("ca_file = {ca_file:?}"))
}

#[test]
fn without_tls_it_speaks_http1_unless_told_to_speak_http2() {
    for (http, version) in [("", Version::HTTP_11), ("http = '2'", Version::HTTP_2)] {
        let sink = Sink::start();
        assert_speaks(&Deployment::embedded().sending_to(&sink).with_channel(http), &sink, version);
    }
}

#[test]
fn over_tls_it_speaks_what_alpn_and_the_config_agree_on() {
    let cases: [(&[&str], _, _); 4] = [
        (&["h2", "http/1.1"], "", Version::HTTP_2),
        (&["h2", "http/1.1"], "http = '1.1'", Version::HTTP_11),
        (&["http/1.1"], "", Version::HTTP_11),
        (&[], "", Version::HTTP_11),
    ];
    for (offered, http, version) in cases {
        let identity = Identity::new("127.0.0.1", offered);
        let sink = Sink::start_tls(&identity);
        assert_speaks(&trusting(&identity, &sink).with_channel(http), &sink, version);
    }
}

#[test]
fn a_certificate_from_another_ca_or_for_another_name_gets_nothing() {
    let identity = |name| Identity::new(name, &["h2"]);
    let misnamed = identity("other.example");
    let cases = [(&identity("127.0.0.1"), &identity("127.0.0.1")), (&misnamed, &misnamed)];
    for (shown, trusted) in cases {
        let sink = Sink::start_tls(shown);
        let deployment = trusting(trusted, &sink);
        let node = deployment.start();
        node.submit(&one_each(1, "normal"));
        wait_until("a retry", || node.metrics().of_lane("failed_attempts_total", "normal") >= 2);
        wait_until("the reason to be logged", || node.process.stderr().contains("certificate"));
        assert_eq!(sink.requests().len(), 0);
    }
}

#[test]
fn the_body_is_the_message_with_its_type_and_delivery_id() {
    let sink = Sink::start();
    let deployment = Deployment::embedded().sending_to(&sink);
    let node = deployment.start();
    let mut message = json!({
        "user": "顾客 \"42\"", "id": "order-81", "lane": "critical", "title": "已发货 📦",
        "body": "two\nlines", "data": { "order": [81, null] }, "campaign": "c", "scene": "s",
    });
    node.post(format!("{message:#}")).send().assert_accepted();

    let delivered = sink.await_confirmed(1).remove(0);
    message["type"] = "message".into();
    message["delivery_id"] = text(&delivered["delivery_id"]).into();
    assert_eq!(delivered, message);
    assert!(sink.requests()[0].body.starts_with(b"{"));
}

#[test]
fn signatures_satisfy_the_reference_library_with_and_without_batches() {
    for batch in [1, 10] {
        let sink = Sink::start();
        let channel = format!("secret = '{SECRET}'\nbatch = {batch}");
        let deployment = Deployment::embedded().sending_to(&sink).with_channel(&channel);
        for request in deliver(&deployment, &sink, 100) {
            let verify =
                |secret| Webhook::new(secret).unwrap().verify(&request.body, &request.head.headers);
            verify(SECRET).unwrap();
            assert!(verify("whsec_YW5vdGhlcg==").is_err());
            if batch == 1 {
                let delivery_id = text(&request.messages[0]["delivery_id"]);
                assert_eq!(request.head.headers["webhook-id"], delivery_id);
            }
        }
    }
}

#[test]
fn configured_headers_are_sent() {
    let sink = Sink::start();
    let deployment = Deployment::embedded().sending_to(&sink);
    let token = deployment.write("token", "Bearer from-a-file\n");
    let headers = format!("headers = {{ X-App = 'shop', Authorization = {{ file = {token:?} }} }}");
    let requests = deliver(&deployment.with_channel(&headers), &sink, 1);
    assert_eq!(requests[0].head.headers["x-app"], "shop");
    assert_eq!(requests[0].head.headers["authorization"], "Bearer from-a-file");
}

#[test]
fn batches_are_arrays_no_longer_than_configured_even_of_one_message() {
    for (users, longest) in [(1, 1), (500, 7)] {
        let sink = Sink::start();
        let deployment = Deployment::embedded().sending_to(&sink).with_channel("batch = 7");
        let requests = deliver(&deployment, &sink, users);
        assert!(requests.iter().all(|request| request.body.starts_with(b"[")));
        assert_eq!(requests.iter().map(|request| request.messages.len()).max(), Some(longest));
    }
}

#[test]
fn a_receiver_is_found_by_its_name() {
    let sink = Sink::start();
    let url = sink.url().replace("127.0.0.1", "localhost");
    let node =
        Deployment::embedded().sending_to(&sink).with_channel(&format!("url = '{url}'")).start();
    node.submit(&one_each(20, "normal"));
    assert_eq!(sink.await_confirmed(20).len(), 20);
}
