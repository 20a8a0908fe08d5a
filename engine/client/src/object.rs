//! A JSON object whose members stay as they were written, so that a long number keeps its digits.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Object(BTreeMap<String, Box<RawValue>>);

impl Object {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.get(name).is_some_and(|value| value.get() != "null")
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// None for a null too.
    pub fn get<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let json = self.0.get(name).map_or("null", |value| value.get());
        serde_json::from_str(json).with_context(|| format!("`{name}` has the wrong type"))
    }

    pub fn text(&self, name: &str) -> Option<String> {
        self.get(name).ok()?
    }

    pub fn set(&mut self, name: &str, value: impl Serialize) -> Result<()> {
        self.0.insert(name.to_owned(), to_raw_value(&value)?);
        Ok(())
    }

    pub fn remove(&mut self, names: &[&str]) {
        self.0.retain(|name, _| !names.contains(&name.as_str()));
    }

    /// Takes the members of `other` that are not null.
    pub fn extend(&mut self, other: Object) {
        self.0.extend(other.0.into_iter().filter(|(_, value)| value.get() != "null"));
    }

    /// Changes a member that is an object. It is made if it is missing, and goes if it is left empty.
    pub fn edit(&mut self, name: &str, edit: impl FnOnce(&mut Object) -> Result<()>) -> Result<()> {
        let mut member: Object = self.get(name)?.unwrap_or_default();
        edit(&mut member)?;
        self.0.remove(name);
        if member.is_empty() { Ok(()) } else { self.set(name, member) }
    }

    /// With one more member, whose value is JSON already.
    pub fn to_json_with(&self, name: &str, json: String) -> Result<Vec<u8>> {
        let mut all = self.clone();
        all.0.insert(name.to_owned(), RawValue::from_string(json)?);
        Ok(serde_json::to_vec(&all)?)
    }
}
