//! The engine's configuration for one run.

use std::net::SocketAddr;
use std::path::Path;

use anyhow::{Context, Result};
use toml::{Table, Value, toml};

use crate::scenario::{Cap, Scenario};
use crate::stack::Endpoints;

/// Services, and the name under which one run keeps its topics, groups, database and keys.
#[derive(Debug, Clone)]
pub struct Cluster {
    pub endpoints: Endpoints,
    pub name: String,
}

pub fn config(
    scenario: &Scenario,
    sink: SocketAddr,
    data_dir: &Path,
    cluster: Option<&Cluster>,
) -> Result<String> {
    let data_dir = data_dir.to_str().context("the output folder's path is not UTF-8")?;
    let mut config = Table::try_from(&scenario.engine)?;
    let mut channel = Table::try_from(&scenario.channel)?;
    channel.extend(toml! {
        kind = "webhook"
        url = (format!("http://{sink}/push"))
    });
    let caps: Vec<Value> = scenario.caps.iter().enumerate().map(cap).collect();
    config.extend(toml! {
        listen = "127.0.0.1:0"
        data_dir = data_dir
        default_channel = "sink"
        caps = caps
        [channels]
        sink = channel
    });
    config.extend(cluster.map(services).unwrap_or_default());
    Ok(toml::to_string(&config)?)
}

fn cap((index, cap): (usize, &Cap)) -> Value {
    Value::Table(toml! {
        name = (format!("cap-{index}"))
        limit = (cap.limit)
        window = (format!("{}s", cap.window.as_secs()))
        per = "user"
        lanes = [(cap.lane.name())]
    })
}

fn services(Cluster { endpoints, name }: &Cluster) -> Table {
    toml! {
        [kafka]
        brokers = (endpoints.kafka_brokers.as_str())
        topic_prefix = (name.as_str())
        [mongodb]
        uri = (endpoints.mongodb_uri.as_str())
        database = (name.as_str())
        [redis]
        url = (endpoints.redis_url.as_str())
        key_prefix = (name.as_str())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_flood_configures_its_channel_and_its_cap() {
        let (flood, sink) = (Scenario::load("flood").unwrap(), "127.0.0.1:9".parse().unwrap());
        let written = config(&flood, sink, Path::new("/a \"b\""), None).unwrap();
        let expected = toml! {
            listen = "127.0.0.1:0"
            data_dir = "/a \"b\""
            default_channel = "sink"
            shards = 2
            partitions = 4
            caps = [{ name = "cap-0", limit = 3, window = "604800s", per = "user", lanes = ["bulk"] }]
            [channels.sink]
            kind = "webhook"
            url = "http://127.0.0.1:9/push"
            http = "2"
            batch = 1
            max_in_flight = 32
        };
        assert_eq!(written.parse::<Table>().unwrap(), expected);
    }
}
