//! A node that answers as its test tells it to.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use serde_json::Value;

/// A status and a body, or None to hang up.
pub type Answer = Option<(u16, Value)>;

pub struct Mock {
    pub url: String,
    connections: Arc<AtomicUsize>,
}

impl Mock {
    /// `answer` is given the request's body, which is null for a GET.
    pub fn start(answer: impl Fn(&Value) -> Answer + Send + Sync + 'static) -> Mock {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let mock = Mock { url, connections: Arc::default() };
        let (connections, answer) = (mock.connections.clone(), Arc::new(answer));
        thread::spawn(move || {
            for stream in listener.incoming() {
                connections.fetch_add(1, Ordering::Relaxed);
                let answer = answer.clone();
                thread::spawn(move || serve(BufReader::new(stream.unwrap()), &*answer));
            }
        });
        mock
    }

    pub fn connections(&self) -> usize {
        self.connections.load(Ordering::Relaxed)
    }
}

fn serve(mut stream: BufReader<TcpStream>, answer: impl Fn(&Value) -> Answer) {
    while let Some((status, reply)) = read_body(&mut stream).and_then(|body| answer(&body)) {
        let length = reply.to_string().len();
        let reply = format!("HTTP/1.1 {status} \r\ncontent-length: {length}\r\n\r\n{reply}");
        stream.get_mut().write_all(reply.as_bytes()).unwrap();
    }
}

fn read_body(stream: &mut BufReader<TcpStream>) -> Option<Value> {
    let lines = stream.lines().map_while(Result::ok);
    let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
    head.first()?;
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: "));
    let mut body = vec![0; length.map_or(0, |length| length.parse().unwrap())];
    stream.read_exact(&mut body).ok()?;
    Some(serde_json::from_slice(&body).unwrap_or_default())
}
