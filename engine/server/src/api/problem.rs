//! Errors as RFC 9457 problem details.

use corelane_core::message::FieldError;
use http::header::RETRY_AFTER;
use http::{HeaderName, HeaderValue, StatusCode};
use serde::Serialize;
use utoipa::ToSchema;

use super::{Response, respond};

/// Boxed, since the paths that succeed carry its size too.
#[derive(derive_more::Display)]
#[display("{}", _0.detail)]
pub struct Problem(Box<Details>);

#[serde_with::skip_serializing_none]
#[derive(Default, Serialize, ToSchema)]
#[schema(as = Problem)]
pub struct Details {
    title: &'static str,
    status: u16,
    detail: String,
    field: Option<String>,
    /// The item's position in the request, from 0.
    index: Option<usize>,
    #[serde(skip)]
    header: Option<(HeaderName, HeaderValue)>,
}

impl Problem {
    pub fn new(status: StatusCode, detail: impl Into<String>) -> Problem {
        let (title, status) = (status.canonical_reason().unwrap_or_default(), status.as_u16());
        Problem(Box::new(Details { title, status, detail: detail.into(), ..Details::default() }))
    }

    pub fn try_again(status: StatusCode, detail: impl Into<String>) -> Problem {
        Problem::new(status, detail).with_header(RETRY_AFTER, "1")
    }

    pub fn unavailable(detail: impl Into<String>) -> Problem {
        Problem::try_again(StatusCode::SERVICE_UNAVAILABLE, detail)
    }

    pub fn bad_request(detail: impl Into<String>) -> Problem {
        Problem::new(StatusCode::BAD_REQUEST, detail)
    }

    pub fn not_found(detail: impl Into<String>) -> Problem {
        Problem::new(StatusCode::NOT_FOUND, detail)
    }

    pub fn no_route() -> Problem {
        Problem::not_found("there is no such route")
    }

    pub fn wrong_reply() -> Problem {
        Problem::internal("the owner gave the wrong kind of reply")
    }

    pub fn internal(error: impl ToString) -> Problem {
        Problem::new(StatusCode::INTERNAL_SERVER_ERROR, error.to_string())
    }

    pub fn busy() -> Problem {
        let detail = "too many requests are in progress; nothing of this one was written";
        Problem::try_again(StatusCode::TOO_MANY_REQUESTS, detail)
    }

    /// For a refusal that comes when part of the request is durable already.
    pub fn half_done(self) -> Problem {
        if self.0.status != StatusCode::TOO_MANY_REQUESTS {
            return self;
        }
        Problem::unavailable("the node is busy, and has done only part of this request; repeat it")
    }

    pub fn invalid(field: &str, problem: impl Into<String>) -> Problem {
        FieldError::new(field, problem).into()
    }

    pub fn forbidden(error: FieldError) -> Problem {
        Problem::about(StatusCode::FORBIDDEN, error)
    }

    pub fn about(status: StatusCode, error: FieldError) -> Problem {
        let mut problem = Problem::new(status, error.to_string());
        problem.0.field = error.field;
        problem
    }

    pub fn conflict(detail: impl Into<String>) -> Problem {
        Problem::new(StatusCode::CONFLICT, detail)
    }

    pub fn status(&self) -> StatusCode {
        StatusCode::from_u16(self.0.status).unwrap_or_default()
    }

    /// `item` is what the request has many of, such as `message`.
    pub fn at_index(mut self, item: &str, index: usize) -> Problem {
        self.0.index = Some(index);
        self.within(format_args!("{item} {index}"))
    }

    /// For a fault inside the object that is this field of the request.
    pub fn in_field(mut self, outer: &str) -> Problem {
        let inner = self.0.field.take();
        self.0.field = Some(inner.map_or(outer.into(), |inner| format!("{outer}.{inner}")));
        self.within(format_args!("{outer}"))
    }

    pub fn on_line(mut self, line: usize) -> Problem {
        self.0.detail += &format!(" (line {line})");
        self
    }

    pub fn with_header(mut self, name: HeaderName, value: &str) -> Problem {
        self.0.header = HeaderValue::from_str(value).ok().map(|value| (name, value));
        self
    }

    /// Says which part of a request is at fault.
    pub fn within(mut self, part: std::fmt::Arguments) -> Problem {
        self.0.detail = format!("{part}: {}", self.0.detail);
        self
    }

    pub fn into_response(self) -> Response {
        let body = serde_json::json!(self.0);
        self.respond_with("application/problem+json", body)
    }

    pub fn into_gorush_response(self) -> Response {
        let body = serde_json::json!({"code": self.0.status, "message": self.0.detail});
        self.respond_with("application/json; charset=utf-8", body)
    }

    fn respond_with(self, content_type: &'static str, body: serde_json::Value) -> Response {
        let mut response = respond(self.status(), content_type, format!("{body}\n"));
        response.headers_mut().extend(self.0.header);
        response
    }
}

impl From<FieldError> for Problem {
    fn from(error: FieldError) -> Problem {
        let status =
            if error.too_large { StatusCode::PAYLOAD_TOO_LARGE } else { StatusCode::BAD_REQUEST };
        Problem::about(status, error)
    }
}
