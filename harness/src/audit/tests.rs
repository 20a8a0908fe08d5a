use super::*;
use crate::load::{Order, Request};

const CLEAN: [u64; 5] = [0; 5];
const ALL: Promises = Promises { exact_caps: true, order: true };

/// One lane's run, built a step at a time.
struct Run {
    ledger: Ledger,
    arrivals: Vec<Arrival>,
    cap: Option<u32>,
}

impl Run {
    fn new(order: Order, cap: Option<u32>) -> Self {
        Self { ledger: Ledger { order, ..Ledger::default() }, arrivals: Vec::new(), cap }
    }

    fn produced(users: &[u32], cap: Option<u32>) -> Self {
        users.iter().fold(Self::new(Order::Total, cap), |run, &user| run.request(&[user], 0, 99))
    }

    fn request(mut self, users: &[u32], sent_us: u32, acknowledged_us: u32) -> Self {
        let first = self.ledger.users.len() as u32;
        let sequences = first..first + users.len() as u32;
        self.ledger.users.extend(users);
        self.ledger.requests.push(Request { sequences, intended_us: 0, sent_us, acknowledged_us });
        self
    }

    fn arrive(mut self, sequence: u32, user: u32, is_accepted: bool) -> Self {
        self.arrivals.push(Arrival { sequence, user, admission: 0, is_accepted });
        self
    }

    fn deliver(self, sequences: &[u32]) -> Self {
        sequences.iter().fold(self, |run, &sequence| {
            let user = run.ledger.users[sequence as usize];
            run.arrive(sequence, user, true)
        })
    }

    fn audit(self) -> Audit {
        let arrivals = PerLane { bulk: self.arrivals, ..PerLane::default() };
        Audit::of(
            &PerLane { bulk: self.ledger, ..PerLane::default() },
            &SinkLog { arrivals, ..SinkLog::default() },
            PerLane { bulk: self.cap, ..PerLane::default() },
        )
    }

    /// Lost, duplicates, order violations, cap violations, unknown.
    fn faults(self) -> [u64; 5] {
        let findings = self.audit().findings;
        let faults = findings.faults(ALL).map(|(_, count, _)| count);
        assert_eq!(findings.passed(ALL), faults == CLEAN);
        faults
    }
}

#[test]
fn a_clean_run_passes_with_users_interleaved_and_the_excess_capped() {
    let findings = Run::produced(&[1, 1, 2, 1, 2], Some(2)).deliver(&[2, 0, 4, 1]).audit().findings;
    assert_eq!(findings, Findings { sent: 5, owed: 4, delivered: 4, ..Findings::default() });
    assert!(findings.passed(ALL));
}

#[test]
fn an_empty_run_fails() {
    assert!(!Run::produced(&[], None).audit().findings.passed(ALL));
}

#[test]
fn a_missing_message_is_lost_and_nothing_else() {
    assert_eq!(Run::produced(&[1, 1, 1], None).deliver(&[0, 2]).faults(), [1, 0, 0, 0, 0]);
}

#[test]
fn a_message_capped_within_the_allowance_is_lost() {
    let audit = Run::produced(&[1, 1, 1, 1], Some(3)).deliver(&[0, 1]).audit();
    assert_eq!(audit.findings.lost, 1);
    let owed: Vec<_> = audit.fates.bulk.iter().map(|fate| fate.is_owed).collect();
    assert_eq!(owed, [true, true, true, false]);
}

#[test]
fn one_users_excess_does_not_hide_anothers_loss() {
    assert_eq!(Run::produced(&[1, 1, 2], Some(1)).deliver(&[0, 1]).faults(), [1, 0, 0, 1, 0]);
}

#[test]
fn a_duplicate_neither_makes_up_for_a_loss_nor_breaks_a_cap() {
    assert_eq!(Run::produced(&[1, 1], Some(2)).deliver(&[0, 0, 0]).faults(), [1, 2, 0, 0, 0]);
}

#[test]
fn a_refused_attempt_is_no_delivery() {
    let run = Run::produced(&[1, 2], None).arrive(0, 1, false).deliver(&[1]);
    assert_eq!(run.faults(), [1, 0, 0, 0, 0]);
}

#[test]
fn a_retry_may_be_overtaken_and_is_no_duplicate() {
    assert_eq!(Run::produced(&[1, 1], None).arrive(0, 1, false).deliver(&[1, 0]).faults(), CLEAN);
}

#[test]
fn a_message_never_sent_or_to_the_wrong_user_is_unknown() {
    let run = Run::produced(&[1, 2], None).deliver(&[0]).arrive(1, 9, true).arrive(7, 1, true);
    assert_eq!(run.faults(), [1, 0, 0, 0, 2]);
}

#[test]
fn produced_records_keep_their_order() {
    assert_eq!(Run::produced(&[1, 1, 1], None).deliver(&[2, 0, 1]).faults(), [0, 0, 2, 0, 0]);
}

#[test]
fn capping_an_earlier_message_for_a_later_one_breaks_order() {
    assert_eq!(Run::produced(&[1, 1], Some(1)).deliver(&[1]).faults(), [0, 0, 1, 0, 0]);
}

#[test]
fn over_http_only_overlapping_requests_may_swap() {
    let requests = || {
        let run = Run::new(Order::Acknowledged, None);
        run.request(&[1, 1], 0, 20).request(&[1], 10, 40).request(&[1], 30, 50)
    };
    assert_eq!(requests().deliver(&[2, 0, 1, 3]).faults(), CLEAN);
    assert_eq!(requests().deliver(&[0, 1, 3, 2]).faults(), CLEAN);
    assert_eq!(requests().deliver(&[1, 2, 0, 3]).faults(), [0, 0, 1, 0, 0], "within a request");
    assert_eq!(requests().deliver(&[0, 3, 1, 2]).faults(), [0, 0, 1, 0, 0], "after the reply");
}

#[test]
fn a_target_is_excused_only_from_what_it_does_not_promise() {
    let lax = Promises { exact_caps: false, order: false };
    let findings = Run::produced(&[1, 1, 1], Some(2)).deliver(&[2, 1, 0]).audit().findings;
    assert!(findings.passed(lax));
    assert!(!findings.passed(Promises { order: true, ..lax }));
    assert!(!findings.passed(Promises { exact_caps: true, ..lax }));
    for delivered in [&[0][..], &[0, 1, 1]] {
        assert!(!Run::produced(&[1, 2], None).deliver(delivered).audit().findings.passed(lax));
    }
}
