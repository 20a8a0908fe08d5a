//! The three servers under one name.

use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use strum::{Display, IntoStaticStr};

use super::{Record, kafka, mongo, redis};

pub const ANSWER_TIMEOUT: Duration = Duration::from_secs(5);

/// Its name is also that of its compose service, its data folder and its log.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, Display, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Server {
    Kafka,
    Mongodb,
    Redis,
}

impl Server {
    pub const ALL: [Self; 3] = [Self::Kafka, Self::Mongodb, Self::Redis];

    pub fn address(self, record: &Record) -> SocketAddr {
        let port = match self {
            Self::Kafka => record.ports.kafka,
            Self::Mongodb => record.ports.mongodb,
            Self::Redis => record.ports.redis,
        };
        (Ipv4Addr::LOCALHOST, port).into()
    }

    /// Succeeds if the server answers in its own protocol, carries the stack's id and can serve.
    pub fn probe(self, record: &Record) -> Result<()> {
        let address = self.listening(record)?;
        match self {
            Self::Kafka => kafka::probe(address, &record.id),
            Self::Mongodb => mongo::primary(&[address], &record.id).map(drop),
            Self::Redis => redis::probe(address, &record.id),
        }
    }

    /// Does what a new server needs before it can pass [`Self::probe`]. Safe to repeat.
    pub fn prepare(self, record: &Record) -> Result<()> {
        match self {
            Self::Mongodb => mongo::initiate(&[self.listening(record)?], &record.id),
            Self::Kafka | Self::Redis => Ok(()),
        }
    }

    /// Fails at once on a closed port, which the drivers would retry until their timeout.
    fn listening(self, record: &Record) -> Result<SocketAddr> {
        let address = self.address(record);
        TcpStream::connect_timeout(&address, ANSWER_TIMEOUT)?;
        Ok(address)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stack::{Cache, running, versions};

    fn local_stack() -> Record {
        Record::load(&Cache::locate().unwrap()).unwrap().expect("the local stack is up")
    }

    #[test]
    #[ignore = "needs the local stack: use tests/run"]
    fn a_server_with_another_id_is_a_stranger() {
        let ours = local_stack();
        let other = Record { id: "other".to_owned(), ..local_stack() };
        for server in Server::ALL {
            server.probe(&ours).unwrap();
            let refusal = server.probe(&other).unwrap_err().to_string();
            assert!(refusal.contains("not this stack's"), "{refusal}");
        }
        assert!(Server::Mongodb.prepare(&other).is_err());
    }

    #[tokio::test]
    #[ignore = "needs the local stack: use tests/run"]
    async fn versions_can_be_asked_inside_a_runtime() {
        let versions = versions(&running().unwrap().unwrap()).unwrap();
        for version in [versions.kafka, versions.mongodb, versions.redis.unwrap()] {
            assert!(
                version.split('.').take(2).all(|part| part.parse::<u32>().is_ok()),
                "{version}"
            );
        }
    }
}
