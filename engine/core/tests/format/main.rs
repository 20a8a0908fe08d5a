//! Pins what has been released: the stored formats, delivery ids and the hashes in the tables.
//!
//! Stores and receivers hold these bytes. If a test here fails, the fault is in the code.
#![allow(clippy::unwrap_used)]

mod campaigns;

use std::sync::Arc;

use corelane_core::control::{CampaignRecall, Controls, Directive};
use corelane_core::device::{Device, DeviceChange};
use corelane_core::dispatch::{Answer, Claim, Dispatcher, Provenance, Record, Request, ShardId};
use corelane_core::failed::FailedMessage;
use corelane_core::fatigue::{Cap, Caps, Origin, SettingsPatch, Stamp};
use corelane_core::identity::{DeliveryId, Digest, OrderKey, UserKey};
use corelane_core::journal::decode_segment;
use corelane_core::label::Label;
use corelane_core::limits::Bounds;
use corelane_core::policy::{ChannelPolicy, Policy};
use corelane_core::state::{Erasure, MessageRecall, State};
use corelane_core::{Lane, Now, PerLane};

/// Stored records, with a blank line between them. Each is its kind, and then lines of hex.
const VERSION_1: &str = include_str!("version-1.txt");
const VERSION_2: &str = include_str!("version-2.txt");
const VERSION_3: &str = include_str!("version-3.txt");
const VERSION_4: &str = include_str!("version-4.txt");
const NOW: Now = Now { wall_ms: 1_800_000_000_000, steady_us: 0 };

fn policy() -> Policy {
    let channel = ChannelPolicy::new("hook", 1, 8);
    let caps = Caps(vec![Cap::new("three", 3, 60_000)]);
    Policy { caps, dedup_budget_bytes: 1 << 20, ..Policy::new(1, vec![channel]) }
}

