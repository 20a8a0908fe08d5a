//! Stand-ins for APNs and FCM: sinks that speak HTTP/2 over TLS, and check credentials.

mod apns;
mod fcm;

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use aws_lc_rs::signature::{UnparsedPublicKey, VerificationAlgorithm};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use http::request::Parts;
use serde_json::{Value, json};
use tempfile::TempDir;

pub use self::apns::Apns;
pub use self::fcm::Fcm;
use super::sink::Reader;
use super::{Identity, Reply, Sink, text, watch};

/// One request to a provider.
#[derive(Debug)]
pub struct Push {
    pub at: Instant,
    pub path: String,
    pub token: String,
    pub headers: BTreeMap<String, String>,
    /// The whole body.
    pub payload: Value,
    pub is_confirmed: bool,
}

/// What the two have in common.
pub struct Provider {
    pub sink: Sink,
    identity: Identity,
    folder: TempDir,
    scripts: Arc<Mutex<HashMap<String, VecDeque<Reply>>>>,
}

impl Provider {
    /// `refusal` is given a request's `authorization`. `success` is the reply where no script has one.
    fn start(
        read: Reader,
        refusal: impl Fn(&str) -> Option<Reply> + Send + 'static,
        success: Reply,
    ) -> Provider {
        let identity = Identity::new("127.0.0.1", &["h2"]);
        let sink = Sink::new(Some(&identity), read);
        let provider =
            Provider { sink, identity, folder: TempDir::new().unwrap(), scripts: Arc::default() };
        let scripts = provider.scripts.clone();
        provider.sink.reply_with(move |_, push| {
            let scripted = || {
                let mut scripts = scripts.lock().unwrap();
                let token = text(&push["token"]);
                let key = if scripts.contains_key(token) { token } else { "*" };
                let replies = scripts.get_mut(key)?;
                if replies.len() > 1 { replies.pop_front() } else { replies.front().copied() }
            };
            let authorization = push["authorization"].as_str().unwrap_or_default();
            refusal(authorization)
                .or_else(scripted)
                .filter(|&it| it != Reply::Ok)
                .unwrap_or(success)
        });
        provider
    }

    /// The token's next replies, of which the last repeats. `*` stands for all that have no script.
    pub fn script(&self, token: &str, replies: &[Reply]) {
        self.scripts.lock().unwrap().insert(token.into(), replies.iter().copied().collect());
    }

    /// In order, whatever the reply.
    pub fn pushes(&self) -> Vec<Push> {
        let requests = self.sink.requests();
        let pushes = requests.iter().map(|request| Push {
            at: request.at,
            path: request.head.uri.path().into(),
            token: text(&request.messages[0]["token"]).into(),
            headers: (request.head.headers.iter())
                .map(|(name, value)| {
                    (name.to_string(), String::from_utf8_lossy(value.as_ref()).into())
                })
                .collect(),
            payload: serde_json::from_slice(&request.body).unwrap(),
            is_confirmed: request.is_confirmed(),
        });
        pushes.collect()
    }

    pub fn pushes_to(&self, token: &str) -> Vec<Push> {
        self.pushes().into_iter().filter(|push| push.token == token).collect()
    }

    /// Waits until at least so many pushes have got a 200, and returns all that have.
    #[track_caller]
    pub fn await_confirmed(&self, count: usize) -> Vec<Push> {
        let look = || self.sink.requests().iter().filter(|it| it.is_confirmed()).count();
        watch(&format!("{count} pushes to be confirmed"), look, |&seen| seen >= count);
        self.pushes().into_iter().filter(|push| push.is_confirmed).collect()
    }

    /// Returns the file's path as a TOML string.
    fn write(&self, name: &str, text: &str) -> String {
        let path = self.folder.path().join(name);
        std::fs::write(&path, text).unwrap();
        format!("{path:?}")
    }

    /// The timeout is longer than any test waits, so that a request that is held is not repeated.
    fn config(&self, channel: &str, kind: &str) -> String {
        let (url, ca_file) = (self.sink.origin(), self.write("ca.pem", &self.identity.ca_pem));
        format!(
            "[channels.{channel}]\nkind = '{kind}'\nurl = '{url}'\nca_file = {ca_file}\ntimeout = '2m'\n"
        )
    }
}

/// What a provider's script is shown of a request.
fn addressed(head: &Parts, token: &str) -> Vec<Value> {
    let authorization = head.headers.get("authorization").map(|value| value.to_str().unwrap());
    vec![json!({ "token": token, "authorization": authorization })]
}

/// Returns the header and the claims of a JSON Web Token that this key has signed.
fn verified(
    token: &str,
    algorithm: &'static dyn VerificationAlgorithm,
    public_key: &[u8],
) -> Option<(Value, Value)> {
    let decode = |part: &str| BASE64_URL_SAFE_NO_PAD.decode(part).ok();
    let (signed, signature) = token.rsplit_once('.')?;
    UnparsedPublicKey::new(algorithm, public_key)
        .verify(signed.as_bytes(), &decode(signature)?)
        .ok()?;
    let (header, claims) = signed.split_once('.')?;
    let parse = |part| serde_json::from_slice(&decode(part)?).ok();
    Some((parse(header)?, parse(claims)?))
}
