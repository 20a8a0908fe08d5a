//! Tells from round trips whether a provider has a queue.
//!
//! Answers are taken in short blocks. A queue delays every request of a block, and jitter or a stall
//! only some. So a block is judged by its low: the round trip that a fifth of its requests beat.
//! What that exceeds the base by is summed over the blocks (a CUSUM), and the more the lows scatter,
//! the more it takes.

/// A block lasts this long and has this many answers, or else lasts the longest time.
const BLOCK_US: f64 = 4000.0;
const BLOCK_ANSWERS: usize = 4;
const LONGEST_BLOCK_US: f64 = 16_000.0;
const MOST_TIMED: usize = 1024;
/// After so many answers of which none is to be timed, any will do.
const MOST_UNTIMED: f64 = 16.0;
/// With a distant provider, blocks are longer: so many make a round trip.
const BLOCKS_PER_TRIP: f64 = 8.0;
/// Up to so many times the lows' jitter is put down to chance.
const JITTERS: f64 = 2.5;
/// If this share of the rate meets the same delay, that is no queue of ours.
const FUTILE_SHARE: f64 = 0.65;
/// Nor is one that outlasts so many findings. Light or critical traffic does not follow the rate.
const FUTILE_FINDINGS: u32 = 12;
/// Stalls may raise the base several times in a row, by up to this much in all.
const MOST_FALSE_RISE_US: f64 = 20_000.0;

#[derive(Default)]
struct OpenBlock {
    began_us: u64,
    answers: f64,
    /// The round trips that were timed.
    timed_us: Vec<u64>,
}

#[derive(Clone, Copy)]
pub struct Block {
    pub span_us: f64,
    low_us: f64,
}

pub enum Finding {
    Clear,
    Queue {
        delay_us: f64,
    },
    /// What is left of a longer one, so the rate is low enough.
    Remnant {
        delay_us: f64,
    },
    /// The way has become longer, and slowing down from this rate was of no use.
    NewBase {
        first_rate: f64,
    },
}

#[derive(Default)]
pub struct QueueDetector {
    open: OpenBlock,
    blocks: f64,
    /// The lows' moving average, and the least that it has been.
    low_us: f64,
    base_us: f64,
    /// What the base was before it rose.
    earlier_base_us: Option<f64>,
    last_low_us: f64,
    /// The usual difference between two lows.
    jitter_us: f64,
    spread_us: f64,
    excess_us: f64,
    /// The delay and the rate at the first of the like findings in a row.
    streak: Option<(f64, f64)>,
    /// The findings since the last clear block, and the pacer's rate before the first of them.
    findings: Option<(u32, f64)>,
    /// Moving averages of the blocks, over about half a round trip.
    round_trip_us: f64,
    span_us: f64,
    answers: f64,
}

impl QueueDetector {
    pub fn base_us(&self) -> Option<f64> {
        (self.blocks > 0.0).then_some(self.base_us)
    }

    /// The most by which chance raises a low.
    pub fn jitter_us(&self) -> f64 {
        JITTERS * self.jitter_us
    }

    /// How far a block's median is above its low.
    pub fn spread_us(&self) -> f64 {
        self.spread_us
    }

    /// How long it takes to see what a change of the rate has done.
    pub fn feedback_us(&self) -> f64 {
        (self.round_trip_us + 2.0 * self.span_us).max(BLOCK_US)
    }

    /// Requests a second that the provider has served lately.
    pub fn served_rate(&self) -> f64 {
        1e6 * self.answers / self.span_us.max(1.0)
    }

    /// For an answer whose round trip tells nothing, such as a timeout.
    pub fn count(&mut self, sent_us: u64) {
        let open = &mut self.open;
        if open.answers == 0.0 {
            // A time in which nothing was asked tells nothing.
            open.began_us = open.began_us.max(sent_us);
        }
        open.answers += 1.0;
    }

    /// Returns the block that this answer ends.
    pub fn measure(&mut self, sent_us: u64, is_timed: bool, now_us: u64) -> Option<Block> {
        self.count(sent_us);
        let open = &mut self.open;
        let is_needed = open.timed_us.is_empty() && open.answers >= MOST_UNTIMED;
        if (is_timed || is_needed) && open.timed_us.len() < MOST_TIMED {
            open.timed_us.push(now_us.saturating_sub(sent_us));
        }
        let span_us = now_us.saturating_sub(open.began_us) as f64;
        let least_us = match open.timed_us.len() {
            0 => return None,
            1..BLOCK_ANSWERS => LONGEST_BLOCK_US.max(8.0 * self.jitter_us),
            _ => BLOCK_US,
        };
        (span_us >= least_us.max(self.base_us / BLOCKS_PER_TRIP))
            .then(|| self.close(span_us, now_us))
    }

