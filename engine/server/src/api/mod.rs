//! The HTTP API, served by every shard.

mod access;
mod batch;
mod body;
mod budget;
mod call;
mod constraints;
mod gorush;
mod intake;
mod openapi;
mod owners;
mod peer;
mod problem;
mod router;
mod routes;
mod service;
mod v1;

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use corelane_net::Identity;
use corelane_runtime::http::{Client, Handler, Limits, Response, respond};
use corelane_runtime::ring::Sender;
use http::Method;
use http::request::Parts;
use hyper::body::Incoming;
use tokio_rustls::rustls::ServerConfig;

use self::access::Caller;
use self::budget::{Budgets, Pool};
use self::call::{
    Call, Name, Time, bad_cursor, cursor, given, no_content, ok, page_size, parse, reply,
};
use self::problem::Problem;
use self::router::Router;
use crate::local::Local;
use crate::money::LedgerClient;
use crate::peers::{self, Ask, UserRequest};
use crate::query_worker::InquirySender;
use crate::status::Node;

type ApiResult<T = Response> = Result<T, Problem>;

pub struct Api {
    node: &'static Node,
    local: Rc<Local>,
    /// To each shard.
    owners: RefCell<Vec<Sender<Box<Ask<UserRequest>>>>>,
    query_worker: InquirySender,
    ledger: Rc<LedgerClient>,
    budgets: Budgets,
    router: Router,
}

impl Api {
    pub fn new(
        local: Rc<Local>,
        owners: Vec<Sender<Box<Ask<UserRequest>>>>,
        query_worker: InquirySender,
        ledger: Rc<LedgerClient>,
    ) -> Api {
        let (node, budgets, router) = (local.node, Budgets::default(), Router::new(routes::all()));
        Api { node, local, owners: owners.into(), query_worker, ledger, budgets, router }
    }

    /// Whether some request has been written to a log or a book, and still awaits its reply.
    pub fn is_writing(&self) -> bool {
        self.budgets.is_writing()
    }
}

impl Handler for Api {
    async fn handle(
        self: &Rc<Self>,
        head: &mut Parts,
        body: &mut Incoming,
        client: Client,
    ) -> Response {
        if client.lacks_tls {
            return Problem::bad_request("use https://").into_response();
        }
        let is_gorush = head.uri.path().starts_with(gorush::PREFIX);
        if is_gorush {
            head.extensions.insert(client);
        }
        let is_rpc = head.method == Method::POST && head.uri.path().starts_with(peers::PREFIX);
        let result = match is_rpc && self.local.peer_client.is_some() {
            true => Box::pin(peer::answer(self, head, body, client)).await,
            false => self.router.route(self, head, body).await,
        };
        match result {
            Ok(response) => response,
            Err(problem) => {
                self.local.metrics.refused_requests.add(1);
                Box::pin(body::discard(head, body)).await;
                if is_gorush { problem.into_gorush_response() } else { problem.into_response() }
            }
        }
    }

    fn is_urgent(path: &str) -> bool {
        matches!(path, "/v1/messages" | gorush::PUSH)
    }

    fn limits(&self) -> Limits {
        self.node.config.http
    }

    fn identity(&self) -> Option<Identity> {
        self.local.live().identity.clone()
    }

    fn peer_tls(&self) -> Option<Arc<ServerConfig>> {
        self.local.peer_client.as_ref().map(|peer_client| peer_client.server_tls.clone())
    }
}
