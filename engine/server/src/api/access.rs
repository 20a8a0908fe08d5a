//! Who is calling, and whether they may.

use std::net::IpAddr;

use corelane_core::message::FieldError;
use http::header::{AUTHORIZATION, CONTENT_TYPE, HOST, ORIGIN, WWW_AUTHENTICATE};
use http::request::Parts;
use http::uri::Authority;
use http::{HeaderName, HeaderValue, StatusCode};
use itertools::Itertools;
use subtle::ConstantTimeEq;

use super::{ApiResult, Problem};
use crate::config::{ApiKey, Right, key_digest};

#[derive(Clone, Copy)]
pub struct Caller<'a> {
    /// None for an admin, who has an admin key or is on the loopback of a node without keys.
    pub tenant: Option<&'a str>,
}

impl Caller<'_> {
    /// The tenant that a request is about. An admin who names none means them all.
    pub fn scope(self, named: Option<impl Into<String>>) -> ApiResult<Option<String>> {
        match (self.tenant, named.map(Into::into)) {
            (Some(own), Some(named)) if named != own => Err(not_own_tenant()),
            (own, named) => Ok(named.or(own.map(String::from))),
        }
    }
}

fn forbid<T>(detail: impl Into<String>) -> ApiResult<T> {
    Err(Problem::new(StatusCode::FORBIDDEN, detail))
}

pub fn not_own_tenant() -> Problem {
    Problem::forbidden(FieldError::new("tenant", "is not this key's tenant"))
}

/// Any one of the rights opens a route to a tenant. One that has none is for admins.
pub fn admit<'a>(keys: &'a [ApiKey], head: &Parts, rights: &[Right]) -> ApiResult<Caller<'a>> {
    if keys.is_empty() {
        return refuse_other_sites(head).map(|()| Caller { tenant: None });
    }
    let key = identify(keys, head)?;
    if key.is_for_metrics {
        return forbid("one of `metrics_keys` opens only /metrics");
    }
    if key.tenant.is_none() || rights.iter().any(|right| key.rights.contains(right)) {
        return Ok(Caller { tenant: key.tenant.as_deref() });
    }
    match rights.iter().map(<&str>::from).join("` or `") {
        names if names.is_empty() => forbid("this needs one of `admin_keys`"),
        names => forbid(format!("this needs the `{names}` right")),
    }
}

pub fn admit_to_metrics(keys: &[ApiKey], head: &Parts) -> ApiResult<()> {
    if keys.is_empty() {
        return refuse_other_sites(head);
    }
    match identify(keys, head)?.tenant {
        None => Ok(()),
        Some(_) => forbid("this needs one of `metrics_keys` or `admin_keys`"),
    }
}

fn identify<'a>(keys: &'a [ApiKey], head: &Parts) -> ApiResult<&'a ApiKey> {
    let bearer = header(head, AUTHORIZATION).split_once(' ');
    let bearer = bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    let offered = key_digest(bearer.map_or("", |(_, key)| key.trim()));
    let found = keys.iter().find(|known| known.digest.as_ref().ct_eq(offered.as_ref()).into());
    found.ok_or_else(|| {
        Problem::new(StatusCode::UNAUTHORIZED, "send a valid key as `Authorization: Bearer KEY`")
            .with_header(WWW_AUTHENTICATE, "Bearer")
    })
}

/// Without keys, being on this machine is the only credential, and any web page has that.
fn refuse_other_sites(head: &Parts) -> ApiResult<()> {
    // A page whose own name has been pointed at 127.0.0.1 still sends that name.
    let host = head.headers.get(HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    let Some(host) = head.uri.authority().or(host.as_ref()).filter(|host| is_loopback(host)) else {
        return forbid("a node without keys answers only to localhost or a loopback address");
    };
    let is_own = |origin: &HeaderValue| {
        ["http", "https"].iter().any(|it| *origin == format!("{it}://{host}"))
    };
    if head.headers.get(ORIGIN).is_some_and(|origin| !is_own(origin)) {
        return forbid("a node without keys takes no request from a web page but its own");
    }
    // Old browsers post forms with no Origin, and only this type of form can spell JSON.
    let start_of_type = header(head, CONTENT_TYPE).get(.."text/plain".len());
    if start_of_type.is_some_and(|start| start.eq_ignore_ascii_case("text/plain")) {
        let detail = "send `Content-Type: application/json` or `application/x-ndjson`";
        return Err(Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, detail));
    }
    Ok(())
}

/// Empty if it is absent, or not text.
pub fn header(head: &Parts, name: HeaderName) -> &str {
    head.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

fn is_loopback(authority: &Authority) -> bool {
    let host = authority.host().trim_matches(['[', ']']);
    host.eq_ignore_ascii_case("localhost")
        || host.parse::<IpAddr>().is_ok_and(|address| address.to_canonical().is_loopback())
}