    fn close(&mut self, span_us: f64, now_us: u64) -> Block {
        let OpenBlock { answers, mut timed_us, .. } = std::mem::take(&mut self.open);
        let ranks = [timed_us.len().saturating_sub(2) / 5, timed_us.len() / 2];
        let [low_us, median_us] = ranks.map(|rank| *timed_us.select_nth_unstable(rank).1 as f64);
        let least_us = timed_us.iter().min().map_or(low_us, |&it| it as f64);
        timed_us.clear();
        self.open = OpenBlock { began_us: now_us, timed_us, ..OpenBlock::default() };
        if self.blocks == 0.0 {
            (self.low_us, self.base_us, self.last_low_us) = (low_us, low_us, low_us);
        }
        self.blocks += 1.0;
        let weight = (2.0 * self.span_us / self.feedback_us()).min(0.25).max(1.0 / self.blocks);
        mix(&mut self.round_trip_us, median_us, weight);
        // A long lull would weigh on the averages for many blocks after it.
        let scale = (4.0 * LONGEST_BLOCK_US.max(self.base_us) / span_us).min(1.0);
        mix(&mut self.span_us, scale * span_us, weight);
        mix(&mut self.answers, scale * answers, weight);
        // A queue that grows is no jitter, so only a low that falls is taken for it.
        let fall_us = (std::mem::replace(&mut self.last_low_us, low_us) - low_us).max(0.0);
        // Nor is one stall of either side.
        let most_us = if self.blocks > 16.0 { 4.0 * self.jitter_us + 50.0 } else { low_us };
        if self.streak.is_none() {
            mix(&mut self.jitter_us, (2.0 * fall_us).min(most_us), 1.0 / self.blocks.min(24.0));
        }
        mix(&mut self.spread_us, median_us - low_us, 1.0 / self.blocks.min(24.0));
        mix(&mut self.low_us, low_us, 0.25);
        // The least of many averages is lucky by about their jitter.
        let base_us = self.low_us + self.jitter_us;
        if self.blocks > 6.0 {
            self.base_us = self.base_us.min(base_us);
            self.undo_false_rise(least_us);
        } else {
            self.base_us = base_us;
        }
        Block { span_us, low_us }
    }

    /// A run of stalls looks like a longer way. The base would stay too long, since a flood keeps the
    /// lows up, and would hide a queue that starves other senders. One quick answer gives it away.
    fn undo_false_rise(&mut self, least_us: f64) {
        let (quick_us, base_us) = (least_us + self.jitter_us(), self.base_us);
        if let Some(earlier_us) = self.earlier_base_us.take_if(|it| quick_us < it.midpoint(base_us))
        {
            self.base_us = base_us.min(earlier_us);
        }
    }

    /// A queue of up to `tolerance_us` does not count.
    pub fn judge(&mut self, block: Block, tolerance_us: f64, paced_rate: f64) -> Option<Finding> {
        let (delay_us, allowed_us) = (block.low_us - self.base_us, tolerance_us + self.jitter_us());
        // No one block is enough, since a stall delays all of its answers.
        self.excess_us = (self.excess_us + (delay_us - allowed_us).min(allowed_us)).max(0.0);
        if self.excess_us == 0.0 {
            (self.streak, self.findings) = (None, None);
            return Some(Finding::Clear);
        }
        if self.excess_us < 2.0 * allowed_us {
            return None;
        }
        self.excess_us = 0.0;
        let rate = self.served_rate();
        let unlike =
            self.streak.take_if(|(first_us, _)| !(0.7..1.4).contains(&(delay_us / *first_us)));
        let (_, first_rate) = *self.streak.get_or_insert((delay_us, rate));
        let (findings, first_paced) = self.findings.unwrap_or((0, paced_rate));
        self.findings = Some((findings + 1, first_paced));
        if findings == FUTILE_FINDINGS || rate < FUTILE_SHARE * first_rate {
            (self.blocks, self.streak, self.findings) = (1.0, None, None);
            let earlier_us =
                self.earlier_base_us.filter(|it| self.base_us - it < MOST_FALSE_RISE_US);
            self.earlier_base_us = earlier_us.or(Some(self.base_us));
            self.base_us = self.low_us;
            let first_rate = if findings == FUTILE_FINDINGS { first_paced } else { first_rate };
            return Some(Finding::NewBase { first_rate: first_rate.max(paced_rate) });
        }
        if unlike.is_some_and(|(first_us, _)| delay_us < first_us) {
            return Some(Finding::Remnant { delay_us });
        }
        Some(Finding::Queue { delay_us })
    }
}

pub fn mix(average: &mut f64, value: f64, weight: f64) {
    *average += weight * (value - *average);
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether a queue is found in a second of answers, one each 100 µs, after a quiet one at 5 ms.
    fn finds_queue(round_trip_us: impl Fn(u64) -> u64) -> bool {
        let mut detector = QueueDetector::default();
        (0..20_000).any(|number| {
            let now_us = 100_000 + 100 * number;
            let trip_us = if number < 10_000 { 5000 } else { round_trip_us(number) };
            let block = detector.measure(now_us - trip_us, true, now_us);
            let finding = block.and_then(|block| detector.judge(block, 300.0, 10_000.0));
            matches!(finding, Some(Finding::Queue { .. }))
        })
    }

    #[test]
    fn a_delay_of_all_requests_is_a_queue_and_one_of_half_of_them_is_not() {
        assert!(finds_queue(|_| 6000));
        assert!(!finds_queue(|number| if number % 2 == 0 { 5000 } else { 50_000 }));
    }
}
