//! Loads a scenario of either kind, built in or from a file.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::{Scenario, Variant, check, envelopes, resize};
use crate::files::read_text;

macro_rules! built_in {
    ($($name:literal)*) => { &[$(($name, include_str!(concat!("../../scenarios/", $name, ".toml")))),*] };
}

/// Each name with its text, which is `harness/scenarios/<name>.toml`.
pub const BUILT_IN: &[(&str, &str)] = built_in![
    "flood" "backlog" "drain" "drain-batched" "drain-critical" "push" "population" "soak" "steady"
    "hot-user" "slow-provider" "scheduled" "noisy-tenant" "fatigue" "trace" "broadcast"
    "provider-small" "provider-far" "provider-small-far" "provider-jitter" "provider-refuses"
    "provider-changes" "provider-shared"
    "chaos" "rolling-restart" "failover" "takeover"
    "envelope-storm" "envelope-groups"
];

pub fn built_in_names() -> String {
    Vec::from_iter(BUILT_IN.iter().map(|&(name, _)| name)).join(", ")
}

/// It has passed its checks. A file is one of envelopes if it has an `[envelopes]` table.
#[derive(Debug)]
pub enum AnyScenario {
    Pushes(Box<Scenario>),
    Envelopes(Box<envelopes::Scenario>),
}

impl AnyScenario {
    /// `source` is a built-in name, or else a path.
    pub fn load(source: &str, variant: Option<&Variant>) -> Result<Self> {
        let unknown = || {
            let names = built_in_names();
            format!("`{source}` is neither a built-in scenario ({names}) nor a readable TOML file")
        };
        let text = match BUILT_IN.iter().find(|(name, _)| *name == source) {
            Some(&(_, text)) => text.to_owned(),
            None => read_text(Path::new(source)).with_context(unknown)?,
        };
        let name = Path::new(source).file_stem().unwrap_or_default().to_string_lossy();
        let varied = variant.map(|variant| variant.apply(&text)).unwrap_or(Ok(text));
        let parsed = varied.and_then(|text| Self::parse(&name, &text));
        let label = variant.map_or(String::new(), |variant| format!("{variant}: "));
        parsed.with_context(|| format!("{label}scenario {source}"))
    }

    pub fn parse(name: &str, text: &str) -> Result<Self> {
        let name = name.to_owned();
        if text.parse::<toml::Table>()?.contains_key("envelopes") {
            let scenario = envelopes::Scenario { name, ..toml::from_str(text)? };
            return check::envelopes(&scenario).map(|()| Self::Envelopes(scenario.into()));
        }
        let mut scenario = Scenario { name, ..toml::from_str(text)? };
        for burst in scenario.phases.iter_mut().filter_map(|phase| phase.burst.as_mut()) {
            if let Some(per_user) = burst.per_user.take() {
                ensure!(burst.messages == 0, "give a `burst` `messages` or `per_user`, not both");
                burst.messages = resize::scale_count(scenario.users, per_user);
            }
        }
        check::scenario(&scenario).map(|()| Self::Pushes(scenario.into()))
    }

    /// Replaces those that are given.
    pub fn adjust(&mut self, seed: Option<u64>, duration: Option<Duration>) -> Result<()> {
        let (resized, own_seed) = match self {
            Self::Pushes(it) => (duration.map(|to| it.set_duration(to)), &mut it.seed),
            Self::Envelopes(it) => (duration.map(|to| it.set_duration(to)), &mut it.seed),
        };
        *own_seed = seed.unwrap_or(*own_seed);
        resized.unwrap_or(Ok(()))
    }

    pub fn into_pushes(self) -> Result<Scenario> {
        match self {
            Self::Pushes(scenario) => Ok(*scenario),
            Self::Envelopes(it) => bail!(
                "only `bench run` plays {}: a scenario of envelopes carries its own baselines",
                it.name
            ),
        }
    }
}
