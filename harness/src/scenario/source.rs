//! The text of a scenario of either kind, built in or from a file.

use std::path::Path;

use anyhow::{Context, Result};

use crate::files::read_text;

pub const OF_PUSHES: [(&str, &str); 19] = [
    ("flood", include_str!("../../scenarios/flood.toml")),
    ("backlog", include_str!("../../scenarios/backlog.toml")),
    ("drain", include_str!("../../scenarios/drain.toml")),
    ("drain-batched", include_str!("../../scenarios/drain-batched.toml")),
    ("drain-critical", include_str!("../../scenarios/drain-critical.toml")),
    ("push", include_str!("../../scenarios/push.toml")),
    ("population", include_str!("../../scenarios/population.toml")),
    ("soak", include_str!("../../scenarios/soak.toml")),
    ("steady", include_str!("../../scenarios/steady.toml")),
    ("hot-user", include_str!("../../scenarios/hot-user.toml")),
    ("slow-provider", include_str!("../../scenarios/slow-provider.toml")),
    ("scheduled", include_str!("../../scenarios/scheduled.toml")),
    ("noisy-tenant", include_str!("../../scenarios/noisy-tenant.toml")),
    ("fatigue", include_str!("../../scenarios/fatigue.toml")),
    ("trace", include_str!("../../scenarios/trace.toml")),
    ("chaos", include_str!("../../scenarios/chaos.toml")),
    ("rolling-restart", include_str!("../../scenarios/rolling-restart.toml")),
    ("failover", include_str!("../../scenarios/failover.toml")),
    ("takeover", include_str!("../../scenarios/takeover.toml")),
];
const OF_ENVELOPES: [(&str, &str); 2] = [
    ("envelope-storm", include_str!("../../scenarios/envelope-storm.toml")),
    ("envelope-groups", include_str!("../../scenarios/envelope-groups.toml")),
];

pub struct Source<'a> {
    given: &'a str,
    text: String,
}

impl<'a> Source<'a> {
    /// `given` is a built-in name, or else a path.
    pub fn read(given: &'a str) -> Result<Self> {
        let built_in = || OF_PUSHES.iter().chain(&OF_ENVELOPES);
        let text = match built_in().find(|(name, _)| *name == given) {
            Some(&(_, text)) => text.to_owned(),
            None => read_text(Path::new(given)).with_context(|| {
                let names = built_in().map(|&(name, _)| name).collect::<Vec<_>>().join(", ");
                format!(
                    "`{given}` is neither a built-in scenario ({names}) nor a readable TOML file"
                )
            })?,
        };
        Ok(Self { given, text })
    }

    pub fn is_of_envelopes(&self) -> bool {
        self.text.parse::<toml::Table>().is_ok_and(|file| file.contains_key("envelopes"))
    }

    /// `parse` gets the scenario's name and its text.
    pub fn parse<T>(&self, parse: impl FnOnce(&str, &str) -> Result<T>) -> Result<T> {
        let name = Path::new(self.given).file_stem().unwrap_or_default().to_string_lossy();
        parse(&name, &self.text).with_context(|| format!("scenario {}", self.given))
    }
}
