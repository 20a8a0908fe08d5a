use super::*;
use crate::load::{Order, Request, Schedule, Stamp};
use crate::probe::{Entry, PAGE, Probe, Trace};
use crate::sink::Admission;

const CLEAN: [u64; 5] = [0; 5];
const END_US: Micros = 50_000;
const ALL: Promises = Promises { exact_caps: true, order: true };

/// One lane's run, built a step at a time.
struct Run {
    send_log: SendLog,
    arrivals: Vec<Arrival>,
    admissions: Vec<Admission>,
    cap: Option<u32>,
    held: Vec<Held>,
}

impl Run {
    fn new(order: Order, cap: Option<u32>) -> Self {
        let (arrivals, admissions, held) = Default::default();
        Self { send_log: SendLog { order, ..SendLog::default() }, arrivals, admissions, cap, held }
    }

    fn produced(users: &[u32], cap: Option<u32>) -> Self {
        users.iter().fold(Self::new(Order::Total, cap), |run, &user| run.request(&[user], 0, 99))
    }

    fn request(mut self, users: &[u32], sent_us: u32, acknowledged_us: u32) -> Self {
        let first = self.send_log.users.len() as u32;
        let sequences = first..first + users.len() as u32;
        self.send_log.users.extend(users);
        let stamp = Stamp::default();
        self.send_log.requests.push(Request {
            sequences,
            intended_us: 0,
            sent_us,
            acknowledged_us,
            stamp,
        });
        self
    }

    fn arrive(mut self, sequence: u32, user: u32, is_accepted: bool) -> Self {
        let admission = self.admissions.len() as u32;
        self.admissions.push(Admission { admitted_us: END_US, queued_us: 0, late_us: 0 });
        self.arrivals.push(Arrival { sequence, user, admission, is_accepted });
        self
    }

    /// Moves the last arrival.
    fn received_at(mut self, received_us: Micros) -> Self {
        self.admissions.last_mut().unwrap().queued_us = END_US - received_us;
        self
    }

    /// Adds a message for user 1, sent at 5 ms and acknowledged at 6 ms.
    fn stamped(mut self, stamp: Stamp) -> Self {
        self = self.request(&[1], 5000, 6000);
        self.send_log.requests.last_mut().unwrap().stamp = stamp;
        self
    }

    fn scheduled(self, schedule: Schedule) -> Self {
        self.stamped(Stamp { schedule, ..Stamp::default() })
    }

    fn throttled(self, tenant: u8) -> Self {
        self.stamped(Stamp { tenant, is_throttled: true, ..Stamp::default() })
    }

    fn holding(mut self, tenant: u8, messages: u64) -> Self {
        self.held.push(Held { lane: Lane::Bulk, tenant, messages });
        self
    }

    fn deliver(self, sequences: &[u32]) -> Self {
        sequences.iter().fold(self, |run, &sequence| {
            let user = run.send_log.users[sequence as usize];
            run.arrive(sequence, user, true)
        })
    }

    fn audit(self) -> Audit {
        let arrivals = PerLane { bulk: self.arrivals, ..PerLane::default() };
        Audit::of(
            &PerLane { bulk: self.send_log, ..PerLane::default() },
            &SinkLog { arrivals, admissions: self.admissions, ..SinkLog::default() },
            PerLane { bulk: self.cap, ..PerLane::default() },
            &Close { at_us: END_US, held: &self.held },
        )
    }

    /// Lost, duplicates, order violations, cap violations, unknown.
    fn faults(self) -> [u64; 5] {
        let findings = self.audit().findings;
        let faults = findings.faults(ALL).map(|(_, count, _)| count);
        assert_eq!(findings.passed(ALL), faults == [0; 9]);
        assert_eq!(faults[5..], [0; 4]);
        faults[..5].try_into().unwrap()
    }

