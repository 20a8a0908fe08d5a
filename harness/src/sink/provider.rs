//! The provider's behaviour, without I/O: a capacity, a queue or 429s past that, a latency, some errors.

use std::time::Duration;

use anyhow::{Result, ensure};
use http::StatusCode;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;

use super::{Admission, Arrival, SinkLog};
use crate::clock::micros;
use crate::lane::{Lane, PerLane};
use crate::message::{self, Delivery, Identity};
use crate::population;
use crate::scenario::{Scenario, SinkSettings, Tenant, WhenFull, limits};
use crate::tally::{Allowance, Tallies};

/// Bounds the log when a target repeats itself without end.
const MAX_RECORDS: usize = 4 * limits::MESSAGES as usize;
/// A sink that refuses lets this much of its capacity be used ahead of time, as rate limiters do.
const BURST: Duration = Duration::from_millis(10);
/// How many standard deviations a normal distribution's p99 is above its median.
const P99_DEVIATIONS: f64 = 2.326_348;

#[derive(Debug, Clone, Copy)]
pub struct Answer {
    pub due: Duration,
    pub status: StatusCode,
    admission: usize,
}

pub struct Provider {
    settings: SinkSettings,
    /// The p99 of its latency over the median, in every phase.
    tail: Option<f64>,
    changed: Duration,
    next_slot: Duration,
    random: Xoshiro256PlusPlus,
    /// A bit for each sequence number, so that repeats do not count as progress.
    delivered: PerLane<Vec<u64>>,
    /// Nor does what a target delivers beyond a cap.
    allowances: PerLane<Allowance>,
    tenants: Vec<Tenant>,
    audience: Vec<u32>,
    tallies: Tallies,
    log: SinkLog,
}

impl Provider {
    pub fn new(scenario: &Scenario, tallies: Tallies) -> Self {
        let log = SinkLog {
            admissions: Vec::with_capacity(Lane::ALL.map(|lane| scenario.room(lane)).iter().sum()),
            arrivals: PerLane::from_fn(|lane| Vec::with_capacity(scenario.room(lane))),
            ..SinkLog::default()
        };
        Self {
            settings: scenario.sink,
            tail: scenario.sink.latency_p99.map(|it| it.div_duration_f64(scenario.sink.latency)),
            changed: Duration::ZERO,
            next_slot: Duration::ZERO,
            random: Xoshiro256PlusPlus::seed_from_u64(scenario.seed),
            delivered: PerLane::from_fn(|_| vec![0; limits::MESSAGES.div_ceil(64) as usize]),
            allowances: PerLane::from_fn(|lane| Allowance::new(scenario, lane)),
            tenants: scenario.tenants.clone(),
            audience: population::audience(scenario),
            tallies,
            log,
        }
    }

    /// Requests that came earlier and still wait are admitted from `now`.
    pub fn change(&mut self, settings: SinkSettings, now: Duration) {
        (self.settings, self.changed) = (settings, now);
    }

    pub fn receive(&mut self, body: &[u8], now: Duration) -> Result<Answer> {
        let admission = self.log.admissions.len();
        let logged = self.log.arrivals.iter().map(|(_, arrivals)| arrivals.len()).sum::<usize>();
        ensure!(logged.max(admission) < MAX_RECORDS, "more than {MAX_RECORDS} arrivals");

        // An idle provider saves nothing up, so no interval holds more than its share.
        let SinkSettings { capacity, when_full, .. } = self.settings;
        let earliest = now.max(self.changed);
        let slot = earliest.max(self.next_slot);
        let admitted = if when_full == WhenFull::Queue { slot } else { earliest };
        let (admitted_us, queued_us) = (micros(admitted), micros(admitted - now));
        self.log.admissions.push(Admission { admitted_us, queued_us, late_us: 0 });
        let status = if slot > admitted + BURST {
            self.log.refusals_us.push(admitted_us);
            StatusCode::TOO_MANY_REQUESTS
        } else {
            self.next_slot = slot + Duration::from_secs(1) / capacity;
            let fails = self.random.random_bool(self.settings.error_rate);
            if fails { StatusCode::SERVICE_UNAVAILABLE } else { StatusCode::OK }
        };
        let status = self.read(body, admission as u32, status);
        Ok(Answer { due: admitted + self.draw_latency(), status, admission })
    }

