//! What campaigns know a user by.

use serde::{Deserialize, Serialize};

use crate::limits::{TAG_BYTES, TAGS};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Attributes {
    /// A clean language tag, or empty.
    pub locale: String,
    pub tags: Vec<String>,
}

/// Enters a user in the roster. Each field that is present replaces the attribute.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Registration {
    pub name: String,
    pub locale: Option<String>,
    pub tags: Option<Vec<String>>,
}

/// Checks a list of tags, and keeps the first of those that repeat.
pub fn clean_tags(given: Vec<String>) -> Result<Vec<String>, String> {
    if given.len() > TAGS {
        return Err(format!("has {} tags; the limit is {TAGS}", given.len()));
    }
    let mut tags = Vec::with_capacity(given.len());
    for tag in given {
        if !(1..=TAG_BYTES).contains(&tag.len()) {
            return Err(format!("a tag must have 1 to {TAG_BYTES} bytes"));
        } else if tag.trim() != tag || tag.chars().any(char::is_control) {
            return Err(format!("the tag {tag:?} has a control character, or a space at one end"));
        } else if !tags.contains(&tag) {
            tags.push(tag);
        }
    }
    Ok(tags)
}
