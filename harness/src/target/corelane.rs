//! The engine's configuration for one run, and how it says that it is ready.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use toml::{Table, Value, toml};

use super::{Api, CA_FILE, KEY_FILE, Launch, NodeAddress, blocklist};
use crate::files;
use crate::scenario::{Cap, Scenario, Tenant, limits};
use crate::sink::Protocol;
use crate::stack::Namespace;

pub const CONFIG_FILE: &str = "engine.toml";
const BLOCKLIST_FILE: &str = "blocked.txt";

/// Writes the config, and the files that it names.
pub fn command(launch: &Launch) -> Result<Command> {
    command_with(launch, Table::new())
}

/// The same, with some keys of the config replaced.
pub fn command_with(launch: &Launch, replaced: Table) -> Result<Command> {
    let (mut command, config_file) = (Command::new(launch.binary), launch.out.join(CONFIG_FILE));
    let config = Table::from_iter(config(launch, &mut command)?.into_iter().chain(replaced));
    files::write(&config_file, config.to_string())?;
    let (scenario, list_file) = (launch.scenario, launch.data_dir.join(BLOCKLIST_FILE));
    // Another node of the run may be reading it.
    if scenario.blocked_words > 0 && !list_file.exists() {
        files::write(&list_file, blocklist::words(scenario.blocked_words, scenario.seed))?;
    }
    command.args(["serve", "--config"]).arg(config_file);
    Ok(command)
}

/// For an engine that runs in this process, on `folder`, and never connects to its channel.
pub fn write_embedded_config(scenario: &Scenario, folder: &Path) -> Result<PathBuf> {
    let launch = Launch {
        scenario,
        binary: Path::new(""),
        out: folder,
        data_dir: folder,
        sink: (Ipv4Addr::LOCALHOST, 9).into(),
        protocol: &Protocol::Webhook,
        namespace: None,
        address: None,
    };
    command(&launch).map(|_| folder.join(CONFIG_FILE))
}

pub fn ready_address(log: &str) -> Option<SocketAddr> {
    announced_address(log).filter(|&address| Api(address).is_ready())
}

fn announced_address(log: &str) -> Option<SocketAddr> {
    let (_, rest) = log.split_once("listening on http://")?;
    let end = rest.find(|letter: char| !letter.is_ascii_digit() && !".:".contains(letter))?;
    rest[..end].parse().ok().filter(|address: &SocketAddr| address.ip().is_loopback())
}

fn config(launch: &Launch, command: &mut Command) -> Result<Table> {
    let Launch { scenario, sink, .. } = *launch;
    let data_dir = launch.data_dir.to_str().context("the output folder's path is not UTF-8")?;
    let mut config = Table::try_from(&scenario.engine)?;
    let settings = &scenario.channel;
    let ceiling = settings.chosen_ceiling().map(|it| toml! { max_in_flight = it });
    let mut channel = ceiling.unwrap_or_default();
    if settings.fixed_window > 0 {
        channel.extend(toml! { adaptive = false });
    }
    if let Protocol::Apns(_) = launch.protocol {
        channel.extend(apns_channel(sink, data_dir));
        config.extend(toml! { gorush = { max_notifications = (*limits::BATCH.end()) } });
    } else {
        channel.extend(toml! {
            kind = "webhook"
            url = (format!("http://{sink}/push"))
            http = (Value::try_from(settings.http)?)
            batch = (settings.batch)
        });
    }
    if scenario.blocked_words > 0 {
        let file = format!("{data_dir}/{BLOCKLIST_FILE}");
        config.extend(toml! { content = { blocked_words_file = file } });
    }
    if scenario.phases.iter().any(|phase| phase.preload) {
        channel.extend(toml! { timeout = "2m" });
    }
    let caps: Vec<Value> = scenario.caps.iter().enumerate().map(cap).collect();
    config.extend(toml! {
        listen = "127.0.0.1:0"
        data_dir = data_dir
        default_channel = "sink"
        caps = caps
        [channels]
        sink = channel
    });
    if let Some(NodeAddress { listen, advertise }) = launch.address {
        config.extend(toml! { listen = (listen.to_string()) });
        if advertise != listen {
            config.extend(toml! { advertise = (advertise.to_string()) });
        }
    }
    if !scenario.tenants.is_empty() {
        let tenants: Table = scenario.tenants.iter().map(tenant).collect();
        config.extend(toml! { tenants = tenants });
    }
    config.extend(launch.namespace.map(|ours| services(ours, command)).unwrap_or_default());
    Ok(config)
}

/// The sink is its proxy, as it is gorush's, and only the run's authority is trusted.
fn apns_channel(sink: SocketAddr, data_dir: &str) -> Table {
    toml! {
        kind = "apns"
        proxy = (format!("http://{sink}"))
        ca_file = (format!("{data_dir}/{CA_FILE}"))
        key = { file = (format!("{data_dir}/{KEY_FILE}")) }
        key_id = "BENCHKEY00"
        team_id = "BENCHTEAM0"
        error_wait = "100ms"
    }
}

