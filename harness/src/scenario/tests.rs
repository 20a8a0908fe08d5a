use super::*;

const FLOOD: &str = BUILT_IN[0].1;

#[test]
fn every_built_in_scenario_is_valid() {
    for (name, _) in BUILT_IN {
        assert_eq!(Scenario::load(name).unwrap().name, name);
    }
}

#[test]
fn a_file_saved_on_windows_reads_the_same_and_is_named_after_its_stem() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("flood.toml");
    std::fs::write(&path, format!("\u{feff}{}", FLOOD.replace('\n', "\r\n"))).unwrap();
    let read = |source: &str| serde_json::to_value(Scenario::load(source).unwrap()).unwrap();
    assert_eq!(read(path.to_str().unwrap()), read("flood"));
}

#[test]
fn an_unknown_name_lists_the_built_in_ones() {
    assert!(Scenario::load("flod").unwrap_err().to_string().contains("(flood, backlog, drain,"));
}

#[test]
fn a_mistake_is_refused_by_its_key() {
    let mistakes = [
        ("users =", "userz =", "unknown field `userz`"),
        ("users = 1_000_000", "users = 0", "`users` must be from 1"),
        ("users = 1_000_000", "users = -1", "users = -1"),
        ("bytes = 300", "bytes = 30", "`message_bytes`"),
        ("bulk = 0.615", "bulk = nan", "`zipf.bulk`"),
        ("flight = 32", "flight = 3", "`channel.max_in_flight` must be from 4"),
        ("capacity = 10_000", "capacity = 0", "`sink.capacity`"),
        ("\"1ms\"", "\"1\"", "latency = \"1\""),
        ("\"7d\"", "\"30s\"", "caps[0]: the audit is exact only for a window that outlasts"),
        ("critical = 500", "urgent = 500", "unknown field `urgent`"),
        ("\"10s\"", "\"0s\"", "phases[1]: `duration`"),
        ("\"10s\"", "\"50m\"", "all phases: `duration`"),
        ("\"10s\"", "\"10s\"\ndrain = \"bulk\"", "phases[1]: give exactly one"),
        ("drain = \"bulk\"", "drain = \"normal\"", "phases[3]: `rate.normal`"),
        ("drain = \"bulk\"", "drain = \"bulk\"\nwarmup = true", "`warmup` phases must come first"),
        ("name = \"burst\"", "name = \"quiet\"", "phases[2]: the `name` quiet is taken"),
        ("330_000", "50_000_001", "phases[2]: `burst.messages`"),
        ("to = \"quiet\"", "to = \"calm\"", "thresholds[0]: `relative_to`"),
        ("lane = \"critical\"", "", "thresholds[0]: `lane`"),
        ("bytes = 300", "bytes = { critical = 300 }", "`message_bytes.normal`"),
        ("seed = 1", "arrivals = { clumps = 0 }", "`arrivals.clumps`"),
        ("seed = 1", "pinning = { engine = [0] }", "unknown field `engine`"),
        ("seed = 1", "gate = [{ metric = 'sink_use', margin = 1 }]", "gate[0]: `sink_use` needs"),
        ("seed = 1", "faults = [{ kind = 'stop', phase = 'x', duration = '1s' }]", "no phase is x"),
        ("\"10s\"", "\"10s\"\npreload = true", "phases[1]: `preload` needs a `burst`"),
        ("\"10s\"", "\"10s\"\nsink_error_rate = 1", "phases[1]: `sink_error_rate`"),
        ("name = \"burst\"", "name = \"burst\"\npreload = true", "`preload` phases must come"),
        ("\"10s\"", "\"10s\"\nzipf = { bulk = 5 }", "phases[1]: `zipf.bulk`"),
        ("at_least = 0.8", "", "thresholds[1]: give exactly one"),
    ];
    for (right, wrong, expected) in mistakes {
        let error = Scenario::parse("flood", &FLOOD.replacen(right, wrong, 1)).unwrap_err();
        assert!(format!("{error:#}").contains(expected), "{wrong}: {error:#}");
    }
}

#[test]
fn a_new_duration_spares_the_warmup_and_is_checked() {
    let mut flood = Scenario::load("flood").unwrap();
    flood.set_duration(Duration::from_secs(2)).unwrap();
    let seconds = flood.phases.iter().map(|phase| phase.duration.map(|length| length.as_secs()));
    assert_eq!(seconds.collect::<Vec<_>>(), [Some(5), Some(2), None, None]);
    assert!(flood.set_duration(Duration::ZERO).is_err());
}

#[test]
fn the_lowest_cap_of_a_lane_binds() {
    let second = "[[caps]]\nlane = \"bulk\"\nlimit = 1\nwindow = \"1d\"";
    let scenario = Scenario::parse("two", &format!("{FLOOD}{second}")).unwrap();
    assert_eq!(Lane::ALL.map(|lane| scenario.cap(lane)), [None, None, Some(1)]);
}

fn outline(scenario: &Scenario) -> Vec<(Option<u128>, Option<u32>, u32)> {
    let of = |phase: &Phase| {
        let milliseconds = phase.duration.map(|duration| duration.as_millis());
        (milliseconds, phase.burst.map(|burst| burst.messages), phase.total_rate())
    };
    scenario.phases.iter().map(of).collect()
}

#[test]
fn scaling_keeps_the_rates_and_the_proportions() {
    let mut flood = Scenario::load("flood").unwrap();
    flood.scale_to(Duration::from_secs(3)).unwrap();
    let (timed, burst) = ([(Some(312), None), (Some(625), None)], (None, Some(20_625)));
    let expected = [timed[0], timed[1], burst, (None, None)].map(|(time, size)| (time, size, 1500));
    assert_eq!(outline(&flood), expected);
}

#[test]
fn every_built_in_scenario_can_be_scaled_for_a_gate() {
    for (name, _) in BUILT_IN {
        let mut scenario = Scenario::load(name).unwrap();
        scenario.scale_to(Duration::from_secs(2)).unwrap();
        let timed: Duration = scenario.phases.iter().filter_map(|phase| phase.duration).sum();
        assert!(timed < Duration::from_secs(3), "{name}: {timed:?}");
    }
}

#[test]
fn the_control_keeps_critical_for_as_long_as_the_flood_would_last() {
    let mut flood = Scenario::load("flood").unwrap();
    flood.keep_only_critical().unwrap();
    assert_eq!(outline(&flood), [5000, 10_000, 2000, 33_000].map(|time| (Some(time), None, 500)));
    assert!(Scenario::load("drain").unwrap().keep_only_critical().is_err());
}

#[test]
fn a_trial_keeps_the_mix_of_lanes() {
    let trial = Scenario::load("flood").unwrap().at_rate(6000, 2).unwrap();
    assert_eq!(outline(&trial), [(Some(5000), None, 6000); 3]);
    assert_eq!((trial.phases[0].warmup, trial.phases[2].rate.critical), (true, 2000));
}
