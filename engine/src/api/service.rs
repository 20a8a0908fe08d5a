//! The routes about the node itself.

use http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderValue, StatusCode};

use super::call::{Call, reply};
use super::problem::Problem;
use super::{Api, Response, openapi, respond};
use crate::metrics;

/// Whether the process serves
#[utoipa::path(get, path = "/healthz", security(()), responses((status = 200, description = "It does")))]
pub fn health() -> Response {
    respond(StatusCode::OK, "text/plain", "ok\n")
}

/// Whether every assigned partition is recovered
#[utoipa::path(get, path = "/readyz", security(()), responses((status = 200, description = "It is")))]
pub fn readiness(api: &Api) -> Response {
    match api.status.unreadiness() {
        None => respond(StatusCode::OK, "text/plain", "ready\n"),
        Some(reason) => Problem::new(StatusCode::SERVICE_UNAVAILABLE, reason).into_response(),
    }
}

/// The node's metrics. For admins
#[utoipa::path(get, path = "/metrics", responses((status = 200, description = "OpenMetrics text")))]
pub fn metrics(call: Call) -> Result<Response, Problem> {
    let text = metrics::render(&call.api.status).map_err(Problem::internal)?;
    Ok(respond(StatusCode::OK, metrics::CONTENT_TYPE, text))
}

/// This description
#[utoipa::path(get, path = "/openapi.json", security(()), responses((status = 200, description = "OpenAPI")))]
pub fn description() -> Result<Response, Problem> {
    reply(StatusCode::OK, &openapi::document())
}

/// The dashboard
#[utoipa::path(get, path = "/ui", security(()), responses((status = 200, description = "A web page")))]
pub fn dashboard(path: &str) -> Option<Response> {
    let asset = corelane_ui::asset(path)?;
    let mut response = respond(StatusCode::OK, asset.content_type, asset.body);
    let headers = [
        (CONTENT_SECURITY_POLICY, corelane_ui::CONTENT_SECURITY_POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (CACHE_CONTROL, "no-cache"),
    ];
    response
        .headers_mut()
        .extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    Some(response)
}
