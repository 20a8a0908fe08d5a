//! A stand-in for FCM, and for the OAuth server that gives one service account its access tokens.

use std::ops::Deref;
use std::sync::{Arc, LazyLock, Mutex};

use aws_lc_rs::signature::RSA_PKCS1_2048_8192_SHA256;
use http::request::Parts;
use rcgen::{KeyPair, PKCS_RSA_SHA256};
use serde_json::{Value, json};

use super::{Provider, addressed, verified};
use crate::support::{Reply, Sink, number, text};

const EMAIL: &str = "push@example-shop.iam.gserviceaccount.com";
const GRANT: &str = "grant_type=urn%3Aietf%3Aparams%3Aoauth%3Agrant-type%3Ajwt-bearer";
const SCOPE: &str = "https://www.googleapis.com/auth/firebase.messaging";

/// One for all tests, since it is slow to make.
static KEY: LazyLock<KeyPair> = LazyLock::new(|| KeyPair::generate_for(&PKCS_RSA_SHA256).unwrap());

pub struct Fcm {
    provider: Provider,
    pub oauth: Sink,
    /// The `authorization` headers that are good.
    granted: Arc<Mutex<Vec<String>>>,
}

impl Fcm {
    pub const PROJECT: &str = "example-shop";

    pub fn start() -> Fcm {
        let granted = Arc::<Mutex<Vec<String>>>::default();
        let good = granted.clone();
        let refusal = move |authorization: &str| {
            let is_good = good.lock().unwrap().iter().any(|header| header == authorization);
            (!is_good).then_some(Reply::Json(401, r#"{"error":{"status":"UNAUTHENTICATED"}}"#))
        };
        let success = Reply::Json(200, r#"{"name":"projects/example-shop/messages/1"}"#);
        let provider = Provider::start(read_push, refusal, success);
        let oauth = Sink::new(Some(&provider.identity), read_form);
        let fcm = Fcm { provider, oauth, granted };
        fcm.grant_tokens_for(3600);
        fcm
    }

    pub fn grant_tokens_for(&self, lifetime_s: u64) {
        let (granted, audience) = (self.granted.clone(), self.token_uri());
        self.oauth.reply_with(move |count, form| {
            if !is_entitled(text(form), &audience) {
                return Reply::Json(400, r#"{"error":"invalid_grant"}"#);
            }
            let token = format!("ya29.granted-{count}");
            granted.lock().unwrap().push(format!("Bearer {token}"));
            let grant =
                json!({ "access_token": token, "token_type": "Bearer", "expires_in": lifetime_s });
            Reply::Json(200, grant.to_string().leak())
        });
    }

    pub fn revoke_tokens(&self) {
        self.granted.lock().unwrap().clear();
    }

    fn token_uri(&self) -> String {
        self.oauth.origin() + "/token"
    }

    pub fn service_account(&self) -> Value {
        json!({
            "type": "service_account", "project_id": Fcm::PROJECT, "private_key_id": "0a1b2c",
            "private_key": KEY.serialize_pem(), "client_email": EMAIL, "client_id": "1",
            "token_uri": self.token_uri(), "universe_domain": "googleapis.com",
        })
    }

    /// The channel's table. More of its keys may be appended.
    pub fn config(&self, channel: &str) -> String {
        let account =
            self.write("service-account.json", &format!("{:#}\n", self.service_account()));
        self.provider.config(channel, "fcm")
            + &format!("service_account = {{ file = {account} }}\n")
    }

    pub fn error(status: u16, code: &str, wording: &str) -> Reply {
        let kind = "type.googleapis.com/google.firebase.fcm.v1.FcmError";
        let details = json!([{ "@type": kind, "errorCode": code }]);
        let body = json!({ "error": { "code": status, "message": wording, "details": details } });
        Reply::Json(status, body.to_string().leak())
    }
}

impl Deref for Fcm {
    type Target = Provider;

    fn deref(&self) -> &Provider {
        &self.provider
    }
}

/// A push to a topic or a condition has an empty token.
fn read_push(head: &Parts, body: &[u8]) -> Vec<Value> {
    let body: Value = serde_json::from_slice(body).unwrap();
    addressed(head, body["message"]["token"].as_str().unwrap_or_default())
}

fn read_form(_: &Parts, body: &[u8]) -> Vec<Value> {
    vec![String::from_utf8_lossy(body).into()]
}

fn is_entitled(form: &str, audience: &str) -> bool {
    let assertion = form.split('&').find_map(|field| field.strip_prefix("assertion="));
    let parts =
        assertion.and_then(|it| verified(it, &RSA_PKCS1_2048_8192_SHA256, KEY.public_key_raw()));
    parts.is_some_and(|(header, claims)| {
        form.split('&').any(|field| field == GRANT)
            && header["alg"] == "RS256"
            && [&claims["iss"], &claims["scope"], &claims["aud"]] == [EMAIL, SCOPE, audience]
            && number(&claims["exp"]) - number(&claims["iat"]) <= 3600
    })
}
