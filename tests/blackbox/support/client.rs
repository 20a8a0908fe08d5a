//! HTTP/1.1 on a bare socket, so that a test decides every header and how the body is framed.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};

use serde_json::Value;

use super::TIMEOUT;

#[derive(Clone, Debug)]
#[must_use]
pub struct Call {
    address: SocketAddr,
    request_line: String,
    headers: BTreeMap<&'static str, String>,
    body: String,
}

#[derive(Debug)]
pub struct Response {
    pub status: u16,
    head: String,
    pub body: String,
}

pub fn percent_encoded(text: &str) -> String {
    let encode = |byte: u8| match byte {
        b'0'..=b'9' | b'a'..=b'z' | b'A'..=b'Z' | b'-' => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    };
    text.bytes().map(encode).collect()
}

impl Call {
    pub(super) fn new(address: SocketAddr, method: &str, path: &str) -> Call {
        let headers = [("host", address.to_string()), ("connection", "close".into())].into();
        let request_line = format!("{method} {path} HTTP/1.1");
        Call { address, request_line, headers, body: String::new() }
    }

    /// Replaces any earlier header of this name, which must be in lower case.
    pub fn header(mut self, name: &'static str, value: impl ToString) -> Call {
        self.headers.insert(name, value.to_string());
        self
    }

    pub fn key(self, key: &str) -> Call {
        self.header("authorization", format!("Bearer {key}"))
    }

    pub fn json(self, body: impl ToString) -> Call {
        let body = body.to_string();
        let call =
            self.header("content-type", "application/json").header("content-length", body.len());
        Call { body, ..call }
    }

    pub fn chunked(mut self) -> Call {
        self.headers.remove("content-length");
        self.body = format!("{:x}\r\n{}\r\n0\r\n\r\n", self.body.len(), self.body);
        self.header("transfer-encoding", "chunked")
    }

    #[track_caller]
    pub fn send(self) -> Response {
        match self.try_send() {
            Ok(response) => response,
            Err(failure) => panic!("no reply to {}: {failure}", self.request_line),
        }
    }

    /// For a node that may be gone.
    pub fn try_send(&self) -> Result<Response, String> {
        let headers: String =
            self.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let request = format!("{}\r\n{headers}\r\n{}", self.request_line, self.body);
        let mut stream = TcpStream::connect(self.address).map_err(|error| error.to_string())?;
        stream.set_write_timeout(Some(TIMEOUT)).unwrap();
        stream.set_read_timeout(Some(TIMEOUT)).unwrap();
        // A node that refuses a body may close before all of it is written, and has still replied.
        let written = stream.write_all(request.as_bytes());
        let mut reply = String::new();
        let read = stream.read_to_string(&mut reply);
        let Some((head, body)) = reply.split_once("\r\n\r\n") else {
            return Err(format!("wrote {written:?}, read {read:?}"));
        };
        let status = head.split(' ').nth(1).unwrap().parse().unwrap();
        let is_chunked = head.to_lowercase().contains("transfer-encoding: chunked");
        let body = if is_chunked { without_chunks(body)? } else { body.into() };
        Ok(Response { status, head: head.into(), body })
    }
}

fn without_chunks(mut rest: &str) -> Result<String, String> {
    let mut body = String::new();
    loop {
        let (size, after) = rest.split_once("\r\n").ok_or("the body broke off")?;
        let size = usize::from_str_radix(size, 16).unwrap();
        if size == 0 {
            return Ok(body);
        }
        body += &after[..size];
        rest = &after[size + 2..];
    }
}

impl Response {
    pub fn header(&self, name: &str) -> Option<&str> {
        let mut headers = self.head.lines().filter_map(|line| line.split_once(": "));
        headers.find(|header| header.0.eq_ignore_ascii_case(name)).map(|header| header.1)
    }

    /// Returns the body.
    #[track_caller]
    pub fn assert_json(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{:.200}", self.body);
        assert_eq!(self.header("content-type"), Some("application/json"));
        serde_json::from_str(&self.body).unwrap()
    }

    /// Whether the API says to repeat the request.
    pub fn is_transient(&self) -> bool {
        [429, 503, 504].contains(&self.status)
    }

    /// Returns the ids that the reply gives.
    #[track_caller]
    pub fn assert_accepted(&self) -> Vec<String> {
        assert_eq!(self.status, 202, "{}", self.body);
        let mut reply: Value = serde_json::from_str(&self.body).unwrap();
        let ids: Vec<String> = serde_json::from_value(reply["ids"].take()).unwrap();
        assert_eq!(reply["accepted"], ids.len());
        ids
    }

    /// Returns the problem's details.
    #[track_caller]
    pub fn assert_problem(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{:.200}", self.body);
        assert_eq!(self.header("content-type"), Some("application/problem+json"));
        let problem: Value = serde_json::from_str(&self.body).unwrap();
        assert_eq!(problem["status"], status);
        assert!(problem["detail"].is_string(), "{problem}");
        problem
    }

    #[track_caller]
    pub fn assert_blames(&self, status: u16, field: &str) {
        assert_eq!(self.assert_problem(status)["field"], field, "{:.200}", self.body);
    }
}
