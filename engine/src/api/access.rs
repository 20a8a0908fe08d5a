//! Who is calling, and whether they may.

use std::net::IpAddr;

use http::StatusCode;
use http::header::{AUTHORIZATION, CONTENT_TYPE, HOST, ORIGIN, WWW_AUTHENTICATE};
use http::request::Parts;
use http::uri::Authority;
use subtle::ConstantTimeEq;

use super::problem::Problem;
use crate::config::ApiKey;

#[derive(Clone, Copy)]
pub enum Caller<'a> {
    /// Has an admin key, or is on the loopback of a node without keys.
    Admin,
    Tenant(&'a str),
}

pub fn identify<'a>(keys: &'a [ApiKey], head: &Parts) -> Result<Caller<'a>, Problem> {
    if keys.is_empty() {
        return refuse_browsers(head).map(|()| Caller::Admin);
    }
    let credentials = head.headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok());
    let bearer = credentials.and_then(|value| value.split_once(' '));
    let bearer = bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    let offered = bearer.map_or("", |(_, key)| key.trim());
    let found = keys.iter().find(|known| known.key.as_bytes().ct_eq(offered.as_bytes()).into());
    found.map(|key| key.tenant.as_deref().map_or(Caller::Admin, Caller::Tenant)).ok_or_else(|| {
        Problem::new(StatusCode::UNAUTHORIZED, "send a valid key as `Authorization: Bearer KEY`")
            .with_header(WWW_AUTHENTICATE, "Bearer")
    })
}

/// Without keys, being on this machine is the only credential, and any web page has that.
fn refuse_browsers(head: &Parts) -> Result<(), Problem> {
    let forbidden = |detail| Err(Problem::new(StatusCode::FORBIDDEN, detail));
    if head.headers.contains_key(ORIGIN) {
        return forbidden("a node without keys takes no request from a web page");
    }
    // A page whose own name has been pointed at 127.0.0.1 still sends that name.
    let host = head.headers.get(HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    if !head.uri.authority().or(host.as_ref()).is_some_and(is_loopback) {
        return forbidden("a node without keys answers only to localhost or a loopback address");
    }
    // Old browsers post forms with no Origin, and only this type of form can spell JSON.
    let content_type = head.headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    if content_type.is_some_and(|value| value.to_ascii_lowercase().starts_with("text/plain")) {
        let detail = "send `Content-Type: application/json` or `application/x-ndjson`";
        return Err(Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, detail));
    }
    Ok(())
}

fn is_loopback(authority: &Authority) -> bool {
    let host = authority.host().trim_matches(['[', ']']);
    host.eq_ignore_ascii_case("localhost")
        || host.parse::<IpAddr>().is_ok_and(|address| address.to_canonical().is_loopback())
}
