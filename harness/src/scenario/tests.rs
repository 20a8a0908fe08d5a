use super::file::BUILT_IN;
use super::*;

const FLOOD: &str = BUILT_IN[0].1;

#[test]
fn every_file_in_the_folder_is_built_in_and_valid() {
    let folder = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/scenarios")).unwrap();
    assert_eq!(folder.count(), BUILT_IN.len());
    for &(name, _) in BUILT_IN {
        match AnyScenario::load(name, None).unwrap() {
            AnyScenario::Pushes(scenario) => assert_eq!(scenario.name, name),
            AnyScenario::Envelopes(scenario) => assert_eq!(scenario.name, name),
        }
    }
}

#[test]
fn a_file_saved_on_windows_reads_the_same_and_is_named_after_its_stem() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("flood.toml");
    let text = format!("\u{feff}{}", FLOOD.replace('\n', "\r\n"));
    let read = |source: &str| serde_json::to_value(Scenario::load(source).unwrap()).unwrap();
    for bytes in [text.encode_utf16().flat_map(u16::to_le_bytes).collect(), text.into_bytes()] {
        std::fs::write(&path, bytes).unwrap();
        assert_eq!(read(path.to_str().unwrap()), read("flood"));
    }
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
        ("batch = 1", "batch = 1\nmax_in_flight = 3", "`channel.max_in_flight` must be from 4"),
        ("capacity = 10_000", "capacity = 0", "`sink.capacity`"),
        ("\"1ms\"", "\"1\"", "latency = \"1\""),
        ("\"7d\"", "\"30s\"", "caps[1]: the audit is exact only for a window that outlasts"),
        ("critical = 500", "urgent = 500", "unknown field `urgent`"),
        ("\"10s\"", "\"0s\"", "phases[1]: `duration`"),
        ("\"10s\"", "\"50m\"", "all phases: `duration`"),
        ("\"10s\"", "\"10s\"\ndrain = \"bulk\"", "phases[1]: give exactly one"),
        ("drain = \"bulk\"", "drain = \"normal\"", "phases[3]: `rate.normal`"),
        ("drain = \"bulk\"", "drain = \"bulk\"\nwarmup = true", "`warmup` phases must come first"),
        ("name = \"burst\"", "name = \"quiet\"", "phases[2]: the `name` quiet is taken"),
        ("330_000", "330_000, per_user = 1", "`messages` or `per_user`, not both"),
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
    let scenario = Scenario::parse("two", &FLOOD.replace("limit = 5,", "limit = 1,")).unwrap();
    assert_eq!(Lane::ALL.map(|lane| scenario.cap(lane)), [None, None, Some(1)]);
}

