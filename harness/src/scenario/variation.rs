//! One key of a scenario at several values: `--vary channel.batch=1,100`.

use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use corelane_settings::is_made_of;
use itertools::Itertools;
use toml::Value;

#[derive(Debug, Clone)]
pub struct Variation(pub Vec<Variant>);

#[derive(Debug, Clone, derive_more::Display)]
#[display("{key}={value}")]
pub struct Variant {
    key: String,
    value: String,
}

impl FromStr for Variation {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (key, values) = text.split_once('=').context("write it as KEY=VALUE,VALUE")?;
        let (key, values) = (key.trim(), values.split(',').map(str::trim).collect_vec());
        // They become the names of folders.
        let are_plain = values.iter().chain([&key]).all(|word| is_made_of(word, "._-", 64));
        ensure!(are_plain, "a key or a value has 1 to 64 letters, digits, `.`, `_` or `-`");
        let are_distinct = values.iter().all_unique();
        ensure!(values.len() > 1 && are_distinct, "give at least two values, and none twice");
        let variant = |value: &str| Variant { key: key.into(), value: value.into() };
        Ok(Self(values.into_iter().map(variant).collect()))
    }
}

impl Variant {
    /// A scenario's text with this value in it.
    pub fn apply(&self, text: &str) -> Result<String> {
        let mut file = Value::Table(text.parse()?);
        let mut place = &mut file;
        for part in self.key.split('.') {
            place = match place {
                Value::Table(table) => table.entry(part).or_insert(toml::Table::new().into()),
                other => (part.parse::<usize>().ok().and_then(|index| other.get_mut(index)))
                    .with_context(|| format!("there is no `{part}` in it"))?,
            };
        }
        let parsed = self.value.parse().ok().filter(|_| !place.is_str());
        *place = parsed.unwrap_or_else(|| self.value.as_str().into());
        Ok(toml::to_string(&file)?)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::scenario::{AnyScenario, HttpVersion, Scenario};

    fn last_of(name: &str, text: &str) -> Result<Scenario> {
        AnyScenario::load(name, text.parse::<Variation>()?.0.last())?.into_pushes()
    }

    #[test]
    fn a_value_takes_the_type_that_its_key_needs() {
        let drain = |text| last_of("drain", text).unwrap();
        assert_eq!(drain("channel.batch = 1, 1_000").channel.batch, 1000);
        assert_eq!(drain("channel.http=2,1.1").channel.http, HttpVersion::One);
        assert_eq!(drain("sink.latency=1ms,2s").sink.latency, Duration::from_secs(2));
        assert_eq!(drain("zipf.bulk=0,0.5").zipf.bulk, 0.5);
        assert_eq!(drain("caps.1.limit=1,7").caps[1].limit, 7);
    }

    #[test]
    fn a_burst_for_each_user_grows_with_them() {
        let scenario = last_of("population", "users=10,4000").unwrap();
        let bursts =
            scenario.phases.iter().filter_map(|phase| Some(phase.burst.as_ref()?.messages));
        assert_eq!(Vec::from_iter(bursts), [4000, 2000]);
    }

    #[test]
    fn a_short_cap_must_be_out_of_reach() {
        for text in ["users=5,100000", "zipf.bulk=0,0.5", "caps.0.limit=100,99"] {
            let error = format!("{:#}", last_of("soak", text).unwrap_err());
            assert!(error.contains("that no user reaches"), "{text}: {error}");
        }
    }

    #[test]
    fn a_mistake_is_named() {
        for (text, words) in [
            ("users", "KEY=VALUE"),
            ("users=5", "at least two"),
            ("users=5,5", "none twice"),
            ("users=5,../6", "letters, digits"),
            ("user=5,6", "unknown field `user`"),
            ("caps.9.limit=5,6", "no `9`"),
            ("users=5,0", "`users`"),
        ] {
            let error = format!("{:#}", last_of("drain", text).unwrap_err());
            assert!(error.contains(words), "{text}: {error}");
        }
    }
}
