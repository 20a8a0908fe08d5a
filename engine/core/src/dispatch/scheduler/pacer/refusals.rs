//! Tells from a provider's 429s whether it gets too many requests.
//!
//! Some providers refuse a share at any rate, such as those for one user or tenant. So only many
//! refusals show that there is a quota, and only as long as slowing down lowers their share. Once
//! a quota is known, a few are enough. A provider that refuses everything has an outage, which
//! tells nothing of its capacity.

use super::Reply;

/// For many and for a few: the share that is let pass, and how many more than that it takes.
const LIMITS: [(f64, f64); 2] = [(0.12, 8.0), (0.002, 1.5)];
/// If this share of a rate is still refused as often, that is for another reason.
const FUTILE_SHARE: f64 = 0.6;
/// The share at such a rate decides whether slowing down goes on, so it takes this many answers.
const DECISIVE_ANSWERS: f64 = 80.0;
/// Far over a quota, a lower rate hardly changes the share. So no greater one is put up with.
const MOST_TOLERATED: f64 = 0.6;
/// A share is judged by few answers, so the true one may be this much greater.
const SHARE_ERROR: f64 = 0.1;
/// Another sender may have taken up what was given up. So slowing down is soon tried again.
const TOLERATING_S: f64 = 4.0;

pub enum Finding {
    Overload,
    /// Slowing down from this rate was of no use.
    Futile {
        first_rate: f64,
    },
}

#[derive(Default)]
pub struct Refusals {
    /// For each of [`LIMITS`].
    excesses: [f64; 2],
    /// The answers that make up the first excess.
    answers: f64,
    /// The rate that was served when there last were many.
    quota: Option<f64>,
    /// The rate and the refused share that later ones are compared with.
    first: Option<(f64, f64)>,
    /// A share that does not follow the rate, and for how many more answers it is let pass.
    tolerated: f64,
    answers_to_tolerate: f64,
    /// Whether any request was served since the last finding.
    has_served: bool,
}

impl Refusals {
    pub fn is_tolerating(&self) -> bool {
        self.tolerated > 0.0
    }

    /// Takes each answer, with the rates at which requests may leave and are served.
    pub fn note(&mut self, reply: Reply, rate: f64, served: f64) -> Option<Finding> {
        self.has_served |= matches!(reply, Reply::Served { .. });
        let is_refused = reply == Reply::TooMany && self.has_served;
        self.answers_to_tolerate -= 1.0;
        if self.answers_to_tolerate < 0.0 {
            self.tolerated = 0.0;
        }
        let [are_many, are_some] = [0, 1].map(|at| {
            let (share, most) = LIMITS[at];
            let excess = self.excesses[at] + f64::from(is_refused) - share - self.tolerated;
            self.excesses[at] = excess.max(0.0);
            excess > most
        });
        let is_decisive = self.first.is_some_and(|(first, _)| rate < FUTILE_SHARE * first);
        let are_many = are_many && (!is_decisive || self.answers >= DECISIVE_ANSWERS);
        self.answers = if self.excesses[0] > 0.0 { self.answers + 1.0 } else { 0.0 };
        if are_some && !are_many {
            self.excesses[1] = 0.0;
            self.quota.take_if(|quota| served.min(rate) < FUTILE_SHARE * *quota);
        }
        let finding = if are_many {
            let share =
                LIMITS[0].0 + std::mem::take(&mut self.tolerated) + self.excesses[0] / self.answers;
            self.quota = Some(served.min(rate));
            self.compare(rate, share)
        } else if are_some && self.quota.is_some() {
            Finding::Overload
        } else {
            return None;
        };
        (self.excesses, self.answers, self.has_served) = ([0.0; 2], 0.0, false);
        Some(finding)
    }

    fn compare(&mut self, rate: f64, share: f64) -> Finding {
        let (first_rate, first_share) = *self.first.get_or_insert((rate, share));
        let has_slowed = rate < FUTILE_SHARE.powi(2) * first_rate;
        if has_slowed && (0.7 * first_share..MOST_TOLERATED).contains(&share) {
            (self.first, self.quota) = (None, None);
            self.tolerated = share + SHARE_ERROR;
            self.answers_to_tolerate = TOLERATING_S * first_rate;
            return Finding::Futile { first_rate };
        }
        if has_slowed || rate > first_rate {
            self.first = Some((rate, share));
        }
        Finding::Overload
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The overloads found in 1,000 answers, of which one in `period` is a refusal.
    fn overloads(refusals: &mut Refusals, period: usize) -> usize {
        let reply =
            |at| if at % period == 0 { Reply::TooMany } else { Reply::Served { is_timed: true } };
        let findings = (0..1000).filter_map(|at| refusals.note(reply(at), 1000.0, 1000.0));
        findings.filter(|it| matches!(it, Finding::Overload)).count()
    }

    #[test]
    fn a_few_refusals_count_only_once_many_have_shown_a_quota() {
        let mut refusals = Refusals::default();
        assert_eq!(overloads(&mut refusals, 20), 0);
        assert!(overloads(&mut refusals, 2) > 0);
        assert!(overloads(&mut refusals, 20) > 0);
    }

    #[test]
    fn an_outage_shows_no_quota() {
        assert_eq!(overloads(&mut Refusals::default(), 1), 0);
    }
}