fn device() -> Device {
    Device { channel: "hook".into(), token: "phone".into(), registered_ms: NOW.wall_ms }
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn released(version: &str, kind: &str) -> Vec<Vec<u8>> {
    let byte = |pair| u8::from_str_radix(std::str::from_utf8(pair).unwrap(), 16).unwrap();
    let records = version.split("\n\n").filter_map(|record| record.strip_prefix(kind));
    records
        .map(|lines| lines.lines().flat_map(|line| line.as_bytes().chunks(2)).map(byte).collect())
        .collect()
}

/// A short history with most kinds of change in it, and a snapshot at its end. It is what version 1
/// was written from, and a user's settings, a device, a schedule and an erasure.
fn history() -> Vec<(&'static str, Vec<u8>)> {
    let bounds =
        Bounds { followers: 0, segment_messages: 1, journal_bytes: 1500, ..Bounds::default() };
    let shard_id = ShardId { shard: 0, shards: 1 };
    let mut dispatcher =
        Dispatcher::new(Arc::new(policy()), Controls::default(), bounds, shard_id, 0, NOW);
    dispatcher.adopt(Claim { partition: 0, sequence: 7 }, State::new(&policy()), NOW);
    let settings = SettingsPatch {
        zone: Some("Asia/Shanghai".to_owned().try_into().ok()),
        quiet_hours: Some("22:00-08:00".parse().ok()),
        opted_out_scenes: Some(vec!["sale".into()]),
        opted_out_tenants: None,
        devices: Some(DeviceChange::Add(device())),
        registration: None,
    };
    dispatcher.handle_request(0, UserKey::new("di", 1), Request::ChangeSettings(settings), NOW);
    let recall = MessageRecall { tenant: None, id: "9".into(), retracts: true, at_ms: NOW.wall_ms };
    dispatcher.handle_request(0, UserKey::new("di", 1), Request::Recall(recall), NOW);
    dispatcher.handle_request(0, UserKey::new("ed", 1), Request::Erase(PerLane([1, 2, 3])), NOW);
    let records = [
        (Lane::Bulk, 0, r#"{"user":"ann","id":1,"title":"Hi"}"#),
        (Lane::Bulk, 1, r#"{"user":"ann","id":1}"#),
        (
            Lane::Bulk,
            300,
            "{\"user\":\"ann\",\"id\":\"\\\"é\\n\",\"ttl\":\"9s\",\"data\":{\"a\":\r\n1}}",
        ),
        (Lane::Bulk, 301, r#"{"user":"bob","id":2,"tenant":"shop"}"#),
        (Lane::Critical, 0, r#"{"user":"cy","expires_at":"2001-01-01T00:00:00Z"}"#),
        (
            Lane::Normal,
            0,
            r#"{"user":"di","id":3,"campaign":"spring","scene":"news","delay":"9d","tokens":["tv"]}"#,
        ),
    ];
    for (lane, offset, json) in records {
        let (time_ms, provenance, payload) = (NOW.wall_ms, Provenance::Producer, json.as_bytes());
        let record = Record { lane, partition: 0, offset, time_ms, provenance, payload };
        dispatcher.handle_records(NOW, |batch| batch.push(record));
    }
    let recall = CampaignRecall { tenant: None, campaign: "c".into(), retracts: true, at_ms: 5 };
    let limit =
        Directive::Limit { tenant: "shop".into(), is_paused: Some(true), rate: Some(Some(9)) };
    let mut stored =
        Vec::from([Directive::Recall(recall), limit].map(|order| ("directive", order.encode())));
    let mut answers = [Answer::Delivered, Answer::Refused { status: 410 }].into_iter();
    for second in 0..4 {
        let now = Now { steady_us: second * 1_000_000, ..NOW };
        let commit = dispatcher.poll_commit(now).unwrap();
        stored.push(("entry", commit.entry.to_vec()));
        stored.extend(commit.failures.iter().map(|it| ("failure", it.bytes.to_vec())));
        stored.extend(commit.segments.iter().map(|(_, segment)| ("parcel", segment.to_vec())));
        dispatcher.handle_committed(commit.claim, now);
        dispatcher.handle_flushed(commit.claim, now);
        while let Some(attempt) = dispatcher.poll_attempt(now) {
            dispatcher.handle_answer(attempt.id, answers.next().unwrap(), now);
        }
    }
    stored
}

fn replay(entries: &[Vec<u8>]) -> State {
    let mut state = State::new(&policy());
    entries.iter().for_each(|entry| state.replay(entry).unwrap());
    state
}

#[test]
fn everything_is_written_as_released() {
    let record = |(kind, bytes): (&str, Vec<u8>)| {
        let lines: Vec<_> = bytes.chunks(50).map(hex).collect();
        format!("{kind}\n{}\n", lines.join("\n"))
    };
    let records = history().into_iter().chain(campaigns::history());
    let written = Vec::from_iter(records.map(record)).join("\n");
    assert_eq!(written, VERSION_4);
}

#[test]
fn a_journal_of_version_1_and_its_snapshot_alone_give_the_same_state() {
    let entries = released(VERSION_1, "entry");
    for state in [&entries[..], &entries[3..]].map(replay) {
        assert_eq!(Lane::ALL.map(|lane| state.resume_offset(lane)), [1, 0, 302]);
        let sent = Stamp::sent(Lane::Bulk, NOW.wall_ms, Origin::default());
        assert_eq!(state.fatigue.history(Digest::of_user("ann")), [sent]);
        assert!(state.dedup.contains(Digest::of_message("shop", "bob", "2"), 1_800_000_000));
        assert_eq!((state.dedup.ids(), state.base.segments.len()), (3, 1));
    }
    let stored = &decode_segment(&released(VERSION_1, "parcel")[0]).unwrap()[0];
    let label = Label { tenant: "default", user: "ann", id: "\"é\n", ..Label::default() };
    assert_eq!((stored.offset, stored.label(), stored.has_own_expiry), (300, label, true));
    assert_eq!(stored.body(), decode_segment(&released(VERSION_2, "parcel")[0]).unwrap()[0].body());
}

#[test]
fn a_journal_of_version_2_and_its_snapshot_alone_give_the_same_state() {
    let entries = released(VERSION_2, "entry");
    let [whole, from_floor] = [&entries[..], &entries[3..]].map(replay);
    assert_eq!(whole.base, from_floor.base);
    for state in [whole, from_floor] {
        assert_eq!(Lane::ALL.map(|lane| state.resume_offset(lane)), [1, 1, 302]);
        let sent = Stamp::sent(Lane::Bulk, NOW.wall_ms, Origin::new("default", ""));
        assert_eq!(state.fatigue.history(Digest::of_user("ann")), [sent]);
        let profile = state.profiles.get(Digest::of_user("di")).unwrap();
        assert_eq!(profile.settings.zone.clone().map(String::from).unwrap(), "Asia/Shanghai");
        assert_eq!(
            (state.dedup.ids(), state.base.segments.len(), profile.recalls.len()),
            (4, 2, 1)
        );
    }
    let limit = Directive::decode(&released(VERSION_2, "directive")[1]).unwrap();
    assert!(matches!(limit, Directive::Limit { is_paused: Some(true), rate: Some(Some(9)), .. }));
}

#[test]
fn stored_messages_of_version_2_are_messages_that_keep_their_bodies() {
    let stored = &decode_segment(&released(VERSION_2, "parcel")[1]).unwrap()[0];
    let message = r#"{"user":"di","id":"3","lane":"normal","campaign":"spring","scene":"news"}"#;
    assert!(stored.is_message());
    assert_eq!(stored.as_message().unwrap(), message);
}

#[test]
fn version_3_keeps_devices_tokens_and_failures() {
    let entries = released(VERSION_3, "entry");
    for state in [&entries[..], &entries[3..]].map(replay) {
        assert_eq!(state.devices.of(Digest::of_user("di")), [device()]);
    }
    let stored = &decode_segment(&released(VERSION_3, "parcel")[1]).unwrap()[0];
    assert!(stored.as_message().unwrap().ends_with(r#""tokens":["tv"]}"#));
    let (failed, stored) = FailedMessage::decode(&released(VERSION_3, "failure")[0]).unwrap();
    assert_eq!((&*failed.reason, stored.label().user), ("the channel answered 410", "bob"));
}

#[test]
fn version_4_keeps_erasures() {
    let entries = released(VERSION_4, "entry");
    for state in [&entries[..], &entries[3..]].map(replay) {
        let erasure = Erasure { at_ms: NOW.wall_ms, log_ends: PerLane([1, 2, 3]) };
        assert_eq!(state.erasures.of(Digest::of_user("ed")), erasure);
    }
}

#[test]
fn no_flipped_bit_in_a_record_since_version_3_goes_unnoticed() {
    type Reads = fn(&[u8]) -> bool;
    let reads: [(_, Reads); _] = [
        ("entry", |record| State::new(&policy()).replay(record).is_ok()),
        ("parcel", |record| decode_segment(record).is_ok()),
        ("directive", |record| Directive::decode(record).is_ok()),
        ("failure", |record| FailedMessage::decode(record).is_ok()),
    ];
    let records = [VERSION_3, VERSION_4].map(|version| reads.map(|read| (version, read)));
    for (version, (kind, reads)) in records.concat() {
        let record = released(version, kind).remove(0);
        assert!(reads(&record));
        for bit in 0..8 * record.len() {
            let mut damaged = record.clone();
            damaged[bit / 8] ^= 1 << (bit % 8);
            assert!(!reads(&damaged), "bit {bit} of the {kind}");
        }
    }
}

#[test]
fn ids_and_hashes_keep_their_values() {
    fn stored(value: impl serde::Serialize) -> String {
        hex(&postcard::to_stdvec(&value).unwrap())
    }
    let longest = "n".repeat(256);
    let ids = ["1", &longest].map(|id| DeliveryId::of_message("shop", "ann", id, "hook"));
    let values = [
        (ids[0].to_string(), "6b1b0dc25f6edb972a68c6143fc14410"),
        (ids[1].to_string(), "9d87a89837e419287a41dd4c7b011921"),
        (DeliveryId::of_batch(ids.into_iter()).to_string(), "2cca3ba71d7b3b4c4892e1f468d226df"),
        (stored(Digest::of_user("ann")), "6720aef9c8cdc2ee6c9e65a0"),
        (stored(Digest::of_message("shop", "ann", "1")), "3ac336cf7ce9ee04da03ce9b"),
        (stored(OrderKey::new("shop", "ann", Lane::Bulk, "hook")), "a0c4a9d3e088d2a760"),
    ];
    for (value, released) in values {
        assert_eq!(value, released);
    }
}
