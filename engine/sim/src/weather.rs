//! The faults that are under way.

use std::cell::Cell;

use crate::dice;
use crate::plan::CHANNELS;
use crate::timeline::now_ms;

/// A while in which something is so.
#[derive(Default)]
pub struct Spell(Cell<i64>);

impl Spell {
    pub fn left_ms(&self) -> i64 {
        (self.0.get() - now_ms()).max(0)
    }

    pub fn is_on(&self) -> bool {
        self.left_ms() > 0
    }

    pub fn extend(&self, duration_ms: i64) {
        self.0.update(|end_ms| end_ms.max(now_ms() + duration_ms));
    }
}

#[derive(Default)]
pub struct Weather {
    pub store_outage: Spell,
    pub log_outage: Spell,
    pub provider_outages: [Spell; CHANNELS.len()],
    /// How each channel fails during its outages.
    pub symptoms: [Cell<Symptom>; CHANNELS.len()],
    pub congestion: Spell,
    /// One in so many calls between processes goes wrong.
    pub mishap_odds: Option<usize>,
    /// Nothing more goes wrong, so that the run can come to rest.
    pub has_cleared: Cell<bool>,
    /// From a long outage. Else a campaign's late message may bring about a crash even in clear weather.
    pub is_recovering: Cell<bool>,
}

impl Weather {
    /// Whether this call goes wrong. `risk` multiplies the chance.
    pub fn has_mishap(&self, risk: usize) -> bool {
        !self.has_cleared.get() && self.mishap_odds.is_some_and(|odds| dice::below(odds) < risk)
    }
}

/// What a channel does with every request during an outage.
#[derive(Clone, Copy, Debug, Default, strum::VariantArray)]
pub enum Symptom {
    #[default]
    Unreachable,
    Silent,
    /// A status that could be about the message.
    NotFound,
    /// With a `Retry-After`, which is no longer than a message's own wait may be.
    Throttling,
}
