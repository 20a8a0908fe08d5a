//! What the running template has read from its parameters.
//!
//! minijinja does not say which name was undefined, and its numbers have no room for a spelling
//! such as `19.90`. Parameters note both here as they are read. A render never yields, so the
//! notes can belong to the thread, and shared parameters need no lock.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use minijinja::Value;

#[derive(Default)]
struct Reads {
    missing: Vec<String>,
    /// By the bits of the number. Of `1.5` and `1.50`, the one read last is the one to print.
    spellings: BTreeMap<u64, Arc<str>>,
}

thread_local! {
    static READS: RefCell<Reads> = RefCell::default();
}

pub fn reset() {
    READS.take();
}

pub fn note_missing(name: String) {
    READS.with_borrow_mut(|reads| reads.missing.push(name));
}

/// The template has dealt with the absence, so a later failure has another cause.
pub fn forgive_latest_missing() {
    READS.with_borrow_mut(|reads| reads.missing.pop());
}

pub fn latest_missing() -> Option<String> {
    READS.with_borrow(|reads| reads.missing.last().cloned())
}

pub fn note_spelling(number: f64, spelling: &Arc<str>) {
    READS.with_borrow_mut(|reads| reads.spellings.insert(number.to_bits(), spelling.clone()));
}

/// The number as a parameter wrote it, if one did.
pub fn spelling_of(number: &Value) -> String {
    let float = f64::try_from(number.clone()).ok();
    float
        .filter(|_| !number.is_integer())
        .and_then(|float| READS.with_borrow(|reads| reads.spellings.get(&float.to_bits()).cloned()))
        .map_or_else(|| number.to_string(), |spelling| spelling.to_string())
}
