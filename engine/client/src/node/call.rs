//! A request, which can be made more than once.

use std::fmt::Display;

use bytes::Bytes;
use http::Method;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

pub struct Call {
    pub(super) target: String,
    pub(super) method: Method,
    pub(super) body: Option<Bytes>,
    pub idempotency_key: Option<String>,
}

impl Call {
    pub fn get(path: &str) -> Call {
        Call { target: path.to_owned(), method: Method::GET, body: None, idempotency_key: None }
    }

    pub fn post(path: &str, json: Vec<u8>) -> Call {
        Call { method: Method::POST, body: Some(json.into()), ..Call::get(path) }
    }

    pub fn put(path: &str, json: Vec<u8>) -> Call {
        Call { method: Method::PUT, ..Call::post(path, json) }
    }

    pub fn trace(user: &str) -> Call {
        Call::get(&format!("/v1/users/{}/messages", encoded(user)))
    }

    pub fn template(name: &str) -> Call {
        Call::get(&format!("/v1/templates/{}", encoded(name)))
    }

    pub fn query(mut self, name: &str, value: Option<&str>) -> Call {
        if let Some(value) = value {
            let separator = if self.target.contains('?') { '&' } else { '?' };
            self.target += &format!("{separator}{name}={}", encoded(value));
        }
        self
    }
}

pub fn encoded(text: &str) -> impl Display {
    utf8_percent_encode(text, NON_ALPHANUMERIC)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_cannot_change_the_route_or_the_query() {
        let call = Call::trace("a/b?é").query("tenant", None).query("id", Some("1&x=+"));
        let call = call.query("limit", Some("5"));
        assert_eq!(call.target, "/v1/users/a%2Fb%3F%C3%A9/messages?id=1%26x%3D%2B&limit=5");
    }
}
