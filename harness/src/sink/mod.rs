//! The push provider that the target delivers to, on a thread of its own.

mod apns;
mod log;
mod provider;
mod provider_token;
mod server;
mod tls;

use std::net::{Ipv4Addr, SocketAddr, TcpListener};

use anyhow::{Context, Result};
use tokio::sync::watch;

pub use self::apns::Apns;
pub use self::log::{Admission, Arrival, SinkLog};
use self::provider::Provider;
pub use self::server::{http_server, read_body};
pub use self::tls::acceptor_for;
use crate::clock::Clock;
use crate::scenario::{Scenario, SinkSettings};
use crate::tally::Tallies;
use crate::worker::Worker;

#[derive(Clone)]
pub enum Protocol {
    Webhook,
    Apns(Apns),
}

pub struct Sink {
    pub address: SocketAddr,
    behaviour: watch::Sender<Option<SinkSettings>>,
    worker: Worker<SinkLog>,
}

impl Sink {
    pub fn start(
        scenario: &Scenario,
        protocol: Protocol,
        clock: Clock,
        tallies: Tallies,
    ) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).context("start the sink")?;
        let address = listener.local_addr()?;
        let (behaviour, behaviours) = watch::channel(Some(scenario.sink));
        let mut provider = Provider::new(scenario, tallies);
        let worker = Worker::spawn("sink", &scenario.pinning.sink, async move |signals| {
            let serving = server::serve(listener, protocol, &mut provider, behaviours, clock);
            tokio::select! {
                biased;
                () = signals.finishing() => Ok(provider.into_log()),
                Err(error) = serving => Err(error),
            }
        })?;
        Ok(Self { address, behaviour, worker })
    }

    /// With `None`, requests wait unadmitted until there are settings again.
    pub fn behave(&self, settings: Option<SinkSettings>) {
        self.behaviour.send_replace(settings);
    }

    /// Fails if the sink has failed.
    pub fn poll(&mut self) -> Result<()> {
        self.worker.poll().context("the sink failed")
    }

    pub fn finish(mut self) -> Result<SinkLog> {
        self.worker.finish()
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::net::TcpStream;

    use super::*;
    use crate::client::{Connection, JSON, Request};

    #[tokio::test]
    async fn it_takes_both_versions_of_http_and_answers_after_its_latency() {
        let (scenario, clock) = (Scenario::load("flood").unwrap(), Clock::start());
        let sink = Sink::start(&scenario, Protocol::Webhook, clock, Tallies::default()).unwrap();

        let body = r#"{"id":"bulk-0","user":"u5"}"#;
        let mut plain = TcpStream::connect(sink.address).unwrap();
        let head = "POST / HTTP/1.1\r\nhost: sink\r\nconnection: close\r\ncontent-length";
        write!(plain, "{head}: {}\r\n\r\n{body}", body.len()).unwrap();
        let mut reply = String::new();
        plain.read_to_string(&mut reply).unwrap();
        assert!(reply.starts_with("HTTP/1.1 200"), "{reply}");

        let batch = r#"[{"id":"bulk-1","user":"u6"},{"id":"bulk-2","user":"u7"}]"#;
        let connection = Connection::open(sink.address).await.unwrap();
        let reply = connection.send(&Request::post("/", JSON, batch.into())).await.unwrap();
        let answered_us = clock.now_us();
        assert_eq!(reply.status(), 200);

        let log = sink.finish().unwrap();
        let arrivals = log.arrivals.bulk.iter().map(|got| (got.sequence, got.user, got.admission));
        assert_eq!(arrivals.collect::<Vec<_>>(), [(0, 5, 0), (1, 6, 1), (2, 7, 1)]);
        assert!(answered_us >= log.admissions[1].admitted_us + 1000);
    }
}