    /// Pending, lost, early, unaccounted.
    fn holding_findings(self) -> [u64; 4] {
        let Findings { pending, lost, early, unaccounted, .. } = self.audit().findings;
        [pending, lost, early, unaccounted]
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

#[test]
fn an_attempt_before_its_time_is_early_even_if_it_was_queued_or_refused() {
    let early = |schedule, received_us| {
        let run = Run::produced(&[], None).scheduled(schedule);
        let findings =
            run.arrive(0, 1, false).received_at(received_us).deliver(&[0]).audit().findings;
        assert_eq!(findings.passed(ALL), findings.early == 0);
        findings.early
    };
    assert_eq!([19_999, 20_000].map(|us| early(Schedule::At(20_000), us)), [1, 0]);
    assert_eq!([23_999, 24_000].map(|us| early(Schedule::After(20_000), us)), [1, 0]);
    assert_eq!(early(Schedule::At(Micros::MAX), END_US), 1);
}

#[test]
fn a_campaign_is_early_before_the_call_that_starts_it() {
    let early = |received_us| {
        let run = Run::produced(&[], None).stamped(Stamp { is_campaign: true, ..Stamp::default() });
        run.deliver(&[0]).received_at(received_us).audit().findings.early
    };
    assert_eq!([4999, 5000].map(early), [1, 0]);
}

#[test]
fn a_scheduled_message_is_lost_only_if_it_was_due_by_the_end() {
    let missing = |schedule, held| Run::produced(&[], None).scheduled(schedule).holding(0, held);
    assert_eq!(missing(Schedule::At(END_US), 1).holding_findings(), [0, 1, 0, 0]);
    assert_eq!(missing(Schedule::At(END_US + 1), 1).holding_findings(), [1, 0, 0, 0]);
    assert_eq!(missing(Schedule::After(END_US - 6000), 1).holding_findings(), [0, 1, 0, 0]);
    assert_eq!(missing(Schedule::After(END_US - 5999), 1).holding_findings(), [1, 0, 0, 0]);
}

#[test]
fn what_is_pending_must_be_held_exactly_and_for_the_right_tenant() {
    let run = || Run::produced(&[], None).throttled(0).throttled(0).throttled(1).deliver(&[0]);
    assert_eq!(run().holding(0, 1).holding(1, 1).faults(), CLEAN);
    assert_eq!(run().holding_findings(), [2, 0, 0, 2]);
    assert_eq!(run().holding(0, 2).holding_findings(), [2, 0, 0, 2]);
    assert!(!run().holding(0, 1).audit().findings.passed(ALL));
}

#[test]
fn order_binds_within_a_tenant_and_not_a_scheduled_message() {
    let run = || Run::produced(&[1], None).scheduled(Schedule::At(0)).throttled(1).throttled(1);
    assert_eq!(run().deliver(&[2, 3, 1, 0]).faults(), CLEAN);
    assert_eq!(run().deliver(&[0, 1, 3, 2]).faults(), [0, 0, 1, 0, 0]);
    assert_eq!(run().deliver(&[0, 1, 3]).holding(1, 1).faults(), [0, 0, 1, 0, 0], "passed over");
}

/// `listed` has each sequence with whether it is called delivered. The store had all that was acknowledged by 1 ms.
fn is_wrong(run: impl Fn() -> Run, listed: Option<&[(u32, bool)]>, has_more: bool) -> bool {
    let entry = |&(sequence, is_delivered)| Entry { lane: Lane::Bulk, sequence, is_delivered };
    let trace = listed.map(|all| Trace { entries: all.iter().map(entry).collect(), has_more });
    let (mut audit, send_logs) =
        (run().audit(), PerLane { bulk: run().send_log, ..PerLane::default() });
    audit.judge_traces(&[Probe { phase: 0, user: 1, took_us: 0, trace }], &send_logs, |_| 1000);
    assert_eq!(audit.findings.passed(ALL), audit.findings.wrong_traces == 0);
    audit.findings.wrong_traces > 0
}

#[test]
fn a_trace_holds_all_that_was_stored_for_its_user_and_nothing_else() {
    let run = || Run::produced(&[1, 2, 1], Some(1)).request(&[1], 0, 1001).deliver(&[0, 1]);
    let wrong = |listed: &[(u32, bool)]| is_wrong(run, Some(listed), false);
    assert!(!wrong(&[(2, false), (0, true)]) && !wrong(&[(3, false), (2, false), (0, true)]));
    assert!(wrong(&[]) && wrong(&[(0, true)]), "incomplete");
    assert!(wrong(&[(2, false), (1, true), (0, true)]), "another user's");
    assert!(wrong(&[(9, false), (2, false), (0, true)]), "never sent");
    assert!(wrong(&[(2, false), (0, true), (0, true)]), "twice");
    assert!(wrong(&[(2, true), (0, true)]), "never arrived");
    assert!(is_wrong(run, None, false), "no answer");
}

#[test]
fn only_a_full_page_may_leave_the_rest_to_the_next() {
    let run = || Run::produced(&[1; PAGE + 1], Some(1)).deliver(&[0]);
    let page: Vec<_> = (1..=PAGE as u32).map(|sequence| (sequence, false)).collect();
    assert!(!is_wrong(run, Some(&page), true));
    assert!(is_wrong(run, Some(&page), false) && is_wrong(run, Some(&page[1..]), true));
}

#[test]
fn what_was_never_acknowledged_is_not_owed_but_counts_toward_the_cap_if_it_comes() {
    let run =
        || Run::new(Order::Acknowledged, Some(1)).request(&[1], 0, Micros::MAX).request(&[1], 5, 9);
    assert_eq!([&[0], &[1]].map(|came| run().deliver(came).faults()), [CLEAN; 2]);
    assert_eq!(run().deliver(&[0, 1]).faults(), [0, 0, 0, 1, 0]);
    let Findings { sent, owed, in_doubt, lost, .. } = run().audit().findings;
    assert_eq!([sent, owed, in_doubt, lost], [2, 1, 1, 1], "the acknowledged one is still owed");
}

/// Each user's message arrives at 20 s and again at 30 s. Returns how many repeats no fault excuses.
fn unexcused(users: &[u32], faults: &[(u32, u32, Bound)]) -> u64 {
    let all = Vec::from_iter(0..users.len() as u32);
    let mut audit = Run::produced(users, None).deliver(&all).deliver(&all).audit();
    let excuse = |&(from, to, bound)| Excuse {
        span_us: from * 1_000_000..=to * 1_000_000,
        bound,
        has_aftermath: true,
    };
    let admitted_us =
        |admission| if admission < users.len() as u32 { 20_000_000 } else { 30_000_000 };
    let charged = audit.excuse_repeats(&Vec::from_iter(faults.iter().map(excuse)), 2, admitted_us);
    let Findings { duplicates, excused_duplicates, .. } = audit.findings;
    assert_eq!(charged.iter().map(|fault| fault.duplicates).sum::<u64>(), excused_duplicates);
    assert_eq!(audit.findings.passed(ALL), duplicates == excused_duplicates);
    duplicates - excused_duplicates
}

#[test]
fn a_duplicate_needs_a_fault_at_its_time_that_can_cause_one() {
    let crash = |from, to| unexcused(&[1], &[(from, to, Bound::ForEachPartitionAndLane)]);
    assert_eq!([crash(21, 22), crash(19, 31), crash(7, 8)], [0; 3]);
    assert_eq!([crash(6, 7), crash(31, 32)], [1; 2], "long before, and after");
    assert_eq!([unexcused(&[1], &[]), unexcused(&[1], &[(21, 22, Bound::None)])], [1; 2]);
}

#[test]
fn duplicates_are_bounded_for_each_fault_and_one_partition_cannot_use_anothers_room() {
    let crash = (21, 22, Bound::ForEachPartitionAndLane);
    let of = |partition| (0..).filter(move |&user| repeats::partition(user, 2) == partition);
    let users = |first, second| Vec::from_iter(of(0).take(first).chain(of(1).take(second)));
    assert_eq!(unexcused(&users(2048, 2048), &[crash]), 0);
    assert_eq!(unexcused(&users(2049, 1), &[crash]), 1);
    assert_eq!(unexcused(&users(2049, 1), &[crash, crash]), 0);
    assert_eq!(unexcused(&users(3, 3), &[(21, 22, Bound::InAll(4))]), 2);
}
