//! Judges a run from what was acknowledged and what arrived. It takes the target's word for
//! nothing: what the target says that it holds, or has traced, is judged too.

mod findings;
mod order;
mod pending;
mod repeats;
#[cfg(test)]
mod tests;
mod traces;

pub use self::findings::{Findings, Promises};
pub use self::pending::Held;
use self::repeats::Repeat;
pub use self::repeats::{Bound, Excuse};
use crate::clock::Micros;
use crate::lane::{Lane, PerLane};
use crate::load::{Request, SendLog};
use crate::sink::{Arrival, SinkLog};

const NEVER: u32 = u32::MAX;

/// What became of one message.
#[derive(Debug, Clone, Copy)]
pub struct Fate {
    /// Its place among the lane's arrivals.
    first_attempt: u32,
    delivered_in: u32,
    pub is_owed: bool,
    pub is_pending: bool,
    /// It was never acknowledged, and never attempted.
    pub is_in_doubt: bool,
}

impl Fate {
    /// The admission that first delivered it.
    pub fn admission(self) -> Option<usize> {
        (self.delivered_in != NEVER).then_some(self.delivered_in as usize)
    }
}

pub struct Audit {
    pub findings: Findings,
    /// By sequence number.
    pub fates: PerLane<Vec<Fate>>,
    repeats: Vec<Repeat>,
}

/// How a run ended.
pub struct Close<'a> {
    /// The end of the last phase.
    pub at_us: Micros,
    pub held: &'a [Held],
}

impl Audit {
    pub fn of(
        send_logs: &PerLane<SendLog>,
        sink: &SinkLog,
        caps: PerLane<Option<u32>>,
        close: &Close,
    ) -> Self {
        let SinkLog { unreadable: unknown, wrong_languages, .. } = *sink;
        let mut findings = Findings { unknown, wrong_languages, ..Findings::default() };
        let mut repeats = Vec::new();
        let fates = PerLane::from_fn(|lane| {
            let send_log = &send_logs[lane];
            let mut fates =
                match_arrivals(lane, send_log, &sink.arrivals[lane], &mut findings, &mut repeats);
            set_aside_doubts(send_log, &mut fates, &mut findings);
            findings.early += count_early(lane, send_log, sink, &fates);
            pending::settle(lane, send_log, close, &mut fates, &mut findings);
            let same_user =
                |a: &u32, b: &u32| send_log.users[*a as usize] == send_log.users[*b as usize];
            let has_one_order = order::is_one_for_all(send_log);
            let mut by_user = sorted_by_user(send_log);
            by_user.retain(|&sequence| !fates[sequence as usize].is_in_doubt);
            for sequences in by_user.chunk_by(same_user) {
                let has_loss = settle_user(sequences, caps[lane], &mut fates, &mut findings) > 0;
                let count =
                    if has_one_order { order::violations } else { order::violations_by_tenant };
                findings.order_violations += count(sequences, send_log, &fates, has_loss);
            }
            fates
        });
        Self { findings, fates, repeats }
    }

    pub fn fates_of(&self, lane: Lane, request: &Request) -> &[Fate] {
        &self.fates[lane][request.sequences.start as usize..request.sequences.end as usize]
    }
}

fn match_arrivals(
    lane: Lane,
    send_log: &SendLog,
    arrivals: &[Arrival],
    findings: &mut Findings,
    repeats: &mut Vec<Repeat>,
) -> Vec<Fate> {
    let unseen = Fate {
        first_attempt: NEVER,
        delivered_in: NEVER,
        is_owed: false,
        is_pending: false,
        is_in_doubt: false,
    };
    let mut fates = vec![unseen; send_log.users.len()];
    for (place, arrival) in (0..).zip(arrivals) {
        if send_log.users.get(arrival.sequence as usize) != Some(&arrival.user) {
            findings.unknown += 1;
            continue;
        }
        let fate = &mut fates[arrival.sequence as usize];
        fate.first_attempt = fate.first_attempt.min(place);
        if fate.admission().is_some() {
            // The sink has said yes to it before; that it said no this time is only luck.
            findings.duplicates += 1;
            let (first, again) = (fate.delivered_in, arrival.admission);
            repeats.push(Repeat { lane, user: arrival.user, first, again });
        } else if arrival.is_accepted {
            fate.delivered_in = arrival.admission;
        }
    }
    fates
}

/// One that reached the sink was accepted after all, and is judged like any other.
fn set_aside_doubts(send_log: &SendLog, fates: &mut [Fate], findings: &mut Findings) {
    let doubtful = send_log.requests.iter().filter(|request| request.is_in_doubt());
    for sequence in doubtful.flat_map(|request| request.sequences.clone()) {
        let fate = &mut fates[sequence as usize];
        fate.is_in_doubt = fate.first_attempt == NEVER;
        findings.in_doubt += 1;
        findings.sent += u64::from(fate.is_in_doubt);
    }
}

fn count_early(lane: Lane, send_log: &SendLog, sink: &SinkLog, fates: &[Fate]) -> u64 {
    let first_received_us = |sequence: u32| {
        let arrival = sink.arrivals[lane].get(fates[sequence as usize].first_attempt as usize)?;
        // Before the wait for admission, which could hide an early request.
        let admission = sink.admissions[arrival.admission as usize];
        Some(admission.admitted_us.saturating_sub(admission.queued_us))
    };
    let early = |request: &Request| {
        // The engine has a paused campaign's messages before they are sent.
        let call_us = request.stamp.is_campaign.then_some(request.sent_us);
        let not_before_us = request.not_before_us().or(call_us)?;
        let received = request.sequences.clone().filter_map(first_received_us);
        Some(received.filter(|&received_us| received_us < not_before_us).count() as u64)
    };
    send_log.requests.iter().filter_map(early).sum()
}

fn sorted_by_user(send_log: &SendLog) -> Vec<u32> {
    let key = |(&user, sequence): (&u32, u64)| u64::from(user) << 32 | sequence;
    let mut keys: Vec<_> = send_log.users.iter().zip(0..).map(key).collect();
    keys.sort_unstable();
    keys.into_iter().map(|key| key as u32).collect()
}

/// Reckons each user alone, so that one's excess cannot hide another's loss. Returns the loss.
fn settle_user(
    sequences: &[u32],
    cap: Option<u32>,
    fates: &mut [Fate],
    findings: &mut Findings,
) -> u64 {
    let sent = sequences.len() as u64;
    let due =
        sequences.iter().filter(|&&sequence| !fates[sequence as usize].is_pending).count() as u64;
    let owed = cap.map_or(due, |cap| due.min(cap.into()));
    let arrived =
        sequences.iter().filter(|&&sequence| fates[sequence as usize].admission().is_some());
    let delivered = arrived.count() as u64;
    let lost = owed.saturating_sub(delivered);

    // Which ones were owed: those that came, up to the cap, and then the earliest that did not.
    let (mut came, mut missing) = (owed - lost, lost);
    for &sequence in sequences {
        let fate = &mut fates[sequence as usize];
        if fate.is_pending {
            continue;
        }
        let left = if fate.admission().is_some() { &mut came } else { &mut missing };
        fate.is_owed = *left > 0;
        *left = left.saturating_sub(1);
    }
    findings.sent += sent;
    findings.owed += owed;
    findings.delivered += delivered;
    findings.lost += lost;
    findings.cap_violations += delivered.saturating_sub(owed);
    lost
}