/// It has no key: each message names its tenant, over HTTP as on Kafka.
fn tenant(Tenant { name, rate }: &Tenant) -> (String, Value) {
    (name.clone(), Value::Table(rate.map(|rate| toml! { rate = rate }).unwrap_or_default()))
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

/// Secrets go by the environment, because people publish the folder that the file is in.
fn services(Namespace { endpoints, name }: &Namespace, command: &mut Command) -> Table {
    let mut secret = |value: &str| {
        let variable = format!("CORELANE_BENCH_SECRET_{}", command.get_envs().len());
        command.env(&variable, value);
        Value::Table(toml! { env = variable })
    };
    let access = endpoints.kafka_access.iter();
    let properties: Table = access.map(|(key, value)| (key.clone(), secret(value))).collect();
    let mut services = toml! {
        [kafka]
        brokers = (endpoints.kafka_brokers.as_str())
        topic_prefix = (name.as_str())
        properties = properties
        [mongodb]
        uri = (secret(&endpoints.mongodb_uri))
        database = (name.as_str())
    };
    if let Some(url) = &endpoints.redis_url {
        services.extend(toml! { redis = { url = (secret(url)), key_prefix = (name.as_str()) } });
    }
    services
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stack::Endpoints;

    fn config_of(name: &str, namespace: Option<&Namespace>, command: &mut Command) -> Table {
        let (scenario, folder) = (&Scenario::load(name).unwrap(), Path::new("/a \"b\""));
        let (sink, protocol) = ("127.0.0.1:9".parse().unwrap(), &Protocol::Webhook);
        let launch = Launch {
            scenario,
            binary: folder,
            out: folder,
            data_dir: folder,
            sink,
            protocol,
            namespace,
            address: None,
        };
        config(&launch, command).unwrap().to_string().parse().unwrap()
    }

    #[test]
    fn the_flood_configures_its_channel_and_its_rules() {
        let expected = toml! {
            listen = "127.0.0.1:0"
            data_dir = "/a \"b\""
            default_channel = "sink"
            shards = 2
            partitions = 32
            content = { blocked_words_file = "/a \"b\"/blocked.txt" }
            caps = [
                { name = "cap-0", limit = 3, window = "86400s", per = "user", lanes = ["bulk"] },
                { name = "cap-1", limit = 5, window = "604800s", per = "user", lanes = ["bulk"] },
                { name = "cap-2", limit = 10, window = "2592000s", per = "user", lanes = ["bulk"] },
            ]
            [channels.sink]
            kind = "webhook"
            url = "http://127.0.0.1:9/push"
            http = "2"
            batch = 1
        };
        assert_eq!(config_of("flood", None, &mut Command::new("corelane")), expected);
    }

    #[test]
    fn tenants_and_what_the_engine_keeps_are_passed_on() {
        let of =
            |name, key: &str| config_of(name, None, &mut Command::new("corelane"))[key].clone();
        let tenants = toml! {
            shop = {}
            ads = { rate = 100 }
        };
        assert_eq!(of("noisy-tenant", "tenants"), tenants.into());
        assert_eq!(of("fatigue", "dedup")["memory"], "16MiB".into());
        assert_eq!(of("fatigue", "trace")["retention"], "10s".into());
    }

    #[test]
    fn credentials_reach_the_engine_but_not_its_file() {
        let endpoints = Endpoints {
            kafka_brokers: "127.0.0.1:1".to_owned(),
            kafka_access: [("sasl.password".to_owned(), "s3cret-a".to_owned())].into(),
            mongodb_uri: "s3cret-b".to_owned(),
            redis_url: Some("s3cret-c".to_owned()),
        };
        let mut command = Command::new("corelane");
        let config =
            config_of("flood", Some(&Namespace { endpoints, name: "n".to_owned() }), &mut command);
        assert!(!config.to_string().contains("s3cret"));
        let places = [
            &config["kafka"]["properties"]["sasl.password"],
            &config["mongodb"]["uri"],
            &config["redis"]["url"],
        ];
        let given = places.map(|place| {
            let variable = place["env"].as_str().unwrap();
            command.get_envs().find(|(name, _)| *name == variable).unwrap().1.unwrap()
        });
        assert_eq!(given, ["s3cret-a", "s3cret-b", "s3cret-c"]);
    }

    #[test]
    fn only_a_whole_loopback_address_counts() {
        let found = announced_address("INFO listening on http://127.0.0.1:4321 shards=2\n");
        assert_eq!(found, "127.0.0.1:4321".parse().ok());
        assert_eq!(announced_address("listening on http://127.0.0.1:43"), None);
        assert_eq!(announced_address("listening on http://192.0.2.1:80\n"), None);
    }
}
