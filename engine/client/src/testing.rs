//! A node that answers as its test tells it to.

#![expect(clippy::disallowed_types, reason = "not part of a node")]

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use serde_json::Value;

/// A status and a body, or None to hang up.
pub type Answer = Option<(u16, Value)>;

pub struct Mock {
    pub url: String,
    /// The bodies of POSTs, each with the number of its connection.
    posts: Arc<Mutex<Vec<(usize, Value)>>>,
}

impl Mock {
    /// `answer` is given the target and the body, which is null for a GET.
    pub fn start(mut answer: impl FnMut(&str, &Value) -> Answer + Send + 'static) -> Mock {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let mock = Mock { url, posts: Arc::default() };
        let posts = mock.posts.clone();
        thread::spawn(move || {
            for (connection, stream) in listener.incoming().enumerate() {
                let mut stream = BufReader::new(stream.unwrap());
                while let Some((target, body)) = read_request(&mut stream) {
                    if !body.is_null() {
                        posts.lock().unwrap().push((connection, body.clone()));
                    }
                    let Some((status, reply)) = answer(&target, &body) else { break };
                    let length = reply.to_string().len();
                    let reply =
                        format!("HTTP/1.1 {status} \r\ncontent-length: {length}\r\n\r\n{reply}");
                    stream.get_mut().write_all(reply.as_bytes()).unwrap();
                }
            }
        });
        mock
    }

    pub fn posts(&self) -> Vec<(usize, Value)> {
        self.posts.lock().unwrap().clone()
    }
}

fn read_request(stream: &mut BufReader<TcpStream>) -> Option<(String, Value)> {
    let lines = stream.lines().map_while(Result::ok);
    let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
    let target = head.first()?.split(' ').nth(1)?.to_owned();
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: "));
    let mut body = vec![0; length.map_or(0, |length| length.parse().unwrap())];
    stream.read_exact(&mut body).ok()?;
    Some((target, serde_json::from_slice(&body).unwrap_or_default()))
}
