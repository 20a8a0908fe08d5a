//! Checks of single values, whose errors name the key.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use humantime::format_duration;

use crate::lane::PerLane;
use crate::scenario::{Phase, Scenario};

pub fn each<T>(key: &str, items: &[T], check: impl Fn(&T) -> Result<()>) -> Result<()> {
    let mut numbered = items.iter().enumerate();
    numbered.try_for_each(|(index, item)| check(item).with_context(|| format!("{key}[{index}]")))
}

/// A key that was left out passes.
pub fn within<T: PartialOrd + Display>(
    key: &str,
    value: impl Into<Option<T>>,
    range: RangeInclusive<T>,
) -> Result<()> {
    let Some(value) = value.into().filter(|value| !range.contains(value)) else { return Ok(()) };
    bail!("`{key}` must be from {} to {}, not {value}", range.start(), range.end())
}

pub fn lasts(
    key: &str,
    value: impl Into<Option<Duration>>,
    range: RangeInclusive<Duration>,
) -> Result<()> {
    let Some(value) = value.into().filter(|value| !range.contains(value)) else { return Ok(()) };
    let [least, most, given] = [*range.start(), *range.end(), value].map(format_duration);
    bail!("`{key}` must be from {least} to {most}, not {given}")
}

pub fn lanes<T: PartialOrd + Display + Copy>(
    key: &str,
    values: PerLane<T>,
    range: RangeInclusive<T>,
) -> Result<()> {
    values.iter().try_for_each(|(lane, &it)| within(&format!("{key}.{lane}"), it, range.clone()))
}

pub fn plain_name(name: &str) -> Result<()> {
    let is_name = corelane_settings::is_made_of(name, "_-", 32);
    ensure!(is_name, "`name` must be 1 to 32 ASCII letters, digits, `_` or `-`");
    Ok(())
}

pub fn distinct_names<T>(key: &str, items: &[T], name: impl Fn(&T) -> &str) -> Result<()> {
    for (index, item) in items.iter().enumerate() {
        let is_new = items[..index].iter().all(|earlier| name(earlier) != name(item));
        ensure!(is_new, "{key}[{index}]: the `name` {} is taken", name(item));
    }
    Ok(())
}

pub fn known_tenant(name: Option<&str>, scenario: &Scenario) -> Result<()> {
    let Some(name) = name else { return Ok(()) };
    let is_known = scenario.tenants.iter().any(|tenant| tenant.name == name);
    ensure!(is_known, "`tenant`: none of the `tenants` is {name}");
    Ok(())
}

pub fn find_phase<'a>(key: &str, name: &str, phases: &'a [Phase]) -> Result<&'a Phase> {
    let found = phases.iter().find(|phase| phase.name == name);
    found.with_context(|| format!("`{key}`: no phase is {name}"))
}
