//! A stand-in for APNs, which takes the provider tokens of one key.

use std::ops::Deref;

use aws_lc_rs::signature::ECDSA_P256_SHA256_FIXED;
use rcgen::{KeyPair, PKCS_ECDSA_P256_SHA256};
use serde_json::json;

use super::{Provider, addressed, verified};
use crate::support::Reply;

pub struct Apns {
    provider: Provider,
    /// As in a `.p8` file.
    pub key_pem: String,
}

impl Apns {
    pub const TOPIC: &str = "com.example.shop";
    pub const KEY_ID: &str = "ABC123DEFG";
    pub const TEAM_ID: &str = "DEF123GHIJ";

    pub fn start() -> Apns {
        let key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256).unwrap();
        let key_pem = key.serialize_pem();
        let refusal = move |authorization: &str| {
            let token = authorization.strip_prefix("bearer ").unwrap_or_default();
            let parts = verified(token, &ECDSA_P256_SHA256_FIXED, key.public_key_raw());
            let is_valid = parts.is_some_and(|(header, claims)| {
                header == json!({ "alg": "ES256", "typ": "JWT", "kid": Apns::KEY_ID })
                    && claims["iss"] == Apns::TEAM_ID
            });
            (!is_valid).then(|| Apns::error(403, "InvalidProviderToken"))
        };
        let provider = Provider::start(
            |head, _| addressed(head, head.uri.path().trim_start_matches("/3/device/")),
            refusal,
            Reply::Ok,
        );
        Apns { provider, key_pem }
    }

    /// The channel's table. More of its keys may be appended.
    pub fn config(&self, channel: &str) -> String {
        let (topic, key_id, team_id) = (Apns::TOPIC, Apns::KEY_ID, Apns::TEAM_ID);
        let key = self.write("AuthKey.p8", &self.key_pem);
        self.provider.config(channel, "apns")
            + &format!(
                "topic = '{topic}'\nkey = {{ file = {key} }}\nkey_id = '{key_id}'\nteam_id = '{team_id}'\n"
            )
    }

    pub fn error(status: u16, reason: &str) -> Reply {
        Reply::Json(status, json!({ "reason": reason }).to_string().leak())
    }
}

impl Deref for Apns {
    type Target = Provider;

    fn deref(&self) -> &Provider {
        &self.provider
    }
}
