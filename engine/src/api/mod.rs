//! The HTTP API, served by every shard.

mod access;
mod body;
mod budget;
mod intake;
mod problem;
mod server;

use std::rc::Rc;
use std::sync::Arc;

use bytes::Bytes;
use http::header::{ALLOW, CONTENT_TYPE};
use http::request::Parts;
use http::{HeaderValue, Method, Request, StatusCode};
use http_body_util::Full;
use hyper::body::Incoming;

use self::access::Caller;
use self::budget::Budgets;
use self::problem::Problem;
pub use self::server::serve;
use crate::config::Config;
use crate::metrics::{self, ShardMetrics};
use crate::node::Status;
use crate::shard::Writers;

type Response = http::Response<Full<Bytes>>;

pub struct Api {
    config: Arc<Config>,
    status: Arc<Status>,
    shard: usize,
    writers: Rc<Writers>,
    budgets: Budgets,
}

impl Api {
    pub fn new(
        config: Arc<Config>,
        status: Arc<Status>,
        shard: usize,
        writers: Rc<Writers>,
    ) -> Api {
        Api { config, status, shard, writers, budgets: Budgets::default() }
    }

    /// Whether some request has been written to a log and still awaits its reply.
    pub fn is_writing(&self) -> bool {
        self.budgets.is_writing()
    }

    fn metrics(&self) -> &ShardMetrics {
        &self.status.metrics[self.shard]
    }

    async fn handle(&self, request: Request<Incoming>) -> Response {
        let (head, mut body) = request.into_parts();
        match self.route(&head, &mut body).await {
            Ok(response) => response,
            Err(problem) => {
                self.metrics().refused_requests.add(1);
                body::discard(&head, body).await;
                problem.into_response()
            }
        }
    }

    async fn route(&self, head: &Parts, body: &mut Incoming) -> Result<Response, Problem> {
        let is_read = head.method == Method::GET || head.method == Method::HEAD;
        let not_allowed = |allowed| {
            let problem = Problem::new(StatusCode::METHOD_NOT_ALLOWED, format!("use {allowed}"));
            Err(problem.with_header(ALLOW, allowed))
        };
        match head.uri.path() {
            "/v1/messages" if head.method == Method::POST => {
                self.accept(access::identify(&self.config.keys, head)?, head, body).await
            }
            "/v1/messages" => not_allowed("POST"),
            "/healthz" | "/readyz" | "/metrics" if !is_read => not_allowed("GET, HEAD"),
            "/healthz" => Ok(respond(StatusCode::OK, "text/plain", "ok\n")),
            "/readyz" => Ok(match self.status.unreadiness() {
                None => respond(StatusCode::OK, "text/plain", "ready\n"),
                Some(reason) => {
                    Problem::new(StatusCode::SERVICE_UNAVAILABLE, reason).into_response()
                }
            }),
            "/metrics" => match access::identify(&self.config.keys, head)? {
                Caller::Tenant(_) => {
                    Err(Problem::new(StatusCode::FORBIDDEN, "this needs one of `admin_keys`"))
                }
                Caller::Admin => match metrics::render(&self.status) {
                    Ok(text) => Ok(respond(StatusCode::OK, metrics::CONTENT_TYPE, text)),
                    Err(error) => {
                        Err(Problem::new(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))
                    }
                },
            },
            _ => Err(Problem::new(StatusCode::NOT_FOUND, "there is no such route")),
        }
    }
}

fn respond(status: StatusCode, content_type: &'static str, body: impl Into<Bytes>) -> Response {
    let mut response = Response::new(Full::new(body.into()));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}
