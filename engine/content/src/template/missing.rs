//! The parameters that the running template has asked for in vain.
//!
//! minijinja does not say which name was undefined. A render never yields, so the names can belong
//! to the thread, and shared parameters need no lock.

use std::cell::RefCell;

thread_local! {
    static NAMES: RefCell<Vec<String>> = RefCell::default();
}

pub fn reset() {
    NAMES.take();
}

pub fn note(name: String) {
    NAMES.with_borrow_mut(|names| names.push(name));
}

/// The template has dealt with the absence, so a later failure has another cause.
pub fn forgive_latest() {
    NAMES.with_borrow_mut(Vec::pop);
}

pub fn latest() -> Option<String> {
    NAMES.with_borrow(|names| names.last().cloned())
}