fn outline(scenario: &Scenario) -> Vec<(Option<u128>, Option<u32>, u32)> {
    let of = |phase: &Phase| {
        let milliseconds = phase.duration.map(|duration| duration.as_millis());
        (milliseconds, phase.burst.as_ref().map(|burst| burst.messages), phase.total_rate())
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
    for (name, _) in BUILT_IN.iter().filter(|(_, text)| !text.contains("[envelopes]")) {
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

#[test]
fn a_mistake_in_streams_tenants_or_probes_is_refused_by_its_key() {
    let cap = "seed = 1\ncaps = [{ lane = 'normal', limit = 1, window = '1d' }]";
    let mistakes = [
        ("scheduled", "delay = \"1s\"", "dealy = \"1s\"", "unknown field `dealy`"),
        ("scheduled", "delay = \"1s\"", "delay = \"0s\"", "streams[0]: `delay` must be"),
        ("scheduled", "delay = \"1s\"", "delay = '1s', due_after = '1s'", "give only one of"),
        ("scheduled", "rate = 400", "rate = 0", "streams[0]: `rate` must be from 1"),
        ("scheduled", "\"25s\"", "\"2h\"", "`until` can wait for 50m"),
        ("scheduled", "seed = 1", cap, "caps[0]: the audit cannot hold a cap on normal"),
        ("noisy-tenant", "seed = 1", cap, "caps[0]: the audit cannot hold a cap on normal"),
        ("noisy-tenant", "\"stored\"", "\"due\"", "`allowed_lag` needs"),
        ("trace", "\"stored\"", "\"due\"", "needs a `due_after` in an earlier phase"),
        ("noisy-tenant", "\"stored\"", "'stored'\nduration = '1s'", "give exactly one"),
        ("noisy-tenant", "tenant = \"ads\"", "tenant = 'x'", "burst: `tenant`: none of"),
        ("noisy-tenant", "name = \"ads\"", "name = 'shop'", "tenants[1]: the `name` shop is"),
        ("noisy-tenant", "name = \"ads\"", "name = 'a/b'", "tenants[1]: `name` must be"),
        ("noisy-tenant", "\"delivered_per_second\"", "'sink_use'", "takes no `tenant`"),
        (
            "noisy-tenant",
            "burst = ",
            "streams = [{ lane = 'normal', rate = 1 }]\nburst = ",
            "cannot use normal",
        ),
        ("trace", "until = \"stored\"", "duration = '1s'", "needs an earlier phase with"),
        ("trace", "duration = \"20s\"", "duration = '50m'", "traces; the limit is 100000"),
        ("trace", "shards = 2", "shards = 2\ntrace.retention = '1m'", "retention` of 55m or"),
        ("fatigue", "window = \"1s\"", "window = '1ms'", "`engine.dedup.window`"),
    ];
    for (name, right, wrong, expected) in mistakes {
        assert_refused(name, right, wrong, expected);
    }
}

#[test]
fn a_call_whose_campaign_could_not_be_audited_is_refused() {
    let (import, pause) = ("call = \"import\"", "call = \"paused_campaign\"");
    let mistakes = [
        (import, "duration = '1s'", "phases[5]: a campaign needs an earlier"),
        (import, "call = 'import'\nduration = '1s'", "phases[0]: give exactly one"),
        (import, "call = 'import'\nrate = { bulk = 1 }", "`rate.bulk` cannot be set"),
        (pause, "duration = '1s'", "phases[11]: `resume` must follow"),
        ("call = \"resume\"", "call = 'campaign'", "phases[11]: `resume` must follow"),
        ("campaigns = 100", "campaigns = 0", "`call.waiting_campaigns` must be from 1"),
        ("users = 1_000_000", "users = 99", "needs 100 `users`"),
        ("seed = 1", "tenants = [{ name = 'shop' }]", "no `tenants`"),
    ];
    for (right, wrong, expected) in mistakes {
        assert_refused("broadcast", right, wrong, expected);
    }
}

#[test]
fn a_broadcast_is_held_against_the_work_of_drain() {
    let [broadcast, drain] = ["broadcast", "drain"].map(|name| {
        let all = serde_json::to_value(Scenario::load(name).unwrap()).unwrap();
        let keys = "users message_bytes linger_ms caps blocked_words engine channel sink";
        let mut phases = all["phases"].as_array().unwrap().iter();
        let preload = phases.find(|phase| phase["preload"] == true).unwrap().clone();
        (Vec::from_iter(keys.split(' ').map(|key| all[key].clone())), preload)
    });
    assert_eq!(broadcast, drain);
}

fn assert_refused(name: &str, right: &str, wrong: &str, expected: &str) {
    let (_, text) = BUILT_IN.iter().find(|(known, _)| *known == name).unwrap();
    let error = Scenario::parse(name, &text.replacen(right, wrong, 1)).unwrap_err();
    assert!(format!("{error:#}").contains(expected), "{wrong}: {error:#}");
}

#[test]
fn a_nominal_duration_scales_all_but_the_thresholds_and_what_is_due_after_the_run() {
    let full = Scenario::load("scheduled").unwrap();
    let mut small = full.clone();
    small.set_duration(full.nominal_duration.unwrap() / 8).unwrap();
    let bursts = small.phases.iter().filter_map(|phase| phase.burst.as_ref());
    let bursts: Vec<_> =
        bursts.map(|one| (one.messages, one.due_after.unwrap().as_millis())).collect();
    assert_eq!(bursts, [(625_000, 3_600_000), (125_000, 3125)]);
    assert_eq!((small.users, small.scaled_by), (full.users / 8, Some(0.125)));
    let rules = |of: &Scenario| of.thresholds.iter().map(ToString::to_string).collect::<Vec<_>>();
    assert_eq!(rules(&small), rules(&full));
    assert!(small.set_duration(Duration::ZERO).is_err());
}

#[test]
fn a_fault_that_cannot_be_done_is_refused_by_its_key() {
    let mistakes = [
        ("chaos", "shards = 1", "shards = 1\npartitions = 2", "`nodes` must be at most `engine."),
        ("chaos", "nodes = 3", "nodes = 1", "random_faults[3]: `on`: a single node has no peers"),
        ("chaos", "nodes = 3", "nodes = 3\nservers.mongodb = 3", "needs `servers.mongodb = 1`"),
        ("chaos", "on = [\"node\"]", "on = ['sink']", "`on` must be node, kafka, mongodb or redis"),
        ("chaos", "on = [\"node\"]", "on = []", "must each name at least one"),
        ("chaos", "delay = \"150ms\"", "", "random_faults[3]: `delay` must be given"),
        ("chaos", "shortest = \"7s\"", "shortest = '10s'", "`shortest` must be at most"),
        ("chaos", "phase = \"faults\"", "phase = 'last-faults'", "needs a `duration` to spread"),
        ("chaos", "crowd = 6", "crowd = 0", "[money]: `crowd`"),
        ("chaos", "metric = \"faults\"", "metric = 'faults'\nphase = 'calm'", "takes no `phase`"),
        ("failover", "kafka = 3", "kafka = 2", "`servers.kafka` must be 1 or 3"),
        ("failover", "on = \"kafka\"", "on = 'kafka'\nnode = 1", "of a server takes no `node`"),
        ("failover", "duration = \"25s\"", "", "faults[0]: a `kill` needs a `duration`"),
        ("rolling-restart", "node = 3", "node = 4", "faults[2]: `node` must be from 1 to 3"),
        ("rolling-restart", "node = 1", "node = 0", "faults[0]: `node` must be from 1"),
        ("rolling-restart", "\"restart\"", "'cut'", "`on` must be kafka, mongodb"),
        ("rolling-restart", "\"restart\"", "'kill'", "stays dead"),
        ("takeover", "nodes = 2", "", "stays dead"),
    ];
    for (name, right, wrong, expected) in mistakes {
        assert_refused(name, right, wrong, expected);
    }
}

#[test]
fn random_faults_follow_from_the_seed_and_a_shorter_run_has_fewer_of_the_same_length() {
    let chaos = Scenario::load("chaos").unwrap();
    let faults = faults_in(&chaos, 1);
    assert!(faults.len() >= 100 && faults_in(&chaos, 0).is_empty());
    assert_eq!(faults, faults_in(&chaos, 1));
    assert_ne!(faults, faults_in(&Scenario { seed: 2, ..chaos.clone() }, 1));
    assert!((0..3).all(|node| faults.iter().any(|fault| fault.node_index() == Some(node))));

    let mut short = chaos.clone();
    short.set_duration(Duration::from_secs(60)).unwrap();
    let fewer = faults_in(&short, 1);
    assert_eq!(fewer.len(), 15);
    assert!(fewer.iter().all(|fault| Some(fault.after) < short.phases[1].duration));
    assert!(fewer.iter().any(|fault| fault.duration >= Some(Duration::from_secs(7))));
}

#[test]
fn only_faults_on_servers_and_larger_clusters_need_private_servers() {
    let names = ["chaos", "failover", "rolling-restart", "takeover", "flood"];
    let needs = names.map(|name| Scenario::load(name).unwrap().needs_private_servers());
    assert_eq!(needs, [true, true, false, false, false]);
}
