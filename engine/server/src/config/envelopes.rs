//! `[envelopes]`.

use std::time::Duration;

use corelane_core::policy::Policy;
use corelane_ledger::limits::{MAX_AMOUNT, MAX_SHARES};
use corelane_ledger::posting::Event;
use corelane_settings::{Checked, key};
use serde::Deserialize;
use smart_default::SmartDefault;

use super::notice::NoticeConfig;
use super::values::{DAY, SECOND, YEAR};

#[derive(SmartDefault, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Envelopes {
    #[default(MAX_AMOUNT)]
    pub max_amount: u64,
    #[default(100_000)]
    pub max_shares: u32,
    #[serde(with = "humantime_serde")]
    default_expiry: Option<Duration>,
    #[serde(with = "humantime_serde")]
    max_expiry: Option<Duration>,
    #[default(Duration::from_hours(1))]
    #[serde(with = "humantime_serde")]
    pub reconcile_every: Duration,
    notices: Notices,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Notices {
    opened: Option<NoticeConfig>,
    sold_out: Option<NoticeConfig>,
    refunded: Option<NoticeConfig>,
}

impl Envelopes {
    pub fn max_expiry(&self) -> Duration {
        self.max_expiry.unwrap_or(self.default_expiry.unwrap_or(DAY).clamp(30 * DAY, YEAR))
    }

    pub fn default_expiry(&self) -> Duration {
        self.default_expiry.unwrap_or(DAY.min(self.max_expiry()))
    }

    /// For each of [`Event::NAMES`], unless it is off.
    pub fn notices(&self) -> [Option<&NoticeConfig>; Event::NAMES.len()] {
        [&self.notices.opened, &self.notices.sold_out, &self.notices.refunded].map(Option::as_ref)
    }

    pub(super) fn check(self, policy: &Policy) -> Checked<Envelopes> {
        for (name, notice) in Event::NAMES.into_iter().zip(self.notices()) {
            let Some(Err(error)) = notice.map(|it| it.check(policy)) else { continue };
            let field = error.field.as_deref().filter(|&it| it == "channel").unwrap_or("template");
            return Err(key("envelopes.notices").at(name).at(field).fault(&error.problem));
        }
        let at = |name| key("envelopes").at(name);
        at("max_expiry").within(self.max_expiry(), SECOND..=YEAR)?;
        at("max_amount").within(self.max_amount, 1..=MAX_AMOUNT)?;
        at("max_shares").within(self.max_shares, 1..=MAX_SHARES)?;
        at("default_expiry").within(self.default_expiry(), SECOND..=self.max_expiry())?;
        at("reconcile_every").within(self.reconcile_every, SECOND..=YEAR)?;
        Ok(self)
    }
}
