//! Trades a service account's signature for access tokens. Each shard has its own.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::RSA_PKCS1_SHA256;
use bytes::Bytes;
use corelane_core::Lane;
use corelane_runtime::{self as runtime, clock};
use futures_util::lock::Mutex;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Request};
use serde::Deserialize;
use serde_json::json;

use super::config::Config;
use crate::http::{Bodies, Client, Terms};
use crate::provider::{self, authorization, json_web_token};

const SCOPE: &str = "https://www.googleapis.com/auth/firebase.messaging";
const GRANT: &str = "grant_type=urn%3Aietf%3Aparams%3Aoauth%3Agrant-type%3Ajwt-bearer";
const LIFETIME_S: i64 = 3600;
/// However many requests are refused, no token is asked for sooner than this after the last.
const PAUSE: Duration = Duration::from_secs(1);

struct Token {
    header: HeaderValue,
    renew_ms: i64,
    expires_ms: i64,
}

pub struct Access {
    config: Arc<Config>,
    client: Client,
    token: RefCell<Option<Token>>,
    /// Held while a token is asked for. All tasks of one shard, so nothing spins on it.
    asking: Mutex<()>,
    is_pausing: Cell<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Grant {
    access_token: String,
    expires_in: Option<u32>,
    error: String,
}

impl Access {
    pub fn new(config: Arc<Config>) -> Access {
        let client = Client::new(config.token_origin.clone(), Bodies::All);
        let (token, asking, is_pausing) = Default::default();
        Access { config, client, token, asking, is_pausing }
    }

    /// Waits only if there is no token. An old one is renewed behind the requests that use it.
    pub async fn header(self: &Rc<Self>) -> Option<HeaderValue> {
        let now_ms = clock::wall_ms();
        let valid = || {
            let token = self.token.borrow();
            let token = token.as_ref().filter(|token| now_ms < token.expires_ms)?;
            Some((token.header.clone(), now_ms >= token.renew_ms))
        };
        let found = valid();
        if found.as_ref().is_none_or(|found| found.1) && !self.is_pausing.replace(true) {
            runtime::spawn(self.clone().renew());
        }
        if found.is_none() {
            drop(self.asking.lock().await);
        }
        found.or_else(valid).map(|(header, _)| header)
    }

    pub fn note_refusal(&self, header: &HeaderValue) {
        self.token.borrow_mut().take_if(|token| token.header == header);
    }

    async fn renew(self: Rc<Self>) {
        let turn = self.asking.lock().await;
        match self.ask().await {
            Ok(token) => *self.token.borrow_mut() = Some(token),
            Err(error) => self.client.warnings.warn(format_args!("no access token: {error:#}")),
        }
        drop(turn);
        runtime::sleep(PAUSE).await;
        self.is_pausing.set(false);
    }

    async fn ask(&self) -> anyhow::Result<Token> {
        let (Config { account, key, token_origin, .. }, now_ms) = (&*self.config, clock::wall_ms());
        let (uri, now_s) = (&token_origin.endpoint.uri, now_ms / 1000);
        let assertion = json_web_token(
            json!({"alg": "RS256", "typ": "JWT", "kid": account.private_key_id}),
            json!({"iss": account.client_email, "scope": SCOPE, "aud": uri.to_string(),
                "iat": now_s, "exp": now_s + LIFETIME_S}),
            |signed| {
                let mut signature = vec![0; key.public_modulus_len()];
                key.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), signed, &mut signature)?;
                Ok(signature)
            },
        )?;
        let form = Bytes::from(format!("{GRANT}&assertion={assertion}"));
        let build = |_| {
            let request =
                Request::post(uri).header(CONTENT_TYPE, "application/x-www-form-urlencoded");
            Ok(request.body(form.clone())?)
        };
        let terms = Terms { lane: Lane::Critical, expires_ms: i64::MAX, reply_may_wait: false };
        let reply = self.client.call(terms, build).await;
        let reply = reply.map_err(|_| anyhow!("its server does not answer"))?;
        let grant: Grant = serde_json::from_slice(&reply.body).unwrap_or_default();
        if !reply.status.is_success() || grant.access_token.is_empty() {
            bail!("its server answered {} {}", reply.status.as_u16(), provider::code(&grant.error));
        }
        let lifetime_ms = 1000 * grant.expires_in.map_or(LIFETIME_S, i64::from);
        Ok(Token {
            header: authorization("Bearer", &grant.access_token).context("it is no token")?,
            renew_ms: now_ms + lifetime_ms * 3 / 4,
            expires_ms: now_ms + lifetime_ms * 19 / 20,
        })
    }
}