    fn draw_latency(&mut self) -> Duration {
        let Some(tail) = self.tail else { return self.settings.latency };
        let deviations: f64 = self.random.sample(StandardNormal);
        let factor = tail.powf(deviations / P99_DEVIATIONS).min(1e6);
        self.settings.latency.mul_f64(factor).min(*limits::SINK_LATENCY.end())
    }

    pub fn answered(&mut self, answer: Answer, now: Duration) {
        self.log.admissions[answer.admission].late_us = micros(now.saturating_sub(answer.due));
    }

    pub fn into_log(self) -> SinkLog {
        self.log
    }

    fn read(&mut self, body: &[u8], admission: u32, status: StatusCode) -> StatusCode {
        let Ok(deliveries) = message::read_deliveries(body) else {
            self.log.unreadable += 1;
            return StatusCode::BAD_REQUEST;
        };
        let is_accepted = status.is_success();
        for delivery in deliveries {
            match self.identify(&delivery).filter(|message| message.sequence < limits::MESSAGES) {
                Some(message) => self.record(message, &delivery.tenant, admission, is_accepted),
                None => self.log.unreadable += 1,
            }
        }
        status
    }

    /// A campaign's deliveries all have the id of the first, and are numbered by the user's place in
    /// the audience.
    fn identify(&mut self, delivery: &Delivery) -> Option<Identity> {
        let mut message = delivery.identity()?;
        if !delivery.campaign.is_empty() {
            let place = self.audience.binary_search(&message.user).ok()?;
            message.sequence = message.sequence.checked_add(place as u32)?;
            let is_right = population::is_in_language_of(message.user, delivery);
            self.log.wrong_languages += u64::from(!is_right);
        }
        Some(message)
    }

