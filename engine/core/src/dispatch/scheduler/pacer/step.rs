//! How fast the rate climbs.
//!
//! A rate that grows by the share `step / feedback` in each time of feedback builds a queue of
//! about `step` before that shows. The step shrinks with each cut, and grows while there is none. So
//! it is small at the capacity, and large again soon after the capacity has risen.

/// At 1,000 requests a second, and with feedback after 20 ms.
const FINEST_US: f64 = 140.0;
/// It bounds the queue that the start of a flood builds.
const COARSEST_US: f64 = 4000.0;
/// With a distant provider, the rate may still grow by this share in each time of feedback.
const FAR_SHARE: f64 = 1.0 / 32.0;
/// By these factors: in each time of feedback, and with a cut.
const GROWTH: f64 = 1.28;
const SHRINKAGE: f64 = 5.0;

/// In microseconds, from the first cut on.
#[derive(Default)]
pub struct Step(Option<f64>);

/// Slower senders take larger steps, so all that share a provider come to like rates.
fn finest_us(rate: f64, feedback_us: f64) -> f64 {
    FINEST_US * (1000.0 / rate * feedback_us / 20_000.0).sqrt()
}

/// The largest that `critical` can put up with.
pub fn coarsest_us(rate: f64, feedback_us: f64) -> f64 {
    // Half a request is not much of a queue, however slow the rate is.
    COARSEST_US.max(0.5e6 / rate).max(FAR_SHARE * feedback_us)
}

impl Step {
    pub fn has_shrunk(&self) -> bool {
        self.0.is_some()
    }

    pub fn at_most(&self, most_us: f64) -> f64 {
        self.0.map_or(most_us, |step_us| step_us.min(most_us))
    }

    /// The share by which the rate grew in the last time of feedback.
    pub fn last_share(&self, feedback_us: f64) -> f64 {
        self.0.unwrap_or(COARSEST_US) / feedback_us
    }

    /// After a climb by `taken_us`, which lasted this `part` of the time of feedback.
    pub fn grow(&mut self, taken_us: f64, part: f64, rate: f64, feedback_us: f64) {
        if let Some(step_us) = &mut self.0 {
            *step_us = (taken_us * GROWTH.powf(part)).max(finest_us(rate, feedback_us));
        }
    }

    pub fn shrink(&mut self, rate: f64, feedback_us: f64) {
        let step_us = self.0.unwrap_or(COARSEST_US) / SHRINKAGE;
        self.0 = Some(step_us.max(finest_us(rate, feedback_us)));
    }
}
