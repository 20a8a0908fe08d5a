//! The list of kinds, and the keys that all of them take.

use corelane_core::limits::{ADAPTIVE_CEILING, FIXED_WINDOW, MAX_RATE};
use corelane_core::policy::{ChannelPolicy, ChannelRate, FAN_OUT, FCM_QUOTA};
use corelane_core::push::Provider;
use corelane_kafka::KafkaConfig;
use corelane_settings::{Fault, key};

use crate::config::ChannelConfig;
use crate::table::{KindName, Table};
use crate::{apns, fcm, kafka, provider, stdout, webhook};

const COMMON_KEYS: [&str; 4] = ["kind", "max_in_flight", "rate", "critical_rate"];

/// Checks `[channels.NAME]`. `written` are the keys that it has.
pub fn configure(
    name: &str,
    mut table: Table,
    written: &[&str],
    cluster: Option<&KafkaConfig>,
) -> Result<(ChannelPolicy, ChannelConfig), Fault> {
    key("channels").at(name).ensure(name != FAN_OUT, "this name stands for several channels")?;
    table.name = name.to_owned();
    // A provider sends to devices, by their tokens.
    let (keys, provider, configure): (_, _, &dyn Fn(&Table) -> _) = match table.kind {
        KindName::Stdout => (stdout::KEYS, None, &|_| Ok(stdout::config())),
        KindName::Webhook => (webhook::KEYS, None, &webhook::configure),
        KindName::Apns => (apns::KEYS, Some(Provider::Apns), &apns::configure),
        KindName::Fcm => (fcm::KEYS, Some(Provider::Fcm), &fcm::configure),
        KindName::Kafka => (kafka::KEYS, None, &|table| kafka::configure(table, cluster)),
    };
    let shared = if provider.is_some() { provider::KEYS } else { &[] };
    let keys = [&COMMON_KEYS[..], shared, keys].concat();
    for key in written {
        table.key(key).ensure(keys.contains(key), "does not apply to this kind of channel")?;
    }
    let batch = table.key("batch").within(table.batch.unwrap_or(1), 1..=1000)?;
    let is_adaptive = table.adaptive.unwrap_or(keys.contains(&"adaptive"));
    let default_slots = if is_adaptive { ADAPTIVE_CEILING } else { FIXED_WINDOW };
    let slots = table.max_in_flight.unwrap_or(default_slots);
    let slots = table.key("max_in_flight").within(slots, 1..=16_384)?;
    let topic = table.topic.as_deref().filter(|_| provider == Some(Provider::Apns));
    let policy = ChannelPolicy {
        is_adaptive,
        provider,
        apns_topic: topic.map(|topic| topic.trim().to_owned()),
        rate: rate(&table, (provider == Some(Provider::Fcm)).then_some(FCM_QUOTA))?,
        ..ChannelPolicy::new(name, batch, slots)
    };
    Ok((policy, configure(&table)?))
}

/// For a config that names none.
pub fn default_channel() -> (ChannelPolicy, ChannelConfig) {
    (ChannelPolicy::new("stdout", 1, FIXED_WINDOW), stdout::config())
}

fn rate(table: &Table, default: Option<u32>) -> Result<Option<ChannelRate>, Fault> {
    let critical = table.key("critical_rate");
    let Some(rate) = table.rate.or(default) else {
        return critical.ensure(table.critical_rate.is_none(), "needs a `rate`").map(|()| None);
    };
    let rate = table.key("rate").within(rate, 1..=MAX_RATE)?;
    let reserved = table.critical_rate.unwrap_or(rate.div_ceil(5).min(rate - 1));
    let reserved = critical.within(reserved, 0..=rate - 1)?;
    Ok(Some(ChannelRate { shared: rate - reserved, reserved }))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    fn configured(text: &str) -> Result<(ChannelPolicy, ChannelConfig), String> {
        let written: toml::Table = text.parse().unwrap();
        let keys = Vec::from_iter(written.keys().map(String::as_str));
        configure("c", toml::from_str(text).unwrap(), &keys, None)
            .map_err(|fault| fault.locate("f", "").to_string())
    }

    #[test]
    fn the_table_has_just_the_keys_that_some_kind_takes() {
        let error = toml::from_str::<Table>("unknown = 1").err().unwrap();
        let (_, expected) = error.message().split_once("one of ").unwrap();
        let in_table = BTreeSet::from_iter(expected.split(", ").map(|it| it.trim_matches('`')));
        let shared = [&COMMON_KEYS[..], provider::KEYS].concat();
        let taken = [&shared, stdout::KEYS, webhook::KEYS, apns::KEYS, fcm::KEYS, kafka::KEYS];
        assert_eq!(in_table, BTreeSet::from_iter(taken.concat()));
    }

    #[test]
    fn a_key_of_another_kind_is_refused() {
        assert_eq!(
            configured("kind = 'stdout'\ntopic = 't'").err().unwrap(),
            "f, key `channels.c.topic`: does not apply to this kind of channel"
        );
    }

    #[test]
    fn only_an_adaptive_channel_has_the_high_ceiling() {
        let hook = "kind = 'webhook'\nurl = 'http://127.0.0.1:9'";
        let windows = [hook, &format!("{hook}\nadaptive = false"), "kind = 'stdout'"].map(|text| {
            configured(text).map(|(it, _)| (it.is_adaptive, it.max_in_flight)).unwrap()
        });
        assert_eq!(windows, [(true, 4096), (false, 256), (false, 256)]);
    }

    #[test]
    fn a_fifth_of_a_rate_is_for_critical_but_never_all_of_it() {
        let parts = |rate: u32| {
            let (policy, _) = configured(&format!("kind = 'stdout'\nrate = {rate}")).unwrap();
            policy.rate.map(|it| (it.shared, it.reserved))
        };
        assert_eq!([100, 2, 1].map(parts), [Some((80, 20)), Some((1, 1)), Some((1, 0))]);
    }
}
