//! The routes of Corelane's API that an envelope scenario plays.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::HashSet;

use anyhow::Result;
use corelane_runtime::http::{Client, Handler, Response, respond};
use http::StatusCode;
use http::request::Parts;
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use super::store::{Contents, Gift, Opening, Store};

const MAX_BODY_BYTES: usize = 4096;
const GRANTED: &str = r#"{"result":"granted"}"#;
const SOLD_OUT: &str = r#"{"result":"sold_out"}"#;

pub struct Routes<S> {
    store: S,
    /// As far as this thread has seen. It answers every grab, so that none costs the store anything.
    sold_out: RefCell<HashSet<String>>,
}

#[derive(Deserialize)]
struct Visitor {
    user: String,
}

impl<S: Store> Handler for Routes<S> {
    async fn handle(
        self: &std::rc::Rc<Self>,
        head: &mut Parts,
        body: &mut Incoming,
        _: Client,
    ) -> Response {
        let failure = |error| problem(StatusCode::INTERNAL_SERVER_ERROR, &format!("{error:#}"));
        self.route(head, body).await.unwrap_or_else(failure)
    }
}

impl<S: Store> Routes<S> {
    pub fn new(store: S) -> Self {
        Self { store, sold_out: RefCell::default() }
    }

    async fn route(&self, head: &Parts, body: &mut Incoming) -> Result<Response> {
        let segments: Vec<_> = head.uri.path().split('/').skip(1).collect();
        // The rarer handlers are boxed, or every request would carry room for the largest of them.
        match (head.method.as_str(), &segments[..]) {
            ("POST", ["v1", "envelopes", name, "grab"]) => {
                let _: Visitor = parse(body).await?;
                Ok(good(if self.sold_out.borrow().contains(*name) { SOLD_OUT } else { GRANTED }))
            }
            ("POST", ["v1", "envelopes", name, "open"]) => {
                self.open(name, parse(body).await?).await
            }
            ("POST", ["v1", "envelopes"]) => Box::pin(self.send(parse(body).await?)).await,
            ("POST", ["v1", "accounts", user, "deposits"]) => {
                Box::pin(self.store.deposit(user, parse(body).await?)).await?;
                Ok(good("{}"))
            }
            ("GET", ["v1", "envelopes", name]) => Box::pin(self.read(name)).await,
            ("GET", ["healthz" | "readyz"]) => Ok(good("{}")),
            _ => Ok(problem(StatusCode::NOT_FOUND, "there is no such route")),
        }
    }

    async fn send(&self, gift: Gift) -> Result<Response> {
        let name = format!("{}.{}", gift.sender, gift.id);
        Ok(if self.store.send(&name, gift).await? {
            reply(StatusCode::CREATED, json!({ "envelope": name }).to_string())
        } else {
            problem(StatusCode::UNPROCESSABLE_ENTITY, "the sender has too little money")
        })
    }

    async fn open(&self, name: &str, Visitor { user }: Visitor) -> Result<Response> {
        let (response, is_sold_out) = match self.store.open(name, user, rand::random()).await? {
            Opening::Opened(claim) => {
                let opened = format!(r#"{{"result":"opened","amount":{}}}"#, claim.amount);
                (good(opened), claim.shares_left == 0)
            }
            Opening::SoldOut => (good(SOLD_OUT), true),
            Opening::NoEnvelope => (no_envelope(), false),
        };
        if is_sold_out {
            self.sold_out.borrow_mut().insert(name.to_owned());
        }
        Ok(response)
    }

    async fn read(&self, name: &str) -> Result<Response> {
        let Some(Contents { remaining, mut claims }) = self.store.read(name).await? else {
            return Ok(no_envelope());
        };
        claims.sort_by_key(|claim| Reverse(claim.shares_left));
        let largest = claims.iter().min_by_key(|claim| Reverse(claim.amount));
        let luckiest = largest.filter(|_| remaining == 0).map(|claim| &claim.user);
        let envelope = json!({ "claims": claims, "remaining": remaining, "refunded": 0, "luckiest": luckiest });
        Ok(good(envelope.to_string()))
    }
}

async fn parse<T: DeserializeOwned>(body: &mut Incoming) -> Result<T> {
    let body = Limited::new(body, MAX_BODY_BYTES).collect().await;
    Ok(serde_json::from_slice(&body.map_err(anyhow::Error::from_boxed)?.to_bytes())?)
}

fn good(json: impl Into<bytes::Bytes>) -> Response {
    reply(StatusCode::OK, json)
}

fn no_envelope() -> Response {
    problem(StatusCode::NOT_FOUND, "there is no such envelope")
}

fn problem(status: StatusCode, detail: &str) -> Response {
    reply(status, json!({ "detail": detail }).to_string())
}

fn reply(status: StatusCode, json: impl Into<bytes::Bytes>) -> Response {
    respond(status, "application/json", json)
}
