use std::time::Duration;

use serde_json::{Value, json};

use super::pushes::audit;
use super::*;
use crate::audit::Held;
use crate::clock::Micros;
use crate::lane::{Lane, PerLane};
use crate::load::{Request, Schedule, Stamp};
use crate::money;
use crate::probe::Probe;
use crate::recording::{InjectedFault, Mark, Recording, Timeline};
use crate::scenario::{Call, FaultKind, Part, Scenario};
use crate::sink::{Admission, Arrival, SinkLog};
use crate::target::Metrics;
use crate::usage::{HARNESS, TARGET, Usage};

const SECOND: Micros = 1_000_000;
const WARMUP: Micros = 0;
const QUIET: Micros = SECOND;
const DRAIN: Micros = 3 * SECOND;

/// At the end of each second each process has used 10 ms of CPU, and the engine dispatched once in 125 µs.
fn mark(second: u64) -> Mark {
    let sum = second as f64 * 125e-6;
    let (name, lane) = ("corelane_dispatch_seconds", r#"lane="critical""#);
    let text = format!(
        "# TYPE {name} histogram\n{name}_sum{{{lane}}} {sum}\n{name}_count{{{lane}}} {second}\n\
         {name}_bucket{{le=\"+Inf\",{lane}}} {second}"
    );
    let usage = Usage {
        cpu: Duration::from_millis(10 * second),
        peak_rss_bytes: 1,
        rss_bytes: 10_000 * second,
    };
    Mark {
        at: Duration::from_secs(second),
        processes: [TARGET, HARNESS, "kafka"].map(|name| (name, usage)).into(),
        metrics: Metrics::parse(&text),
        ..Mark::default()
    }
}

/// The flood with phases of one second, and a critical message for each (intended time, latency).
/// Each is sent 100 µs late, and waits 50 µs at the sink.
fn recording(messages: &[(Micros, Micros)]) -> Recording {
    let boundaries = (0..5).map(mark).collect();
    let timeline = Timeline { boundaries, settled: mark(4), ..Timeline::default() };
    let mut recording = Recording {
        origin: std::time::UNIX_EPOCH,
        timeline,
        send_logs: PerLane::default(),
        sink: SinkLog::default(),
    };
    for (sequence, &(intended_us, latency_us)) in (0..).zip(messages) {
        let (send_log, sink) = (&mut recording.send_logs.critical, &mut recording.sink);
        let (sent_us, acknowledged_us) = (intended_us + 100, intended_us + 400);
        let sequences = sequence..sequence + 1;
        send_log.users.push(sequence);
        send_log.requests.push(Request {
            sequences,
            intended_us,
            sent_us,
            acknowledged_us,
            stamp: Stamp::default(),
        });
        let admitted_us = intended_us + latency_us;
        sink.admissions.push(Admission { admitted_us, queued_us: 50, late_us: 0 });
        let arrival = Arrival { sequence, user: sequence, admission: sequence, is_accepted: true };
        sink.arrivals.critical.push(arrival);
    }
    recording
}

/// The sink serves one request a second, so one message fills a phase.
fn report(recording: &Recording) -> Report {
    let mut flood = Scenario::load("flood").unwrap();
    flood.sink.capacity = 1;
    report_of(flood, recording)
}

fn report_of(scenario: Scenario, recording: &Recording) -> Report {
    let setting = Setting {
        target: Target::Corelane,
        label: String::new(),
        commit: None,
        command: Vec::new(),
        stack: StackKind::Embedded,
        intake: None,
        hardware: Hardware::detect().unwrap(),
        versions: Versions { harness: String::new(), engine: None, services: None },
        is_debug_build: false,
        is_data_in_memory: false,
    };
    Report::new(scenario, setting, recording).unwrap()
}

fn saved(messages: &[(Micros, Micros)]) -> Value {
    serde_json::to_value(report(&recording(messages))).unwrap()
}

#[test]
fn the_result_has_the_public_names_and_leaves_out_the_warmup() {
    let result = saved(&[(WARMUP, 900_000), (QUIET, 500), (DRAIN, 1500)]);
    let critical = &result["lanes"]["critical"];
    let names = ["sent", "owed", "delivered", "p50_us", "p99_us", "p999_us", "max_us"];
    assert_eq!(names.map(|name| &critical[name]), [2, 2, 2, 500, 1500, 1500, 1500]);
    assert_eq!(result["phases"]["quiet"]["lanes"]["critical"]["p99_us"], 500);
    assert_eq!(result["lanes"]["bulk"]["p99_us"], Value::Null);
    let audit = ["sent", "lost", "duplicates", "cap_violations"].map(|name| &result["audit"][name]);
    assert_eq!(audit, [3, 0, 0, 0]);
    assert_eq!(result["cpu_us_per_message"], 15_000.0);
    assert_eq!(result["total_cpu_us_per_message"], 30_000.0);
    assert_eq!(result["delivered_per_second"], 2.0 / 2.0015);
    assert_eq!(result["verdict"], "passed");
}

#[test]
fn a_phase_has_its_own_cpu_and_a_campaign_the_time_to_its_first_delivery() {
    let mut recording = recording(&[(DRAIN, 9000), (DRAIN, 700)]);
    recording.send_logs.bulk = std::mem::take(&mut recording.send_logs.critical);
    recording.sink.arrivals.bulk = std::mem::take(&mut recording.sink.arrivals.critical);
    let mut scenario = Scenario::load("flood").unwrap();
    scenario.phases[3].call = Some(Call::Campaign);
    let phase = &json!(report_of(scenario, &recording))["phases"]["drain"];
    let names = ["first_delivery_us", "cpu_us_per_message", "total_cpu_us_per_message"];
    assert_eq!(names.map(|name| phase[name].as_f64().unwrap()), [700.0, 5000.0, 10_000.0]);
}

#[test]
fn a_wrong_language_fails_the_audit() {
    let mut recording = recording(&[(QUIET, 500)]);
    recording.sink.wrong_languages = 1;
    assert_eq!(report(&recording).verdict, Verdict::AuditFailed);
}

#[test]
fn a_result_reads_back_as_it_was_written() {
    let mut recording = recording(&[(QUIET, 500), (DRAIN, 1500)]);
    recording.timeline.faults.push(fault(FaultKind::Stop, Part::Node, 1000, 100));
    recording.timeline.money.insert(Default::default()).add(money::Fault::LostClaims, true);
    let written = json!(report_of(Scenario::load("noisy-tenant").unwrap(), &recording));
    assert_eq!(json!(serde_json::from_value::<Report>(written.clone()).unwrap()), written);
}

#[test]
fn a_late_message_counts_in_full_in_the_phase_it_was_meant_for() {
    let phases = &saved(&[(2 * SECOND - 1, SECOND)])["phases"];
    let max_us = phases["quiet"]["lanes"]["critical"]["max_us"].as_u64().unwrap();
    assert!((1_000_000..1_001_000).contains(&max_us), "{max_us}");
    assert_eq!(phases["burst"]["lanes"]["critical"]["sent"], 0);
    assert_eq!([&phases["quiet"]["sink_use"], &phases["burst"]["sink_use"]], [0.0, 1.0]);
}

#[test]
fn the_split_adds_up_to_the_mean() {
    let split = json!({
        "generator_lag_us": 100.0, "intake_and_log_us": 225.0, "engine_us": 125.0,
        "sink_queue_us": 50.0, "total_us": 500.0, "acknowledgement_us": 300.0,
    });
    assert_eq!(saved(&[(QUIET, 500)])["phases"]["quiet"]["critical_mean"], split);
}

#[test]
fn a_threshold_is_missed_past_its_bound_and_without_a_sample() {
    let met = |messages: &[(Micros, Micros)]| {
        let report = report(&recording(messages));
        assert_eq!(report.verdict, Verdict::ThresholdMissed);
        report.thresholds.iter().map(|outcome| outcome.met).collect::<Vec<_>>()
    };
    assert_eq!(met(&[(QUIET, 500), (DRAIN, 1501)]), [false, true]);
    assert_eq!(met(&[(DRAIN, 500)]), [false, true]);
    assert_eq!(met(&[(QUIET, 500)]), [false, false]);
}

#[test]
fn a_failed_audit_outranks_thresholds_and_shows_in_the_text() {
    let mut recording = recording(&[(QUIET, 500), (DRAIN, 500)]);
    recording.sink.arrivals.critical.pop();
    let report = report(&recording);
    assert_eq!(report.verdict, Verdict::AuditFailed);
    let text = report.to_string();
    assert!(text.contains("Audit FAILED: 2 sent, 2 owed, 1 delivered\n  1 lost,"), "{text}");
}

#[test]
fn notes_name_the_generator_and_the_sink_when_they_were_the_limit() {
    let mut recording = recording(&[(QUIET, 190), (DRAIN, 500)]);
    recording.sink.admissions[1].late_us = 2000;
    recording.send_logs.bulk.generator_bound_phases.push(2);
    let expected = [
        "quiet: the generator was the limit: it lagged 100 µs of critical's 190 µs at p99",
        "quiet: the sink's capacity was the limit: 100% used",
        "burst: the generator was the limit: intake could take bulk faster",
        "drain: the sink's capacity was the limit: 100% used",
        "drain: the sink's thread was a limit: it answered 2.00 ms late at p99",
    ];
    assert_eq!(report(&recording).notes, expected);
}

#[test]
fn a_stall_of_one_second_shows_in_every_percentile_that_it_reaches() {
    // 1,000 a second for two seconds; those of the first all arrive when it ends.
    let latency_us = |due_us: Micros| SECOND.saturating_sub(due_us).max(500);
    let messages: Vec<_> = (0..2000).map(|n| (QUIET + n * 1000, latency_us(n * 1000))).collect();
    let mut recording = recording(&messages);
    // A generator that the stall held up must not hide it either.
    recording.send_logs.critical.requests.iter_mut().take(1000).for_each(|request| {
        (request.sent_us, request.acknowledged_us) = (2 * SECOND, 2 * SECOND);
    });
    let critical = report(&recording).figures.lanes.critical;
    let found = [critical.p50_us, critical.p90_us, critical.p99_us, critical.max_us];
    let milliseconds = found.map(|us| us.unwrap() / 1000);
    assert_eq!(milliseconds, [0, 800, 980, 1000]);
}

#[test]
fn the_series_and_the_interval_log_have_each_message_in_the_step_that_it_was_due() {
    use base64::prelude::{BASE64_STANDARD, Engine};
    use hdrhistogram::serialization::Deserializer;
    use hdrhistogram::serialization::interval_log::{IntervalLogIterator, LogEntry};

    let report = report(&recording(&[(50_000, 1000), (150_000, 200_000)]));
    let series = &serde_json::to_value(&report).unwrap()["series"]["lanes"]["critical"];
    let opening = |name: &str| json!(series[name].as_array().unwrap()[..4]);
    assert_eq!(opening("max_us"), json!([1000, 200_015, null, null]));
    assert_eq!(
        [opening("backlog"), opening("delivered")],
        [json!([0, 1, 1, 0]), json!([1, 0, 0, 1])]
    );

    let entries = IntervalLogIterator::new(&report.figures.series.lanes.critical.interval_log);
    let intervals = entries.filter_map(|entry| {
        let LogEntry::Interval(interval) = entry.unwrap() else { return None };
        let encoded = BASE64_STANDARD.decode(interval.encoded_histogram()).unwrap();
        let histogram = Deserializer::new().deserialize::<u64, _>(&mut &encoded[..]).unwrap();
        Some((interval.start_timestamp().as_millis(), histogram.len(), histogram.max() / 1_000_000))
    });
    assert_eq!(intervals.take(3).collect::<Vec<_>>(), [(0, 1, 1), (100, 1, 200), (200, 0, 0)]);
}

#[test]
fn a_scheduled_message_has_a_lateness_and_no_latency() {
    let mut recording = recording(&[(QUIET, 500), (QUIET + 1, 900_700), (QUIET + 2, SECOND)]);
    let requests = &mut recording.send_logs.critical.requests;
    requests[1].stamp.schedule = Schedule::After(900_000);
    requests[2].stamp.schedule = Schedule::At(2 * SECOND - 298);
    let report = report(&recording);
    assert!(report.to_string().contains("Lateness from the due time"));
    let result = serde_json::to_value(report).unwrap();
    let critical = &result["phases"]["quiet"]["lanes"]["critical"];
    assert_eq!([&critical["delivered"], &critical["max_us"]], [3, 500]);
    let lateness =
        json!({ "scheduled": 2, "delivered": 2, "p50_us": 300, "p99_us": 700, "max_us": 700 });
    assert_eq!(critical["lateness"], lateness);
    assert_eq!(result["series"]["lanes"]["critical"]["max_us"][10], 500);
}

#[test]
fn a_tenant_has_its_own_latency_and_its_rate_counts_arrivals() {
    let late = 2 * SECOND;
    let mut recording =
        recording(&[(QUIET, 500), (QUIET + 1, late), (QUIET + 2, late), (QUIET + 3, late)]);
    for request in &mut recording.send_logs.critical.requests[1..] {
        request.stamp = Stamp { tenant: 1, is_throttled: true, ..Stamp::default() };
    }
    recording.sink.arrivals.critical.pop();
    recording.timeline.held.push(Held { lane: Lane::Critical, tenant: 1, messages: 1 });
    let report = report_of(Scenario::load("noisy-tenant").unwrap(), &recording);
    assert!(report.to_string().contains("Audit passed: 4 sent, 3 owed, 3 delivered, 1 pending\n"));
    let figure = |metric, lane, tenant: &str, phase: &str| {
        let (tenant, phase) = (Some(tenant.to_owned()), Some(phase.to_owned()));
        report.figures.get(&crate::scenario::Figure { metric, lane, tenant, phase })
    };
    use crate::scenario::Metric::{DeliveredPerSecond, MaxUs};
    assert_eq!(figure(MaxUs, Some(Lane::Critical), "shop", "quiet"), Some(500.0));
    let rates = ["quiet", "parking"].map(|phase| figure(DeliveredPerSecond, None, "ads", phase));
    assert_eq!(rates, [Some(0.0), Some(2.0)]);
}

#[test]
fn memory_grows_from_the_end_of_the_warmup_and_only_new_ids_are_taken_off() {
    let mut recording = recording(&[(QUIET, 500)]);
    recording.timeline.boundaries[1].metrics.dedup_bytes = Some(1200.0);
    recording.timeline.settled.metrics = Metrics::parse(
        "corelane_dedup_bytes 25200\ncorelane_fatigue_users 100\ncorelane_fatigue_bytes 8200\n",
    );
    let Pushes { state, phases, .. } = report(&recording).figures;
    assert_eq!((state.rss_growth_bytes, state.net_rss_growth_bytes), (30_000.0, Some(6000.0)));
    assert_eq!(
        [state.fatigue_bytes_per_user, state.rss_growth_bytes_per_user],
        [Some(82.0), Some(300.0)]
    );
    assert_eq!(phases[3].state.net_rss_growth_bytes, None, "the engine gave no count then");
}

#[test]
fn no_threshold_on_the_engines_state_is_met_without_its_metrics() {
    for name in ["fatigue", "trace"] {
        let report = report_of(Scenario::load(name).unwrap(), &recording(&[(QUIET, 500)]));
        assert!(report.thresholds.iter().all(|outcome| outcome.value.is_none() && !outcome.met));
    }
}

#[test]
fn a_quick_error_in_place_of_a_trace_fails_the_audit() {
    let mut recording = recording(&[(QUIET, 500)]);
    recording.timeline.probes.push(Probe { phase: 3, user: 0, took_us: 900, trace: None });
    let report = report_of(Scenario::load("trace").unwrap(), &recording);
    assert_eq!(report.thresholds[1].value, Some(900.0));
    assert_eq!(
        (report.verdict, &*report.figures.broken_promises()),
        (Verdict::AuditFailed, "1 wrong traces")
    );
}

#[test]
fn a_message_is_scheduled_from_its_acknowledgement_up_to_its_due_time() {
    let mut recording = recording(&[(QUIET, 2 * SECOND)]);
    recording.send_logs.critical.requests[0].stamp.schedule = Schedule::At(DRAIN);
    let scheduled =
        report(&recording).figures.phases.into_values().map(|phase| phase.scheduled_at_end);
    assert_eq!(scheduled.collect::<Vec<_>>(), [0, 1, 1, 0]);
}

fn fault(kind: FaultKind, on: Part, at_ms: u64, lasted_ms: u64) -> InjectedFault {
    let [at, duration] = [at_ms, lasted_ms].map(Duration::from_millis);
    InjectedFault { kind, on, number: 1, at, duration, held: None }
}

#[test]
fn recovery_ends_with_the_last_message_that_the_fault_itself_held_up() {
    let ms = |(intended_ms, latency_ms): (Micros, Micros)| (intended_ms * 1000, latency_ms * 1000);
    let messages = [(1000, 700), (1200, 600), (1900, 400), (2999, 5000), (3100, 2)].map(ms);
    let mut recording = recording(&messages);
    recording.timeline.faults =
        [1000, 3000].map(|at| fault(FaultKind::Stop, Part::Node, at, 100)).into();
    let judged = |recording: &Recording| {
        let report = report_of(Scenario::load("takeover").unwrap(), recording);
        (
            Vec::from_iter(report.figures.faults.iter().map(|it| it.recovery_seconds)),
            report.thresholds[2].met,
        )
    };
    assert_eq!(judged(&recording), (vec![Some(0.8), Some(0.0)], true));

    recording.sink.admissions[4].admitted_us = 14 * SECOND;
    assert_eq!(judged(&recording), (vec![Some(0.8), Some(11.0)], false));
    recording.sink.arrivals.critical.pop();
    assert_eq!(judged(&recording), (vec![Some(0.8), None], false), "one never came");
}

#[test]
fn only_a_crash_a_lost_session_or_an_unanswered_request_excuses_a_duplicate() {
    use FaultKind::{Cut, Delay, Kill, Restart, Stop};
    let passes = |(kind, on, lasted_ms)| {
        let mut recording = recording(&[(QUIET, 500)]);
        recording.sink.arrivals.critical.extend_from_within(..);
        recording.timeline.faults.push(fault(kind, on, 1000, lasted_ms));
        let mut audit = audit(&Scenario::load("chaos").unwrap(), &recording);
        FaultFigures::all(
            &Scenario::load("chaos").unwrap(),
            StackKind::Private,
            &recording,
            &mut audit,
        );
        audit.findings.passed(Target::Corelane.promises())
    };
    let excused = [
        (Kill, Part::Node, 1),
        (Stop, Part::Node, 7000),
        (Cut, Part::Kafka, 7000),
        (Cut, Part::Sink, 1),
    ];
    assert_eq!(excused.map(passes), [true; 4]);
    let unexcused = [
        (Restart, Part::Node, 7000),
        (Stop, Part::Node, 2000),
        (Kill, Part::Mongodb, 7000),
        (Kill, Part::Redis, 7000),
        (Delay, Part::Sink, 7000),
        (Cut, Part::Peers, 7000),
        (Cut, Part::Kafka, 2000),
    ];
    assert_eq!(unexcused.map(passes), [false; 7]);
}

#[test]
fn a_fault_in_the_books_fails_a_run_whose_pushes_were_right() {
    let mut recording = recording(&[(QUIET, 500)]);
    let money = recording.timeline.money.insert(money::Findings::default());
    money.add(money::Fault::LostClaims, true);
    let report = report(&recording);
    assert_eq!(report.verdict, Verdict::AuditFailed);
    assert!(report.to_string().contains("1 lost_claims"));
}