    fn record(&mut self, message: Identity, tenant: &str, admission: u32, is_accepted: bool) {
        let Identity { lane, sequence, user } = message;
        self.log.arrivals[lane].push(Arrival { sequence, user, admission, is_accepted });
        let (word, bit) = (&mut self.delivered[lane][sequence as usize / 64], 1 << (sequence % 64));
        if is_accepted && *word & bit == 0 {
            *word |= bit;
            let throttles = |known: &Tenant| known.name == tenant && known.is_throttled_in(lane);
            let flow = self.tallies[lane].flow(self.tenants.iter().any(throttles));
            flow.delivered.add(self.allowances[lane].admits(user).into());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BODY: &[u8] = br#"{"id":"bulk-0","user":"u1"}"#;

    /// 10,000 requests a second, answered in 1 ms.
    fn provider(error_rate: f64) -> Provider {
        let mut scenario = Scenario::load("flood").unwrap();
        scenario.sink.error_rate = error_rate;
        Provider::new(&scenario, Tallies::default())
    }

    fn due_us(provider: &mut Provider, now_us: u64) -> u32 {
        micros(provider.receive(BODY, Duration::from_micros(now_us)).unwrap().due)
    }

    #[test]
    fn requests_queue_for_capacity_and_idle_time_earns_no_burst() {
        let mut provider = provider(0.0);
        let due = [0, 0, 50, 9000, 9000].map(|now_us| due_us(&mut provider, now_us));
        assert_eq!(due, [1000, 1100, 1200, 10_000, 10_100]);
        let waits = provider.log.admissions.iter().map(|one| (one.admitted_us, one.queued_us));
        assert_eq!(
            waits.collect::<Vec<_>>(),
            [(0, 0), (100, 100), (200, 150), (9000, 0), (9100, 100)]
        );
    }

    #[test]
    fn after_a_change_the_requests_that_were_held_are_admitted_at_the_new_rate() {
        let mut provider = provider(0.0);
        provider.change(SinkSettings { capacity: 10, ..provider.settings }, Duration::from_secs(1));
        assert_eq!([0, 0].map(|now_us| due_us(&mut provider, now_us)), [1_001_000, 1_101_000]);
    }

    #[test]
    fn a_sink_that_refuses_queues_nothing_and_serves_its_capacity_and_a_burst() {
        let mut provider = provider(0.0);
        provider.settings.when_full = WhenFull::Refuse;
        for now_us in (0..1_000_000).step_by(50) {
            assert_eq!(due_us(&mut provider, now_us), now_us as u32 + 1000);
        }
        assert_eq!(provider.log.refusals_us.len(), 20_000 - 10_100);
        assert_eq!(provider.log.arrivals.bulk.iter().filter(|it| it.is_accepted).count(), 10_100);
    }

    #[test]
    fn a_long_tail_has_the_median_and_the_p99_that_were_asked_for() {
        let scenario = Scenario::load("provider-jitter").unwrap();
        let mut provider = Provider::new(&scenario, Tallies::default());
        let mut latencies = [(); 20_000].map(|()| provider.draw_latency().as_millis());
        latencies.sort_unstable();
        let (median, p99) = (latencies[10_000], latencies[19_800]);
        assert!((38..42).contains(&median) && (370..430).contains(&p99), "{median}, {p99}");
    }

    #[test]
    fn deliveries_beyond_a_cap_are_no_progress() {
        let mut provider = provider(0.0);
        for sequence in 0..5 {
            let body = format!(r#"{{"id":"bulk-{sequence}","user":"u1"}}"#);
            provider.receive(body.as_bytes(), Duration::ZERO).unwrap();
        }
        assert_eq!(provider.tallies.bulk.delivered(), 3);
    }

    #[test]
    fn errors_are_seeded_and_neither_they_nor_repeats_count_as_progress() {
        let statuses = |provider: &mut Provider| -> Vec<_> {
            (0..2000).map(|_| provider.receive(BODY, Duration::ZERO).unwrap().status).collect()
        };
        let mut first = provider(0.25);
        let answers = statuses(&mut first);
        assert_eq!(answers, statuses(&mut provider(0.25)));
        let errors = answers.iter().filter(|status| status.is_server_error()).count();
        assert!((420..580).contains(&errors), "{errors}");
        assert_eq!(first.log.arrivals.bulk.iter().filter(|got| !got.is_accepted).count(), errors);
        assert_eq!(first.tallies.bulk.delivered(), 1);
    }

    #[test]
    fn a_campaign_must_reach_only_its_audience_and_each_in_their_language() {
        let scenario = Scenario { users: 1000, ..Scenario::load("broadcast").unwrap() };
        let mut provider = Provider::new(&scenario, Tallies::default());
        let audience = provider.audience.clone();
        // Every seventh user, from the second, has `de-AT`.
        let place = audience.iter().rposition(|user| user % 7 == 2).unwrap();
        let (chosen, other) = (audience[place], (1..).find(|it| !audience.contains(it)).unwrap());
        let mut faults_after = |user: u32, title: &str, body: &str| {
            let (id, user) = ("bulk-50", message::user_name(user));
            let delivery = serde_json::json!({ "id": id, "campaign": id, "user": user, "title": title, "body": body });
            provider.receive(delivery.to_string().as_bytes(), Duration::ZERO).unwrap();
            [provider.log.wrong_languages, provider.log.unreadable]
        };
        assert_eq!(faults_after(chosen, "de", "de text"), [0, 0]);
        assert_eq!(faults_after(chosen, "plain", "de text"), [1, 0]);
        assert_eq!(faults_after(chosen, "de", "plain text"), [2, 0]);
        assert_eq!(faults_after(other, "de", "de text"), [2, 1]);
        let sequences = provider.log.arrivals.bulk.iter().map(|got| got.sequence as usize);
        assert_eq!(Vec::from_iter(sequences), [50 + place; 3]);
    }

    #[test]
    fn what_cannot_be_read_is_counted() {
        let mut provider = provider(0.0);
        assert_eq!(provider.receive(b"{", Duration::ZERO).unwrap().status, 400);
        provider.receive(br#"{"id":"bulk-4000000000","user":"u1"}"#, Duration::ZERO).unwrap();
        assert_eq!(provider.into_log().unreadable, 2);
    }
}
