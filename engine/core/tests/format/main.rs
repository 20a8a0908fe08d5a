//! Pins what has been released: format version 1, delivery ids and the hashes in the tables.
//!
//! Stores and receivers hold these bytes. If a test here fails, the fault is in the code.
#![allow(clippy::unwrap_used)]

use std::sync::Arc;

use corelane_core::caps::{Cap, Caps, Stamp};
use corelane_core::dispatch::{Answer, Claim, Dispatcher, Provenance, Record, Seat};
use corelane_core::identity::{DeliveryId, Digest, OrderKey};
use corelane_core::journal::decode_parcel;
use corelane_core::limits::Bounds;
use corelane_core::policy::{ChannelPolicy, Policy};
use corelane_core::state::State;
use corelane_core::{Lane, Now, PerLane};

/// Stored records, with a blank line between them. Each is its kind, and then lines of hex.
const VERSION_1: &str = include_str!("version-1.txt");
const NOW: Now = Now { wall_ms: 1_800_000_000_000, steady_us: 0 };

fn policy() -> Policy {
    Policy {
        partitions: 1,
        channels: vec![ChannelPolicy { name: "hook".into(), batch: 1, max_in_flight: 8 }],
        default_channel: 0,
        tenants: Vec::new(),
        caps: Caps(vec![Cap { limit: 3, window_ms: 60_000, lanes: PerLane::of(&[Lane::Bulk]) }]),
        dedup_window_s: 86_400,
        dedup_budget_bytes: 1 << 20,
    }
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn released(kind: &str) -> Vec<Vec<u8>> {
    let byte = |pair| u8::from_str_radix(std::str::from_utf8(pair).unwrap(), 16).unwrap();
    let records = VERSION_1.split("\n\n").filter_map(|record| record.strip_prefix(kind));
    records
        .map(|lines| lines.lines().flat_map(|line| line.as_bytes().chunks(2)).map(byte).collect())
        .collect()
}

/// A short history with every kind of change in it, and a snapshot at its end.
fn history() -> (Vec<Vec<u8>>, Vec<Vec<u8>>) {
    let bounds =
        Bounds { followers: 0, parcel_messages: 1, journal_bytes: 700, ..Bounds::default() };
    let seat = Seat { shard: 0, shards: 1 };
    let mut dispatcher = Dispatcher::new(Arc::new(policy()), bounds, seat, 0, NOW);
    dispatcher.adopt(Claim { partition: 0, sequence: 7 }, State::new(&policy()), NOW);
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
    ];
    for (lane, offset, json) in records {
        let (time_ms, provenance, payload) = (NOW.wall_ms, Provenance::Producer, json.as_bytes());
        let record = Record { lane, partition: 0, offset, time_ms, provenance, payload };
        dispatcher.handle_record(record, NOW);
    }
    let (mut entries, mut parcels) = (Vec::new(), Vec::new());
    let mut answers = [Answer::Delivered, Answer::Refused { status: 410 }].into_iter();
    for second in 0..4 {
        let now = Now { steady_us: second * 1_000_000, ..NOW };
        let commit = dispatcher.poll_commit(now).unwrap();
        entries.push(commit.entry.to_vec());
        parcels.extend(commit.parcels.iter().map(|(_, parcel)| parcel.to_vec()));
        dispatcher.handle_committed(commit.claim, now);
        while let Some(attempt) = dispatcher.poll_attempt(now) {
            dispatcher.handle_answer(attempt.id, answers.next().unwrap(), now);
        }
    }
    (entries, parcels)
}

#[test]
fn entries_snapshots_and_parcels_are_written_as_released() {
    let (entries, parcels) = history();
    assert_eq!(entries, released("entry"));
    assert_eq!(parcels, released("parcel"));
}

#[test]
fn the_released_journal_and_its_snapshot_alone_give_the_same_state() {
    let entries = released("entry");
    for from_floor in [&entries[..], &entries[3..]] {
        let mut state = State::new(&policy());
        from_floor.iter().for_each(|entry| state.replay(entry).unwrap());
        assert_eq!(Lane::ALL.map(|lane| state.resume_offset(lane)), [1, 0, 302]);
        let sent = Stamp::sent(Lane::Bulk, NOW.wall_ms);
        assert_eq!(state.fatigue.history(Digest::of_user("ann")), [sent]);
        assert!(state.dedup.contains(Digest::of_message("shop", "bob", "2"), 1_800_000_000));
        assert_eq!((state.dedup.ids(), state.base.parcels.len()), (3, 1));
    }
    assert_eq!(decode_parcel(&released("parcel")[0]).unwrap()[0].offset, 300);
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
