//! One suite that every store must pass.

use std::cell::{Cell, RefCell};

use bytes::Bytes;
use corelane_core::control::Directive;
use corelane_core::dispatch::{Claim, Commit, Flush};
use corelane_core::failed::FailureRecord;
use corelane_core::funnel::Counts;
use corelane_core::journal::{Change, FORMAT_VERSION, SegmentId, seal};
use corelane_core::policy::{ChannelPolicy, Policy};
use corelane_core::state::State;
use corelane_core::{Lane, PerLane};
use corelane_ledger::ledger;
use corelane_ledger::rows::Row;

use super::requests::{Done, Job, PendingClaim, RecoveryId, Reply, Request};
use super::*;

fn policy() -> Policy {
    Policy::new(16, vec![ChannelPolicy::new("stdout", 1, 1)])
}

fn empty_state() -> State {
    State::new(&policy())
}

async fn claim(store: &(impl Journal + Segments), partition: u32) -> (Claim, u64) {
    let (claim, state) = protocol::claim(store, partition, empty_state).await.unwrap();
    (claim, state.resume_offset(Lane::Bulk))
}

/// A commit after which the bulk lane resumes at `offset`.
fn commit(claim: Claim, sequence: u64, offset: u64) -> Commit {
    let change = Change::Skipped { lane: Lane::Bulk, from: 0, to: offset };
    let entry = seal(postcard::to_extend(&change, vec![FORMAT_VERSION]).unwrap()).into();
    Commit {
        failures: Vec::new(),
        claim,
        sequence,
        segments: Vec::new(),
        entry,
        released: Vec::new(),
        floor: None,
        flush: None,
    }
}

async fn write(store: &(impl Journal + Segments), commit: Commit) -> bool {
    let commits = [commit];
    let held = protocol::commit(store, &commits).await.unwrap()[0];
    if held {
        protocol::clean_up(store, &commits).await.unwrap();
    }
    held
}

async fn the_first_genesis_stands_and_is_upgraded(store: &impl Kv) {
    assert_eq!(Genesis::load(store).await.unwrap(), None);
    let first = Genesis::new("first", vec![PerLane([1, 2, 3])]);
    assert_eq!(first.establish(store).await.unwrap(), first);
    assert_eq!(Genesis::new("second", Vec::new()).establish(store).await.unwrap(), first);

    let old = serde_json::json!(Genesis { version: 1, ..first.clone() }).to_string();
    store.put(Table::Genesis, &[(String::new(), old.into())]).await.unwrap();
    assert_eq!(Genesis::load(store).await.unwrap().unwrap().version, 1);
    assert_eq!(Genesis::new("third", Vec::new()).establish(store).await.unwrap(), first);
    assert_eq!(Genesis::load(store).await.unwrap(), Some(first));
}

async fn a_new_owner_recovers_everything_and_fences_the_old(store: &(impl Journal + Segments)) {
    let (old, _) = claim(store, 0).await;
    let (neighbour, _) = claim(store, 1).await;
    for sequence in 1..=300 {
        assert!(write(store, commit(old, sequence, sequence)).await);
    }
    let (new, offset) = claim(store, 0).await;
    assert_eq!((new.sequence, offset), (301, 300));

    let wave = [commit(old, 301, 999), commit(neighbour, 1, 7)];
    assert_eq!(protocol::commit(store, &wave).await.unwrap(), [false, true]);
    assert_eq!((claim(store, 0).await.1, claim(store, 1).await.1), (300, 7));
}

async fn a_write_of_unknown_outcome_can_be_repeated(store: &(impl Journal + Segments)) {
    let (owner, _) = claim(store, 2).await;
    assert!(write(store, commit(owner, 1, 5)).await);
    assert!(write(store, commit(owner, 1, 5)).await);
}

async fn compaction_keeps_the_claims_that_fence(store: &(impl Journal + Segments)) {
    let (zombie, _) = claim(store, 3).await;
    let (owner, _) = claim(store, 3).await;
    for sequence in 2..10 {
        let floor = (sequence == 9).then_some(8);
        assert!(write(store, Commit { floor, ..commit(owner, sequence, sequence) }).await);
    }
    store.raise_floor(3, 4).await.unwrap();
    let left = store.entries(3, 0, 100).await.unwrap();
    assert!(left.iter().map(|entry| entry.sequence).eq([0, 1, 8, 9]));
    assert!(!write(store, commit(zombie, 1, 999)).await);
    assert_eq!(claim(store, 3).await.1, 9);
}

async fn a_stalled_claimer_does_not_settle_in_a_hole(store: &(impl Journal + Segments)) {
    let (owner, _) = claim(store, 4).await;
    let overtaken = Overtaken { store, owner, has_stalled: Cell::new(false) };
    let (claim, state) = protocol::claim(&overtaken, 4, empty_state).await.unwrap();
    assert_eq!((claim.sequence, state.resume_offset(Lane::Bulk)), (6, 5));
}

async fn damage_is_reported_and_never_skipped(store: &(impl Journal + Segments)) {
    let (owner, _) = claim(store, 5).await;
    assert!(write(store, commit(owner, 2, 1)).await);
    let error = protocol::claim(store, 5, empty_state).await.err().unwrap();
    assert!(error.to_string().contains("partition 5: its journal has a gap"), "{error}");

    let newer = Bytes::from_static(&[FORMAT_VERSION + 1]);
    assert!(write(store, Commit { entry: newer, ..commit(owner, 1, 1) }).await);
    let error = protocol::claim(store, 5, empty_state).await.err().unwrap();
    assert!(error.to_string().contains("entry 1: it has format version 5"), "{error}");
}

async fn segments_are_freed_when_released_or_orphaned(store: &(impl Journal + Segments)) {
    let (owner, _) = claim(store, 6).await;
    let [released, orphan] = [0, 1].map(|number| SegmentId { claim: owner.sequence, number });
    let stored_messages = Bytes::from_static(b"messages");
    let segments = vec![(released, stored_messages.clone()), (orphan, stored_messages.clone())];
    assert!(write(store, Commit { segments, ..commit(owner, 1, 1) }).await);
    store
        .insert_segments(&[
            (6, orphan, stored_messages.clone()),
            (7, orphan, stored_messages.clone()),
        ])
        .await
        .unwrap();
    assert_eq!(store.segment(6, released).await.unwrap(), Some(stored_messages));

    assert!(write(store, Commit { released: vec![released], ..commit(owner, 2, 2) }).await);
    assert_eq!(store.segment_ids(6).await.unwrap(), [orphan]);
    claim(store, 6).await;
    assert_eq!(store.segment_ids(6).await.unwrap(), []);
    assert_eq!(store.segment_ids(7).await.unwrap(), [orphan]);
}

async fn blocks_come_newest_first_and_go_by_age(store: &impl TraceStore) {
    let block = |(partition, bucket, sequence)| trace::Block {
        partition,
        bucket,
        sequence,
        flushed_ms: sequence as i64 * 10,
        bytes: Bytes::from_static(b"events"),
    };
    let keys =
        (0..700).map(|sequence| (1, 255, sequence)).chain([(1, 254, 5), (2, 0, 6), (2, 0, 900)]);
    let blocks: Vec<_> = keys.map(block).collect();
    store.insert_blocks(&blocks).await.unwrap();
    store.insert_blocks(&blocks[..2]).await.unwrap();
    assert_eq!(store.blocks((1, 255, 9), 2).await.unwrap(), [(1, 255, 8), (1, 255, 7)].map(block));

    store.delete_blocks(6990).await.unwrap();
    for (partition, bucket, left) in [(1, 254, None), (1, 255, Some(699)), (2, 0, Some(900))] {
        let left = Vec::from_iter(left.map(|sequence| block((partition, bucket, sequence))));
        assert_eq!(store.blocks((partition, bucket, u64::MAX), 9).await.unwrap(), left);
    }
}

async fn each_generation_of_counts_is_added_once(store: &impl TraceStore) {
    let counts = |count, first_ms| Counts { stages: [count; 10], first_ms };
    for (generation, count, first_ms) in
        [(1, 1, 50), (1, 1, 50), (3, 10, 40), (2, 100, 0), (3, 10, 40)]
    {
        let counts = counts(count, first_ms);
        let additions =
            ["a", "b"].map(|key| trace::Addition { key: key.into(), generation, counts });
        store.add_counts(&additions).await.unwrap();
    }
    assert_eq!(store.counts("a".."b", 9).await.unwrap(), [("a".into(), counts(11, 40))]);
}

async fn directives_get_one_order_whoever_writes_them(store: &(impl Journal + Segments)) {
    let pause = |tenant: &str| Directive::Limit {
        tenant: tenant.into(),
        is_paused: Some(true),
        rate: None,
    };
    assert!(control_log::append(store, 0, &pause("first")).await.unwrap());
    assert!(!control_log::append(store, 0, &pause("late")).await.unwrap());
    assert!(control_log::append(store, 1, &pause("second")).await.unwrap());
    assert_eq!(control_log::read(store, 0).await.unwrap(), [pause("first"), pause("second")]);
}

async fn a_row_is_replaced_only_by_a_newer_one(store: &impl Kv) {
    let row = |key: &[u8], version, text: &'static str| Row {
        key: key.into(),
        version,
        bytes: text.into(),
    };
    store.put_rows(&[row(b"a", 0, "first"), row(b"a\0", 5, "first")]).await.unwrap();
    store.put_rows(&[row(b"a", 0, "same"), row(b"a\0", 7, "newer")]).await.unwrap();
    store.put_rows(&[row(b"a\0", 6, "late")]).await.unwrap();
    let rows = store.rows(&[b"a\0".into(), b"b".into(), b"a".into()]).await.unwrap();
    assert_eq!(rows, [Some("newer".into()), None, Some("first".into())]);
}

fn record(key: &str, text: &'static str) -> (String, Bytes) {
    (key.into(), text.into())
}

async fn records_are_read_by_range_in_the_order_of_their_keys(store: &impl Kv) {
    let records = ["b0", "a", "~", "b", "B", "c"].map(|key| record(key, "text"));
    store.insert(Table::Failures, &records).await.unwrap();
    let keys = async |table, range, limit| {
        let records = store.scan(table, range, limit).await.unwrap();
        Vec::from_iter(records.into_iter().map(|(key, _)| key)).join(" ")
    };
    assert_eq!(keys(Table::Failures, "".."~", 9).await, "B a b b0 c");
    assert_eq!(keys(Table::Failures, "a".."~", 2).await, "a b");
    assert_eq!(keys(Table::Failures, "b".."b0", 9).await, "b");
    assert_eq!(keys(Table::Failures, "b".."b", 9).await, "");
    assert_eq!(keys(Table::Tokens, "".."~", 9).await, "");

    store.delete(Table::Failures, &["b".into(), "absent".into()]).await.unwrap();
    store.delete(Table::Failures, &[]).await.unwrap();
    store.delete(Table::Tokens, &["a".into()]).await.unwrap();
    assert_eq!(keys(Table::Failures, "".."~", 9).await, "B a b0 c");
}

async fn a_record_is_replaced_only_by_one_who_has_read_it(store: &impl Kv) {
    let (table, first) = (Table::Tokens, [record("a", "first")]);
    assert!(!store.swap(table, "a", b"first", b"too soon").await.unwrap());
    assert_eq!(store.insert(table, &first).await.unwrap(), [true]);
    let more = [record("a", "other"), record("b", "new")];
    assert_eq!(store.insert(table, &more).await.unwrap(), [false, true]);
    assert!(store.swap(table, "a", b"first", b"second").await.unwrap());
    assert!(!store.swap(table, "a", b"first", b"stale").await.unwrap());
    let records = store.scan(table, "".."~", 9).await.unwrap();
    assert_eq!(records, [record("a", "second"), record("b", "new")]);
}

async fn notes_are_read_by_name_and_replaced(store: &impl Kv) {
    let (table, names) = (Table::Notes, ["b", "absent", "a"].map(String::from));
    assert_eq!(store.get(table, &names).await.unwrap(), [None, None, None]);
    assert_eq!(store.insert(table, &[record("a", "1")]).await.unwrap(), [true]);
    store.put(table, &[record("a", "2"), record("b", "3")]).await.unwrap();
    assert_eq!(store.insert(table, &[record("b", "4")]).await.unwrap(), [false]);
    assert_eq!(store.get(table, &names).await.unwrap(), [Some("3".into()), None, Some("2".into())]);
}

async fn an_entry_may_be_of_any_size(store: &(impl Journal + Segments)) {
    let entry = |author, byte: u8| {
        let bytes = [vec![byte; 9 << 20], vec![!byte; 8 << 20]].concat().into();
        Entry { partition: 90, sequence: 0, author: Author::Owner(author), bytes }
    };
    let (first, rival) = ([entry(1, 1)], [entry(2, 2)]);
    assert_eq!(store.insert_entries(&first).await.unwrap(), [true]);
    assert_eq!(store.insert_entries(&rival).await.unwrap(), [false]);
    assert!(store.entries(90, 0, 10).await.unwrap() == first);
    store.delete_entries(90, 1).await.unwrap();
    assert!(store.entries(90, 0, 10).await.unwrap().is_empty());
}

async fn a_failure_stays_listed_only_if_its_entry_landed(store: &(impl Journal + Segments + Kv)) {
    let (owner, _) = claim(store, 9).await;
    let [landed, lost] = [(1, "landed"), (2, "lost")].map(|(sequence, text)| {
        let (tenant, bytes) = ("shop".into(), text.into());
        let record =
            FailureRecord { tenant, failed_ms: 5, lane: Lane::Bulk, offset: sequence, bytes };
        Commit { failures: vec![record], ..commit(owner, sequence, 1) }
    });
    failures::keep(store, &[landed.clone(), lost]).await.unwrap();
    assert!(write(store, landed).await);
    let (next, _) = claim(store, 9).await;
    failures::settle(store, next.partition, next.sequence).await.unwrap();

    let first = failures::tenant_prefix("shop");
    let listed = store.scan(Table::Failures, &first..&format!("{first}~"), 9).await.unwrap();
    assert_eq!(Vec::from_iter(listed.into_iter().map(|record| record.1)), ["landed"]);
    assert_eq!(store.scan(Table::UnconfirmedFailures, "".."~", 9).await.unwrap(), []);
}

async fn a_block_may_be_of_any_size(store: &impl TraceStore) {
    let bytes = [vec![1; 9 << 20], vec![2; 8 << 20]].concat().into();
    let blocks = [trace::Block { partition: 90, bucket: 0, sequence: 1, flushed_ms: 1, bytes }];
    store.insert_blocks(&blocks).await.unwrap();
    assert!(store.blocks((90, 0, u64::MAX), 10).await.unwrap() == blocks);
    store.delete_blocks(2).await.unwrap();
    assert!(store.blocks((90, 0, u64::MAX), 10).await.unwrap().is_empty());
}

/// The replies to one batch, each with its shard.
async fn replies<R>(
    run: impl AsyncFnOnce(&dyn Fn(usize, R)) -> StoreResult<()>,
) -> Vec<(usize, R)> {
    let replies = RefCell::new(Vec::new());
    run(&|shard, reply| replies.borrow_mut().push((shard, reply))).await.unwrap();
    replies.into_inner()
}

async fn the_commit_worker_answers_each_shard_and_flushes_only_what_held(
    store: &(impl Journal + Segments + Kv + TraceStore + Clone),
) {
    let worker = CommitWorker::new(store.clone(), policy().into(), vec![PerLane([0, 0, 7]); 16]);
    let (_interest, pending) = PendingClaim::new(10, RecoveryId(3));
    let claimed =
        replies(async |to| worker.run(vec![(0, Request::Claim(pending))], to).await).await;
    let [(0, Reply::Claimed(RecoveryId(3), owner, state))] = &claimed[..] else {
        panic!("no claim")
    };
    assert_eq!(state.resume_offset(Lane::Bulk), 7);

    let (deposed, _) = claim(store, 11).await;
    claim(store, 11).await;
    let flush = Some(Flush { at_ms: 1, blocks: vec![(0, "events".into())], counts: None });
    let request = |claim| Request::Commit(Commit { flush: flush.clone(), ..commit(claim, 1, 9) });
    let batch = vec![(1, request(deposed)), (0, request(*owner))];
    assert!(matches!(
        replies(async |to| worker.run(batch, to).await).await[..],
        [(1, Reply::Fenced(_)), (0, Reply::Committed(_)), (0, Reply::Flushed(_))]
    ));
    for (partition, blocks) in [(10, 1), (11, 0)] {
        assert_eq!(store.blocks((partition, 0, u64::MAX), 9).await.unwrap().len(), blocks);
    }
}

async fn the_ledger_writer_tells_each_shard_of_its_own_commits(
    store: &(impl Journal + Kv + Clone),
) {
    let writer = LedgerWriter::new(store.clone(), 16, "here".into());
    let claim = async |partition| books::claim(store, partition, 16).await.unwrap().0;
    let (deposed, _heir, owner) = (claim(12).await, claim(12).await, claim(13).await);
    let job = |claim| Job::Commit(vec![ledger::Commit { claim, sequence: 1, entry: "x".into() }]);
    let batch = vec![(0, job(deposed)), (1, job(owner))];
    let done = replies(async |to| writer.run(batch, to).await).await;
    let [(0, Done::Committed(first)), (1, Done::Committed(second))] = &done[..] else {
        panic!("other replies");
    };
    assert_eq!((&first[..], &second[..]), (&[(deposed, false)][..], &[(owner, true)][..]));
}

async fn suite(store: &(impl Journal + Segments + Kv + TraceStore + Clone)) {
    the_first_genesis_stands_and_is_upgraded(store).await;
    notes_are_read_by_name_and_replaced(store).await;
    an_entry_may_be_of_any_size(store).await;
    a_block_may_be_of_any_size(store).await;
    records_are_read_by_range_in_the_order_of_their_keys(store).await;
    a_record_is_replaced_only_by_one_who_has_read_it(store).await;
    a_row_is_replaced_only_by_a_newer_one(store).await;
    blocks_come_newest_first_and_go_by_age(store).await;
    each_generation_of_counts_is_added_once(store).await;
    directives_get_one_order_whoever_writes_them(store).await;
    a_new_owner_recovers_everything_and_fences_the_old(store).await;
    a_write_of_unknown_outcome_can_be_repeated(store).await;
    compaction_keeps_the_claims_that_fence(store).await;
    a_stalled_claimer_does_not_settle_in_a_hole(store).await;
    damage_is_reported_and_never_skipped(store).await;
    segments_are_freed_when_released_or_orphaned(store).await;
    a_failure_stays_listed_only_if_its_entry_landed(store).await;
    the_commit_worker_answers_each_shard_and_flushes_only_what_held(store).await;
    the_ledger_writer_tells_each_shard_of_its_own_commits(store).await;
}

#[tokio::test]
async fn the_embedded_store_conforms() {
    let folder = tempfile::tempdir().unwrap();
    suite(&EmbeddedStore::open(&folder.path().join("state.redb")).unwrap()).await;
}

#[tokio::test]
#[ignore = "needs the local stack: use tests/run"]
async fn mongodb_conforms() {
    let path = std::env::var("CORELANE_TEST_STACK").expect("tests/run sets CORELANE_TEST_STACK");
    let stack: toml::Table = std::fs::read_to_string(path).unwrap().parse().unwrap();
    let uri = stack["mongodb"]["uri"].as_str().unwrap().to_owned();
    let database = format!("test-{:016x}", rand::random::<u64>());
    let config = MongoConfig { uri, database };
    suite(&MongoStore::connect(&config).await.unwrap()).await;
    let database =
        mongodb::Client::with_uri_str(&config.uri).await.unwrap().database(&config.database);
    for name in ["journal_parts", "trace_parts"] {
        let parts = database.collection::<mongodb::bson::Document>(name);
        assert_eq!(parts.count_documents(Default::default()).await.unwrap(), 0, "{name}");
    }
    database.drop().await.unwrap();
}

/// A store in which, just before the first insert, the owner commits and compacts past that place.
struct Overtaken<'a, S> {
    store: &'a S,
    owner: Claim,
    has_stalled: Cell<bool>,
}

impl<S> Host for Overtaken<'_, S> {}

impl<S: Journal + Segments> Journal for Overtaken<'_, S> {
    async fn insert_entries(&self, entries: &[Entry]) -> StoreResult<Vec<bool>> {
        if !self.has_stalled.replace(true) {
            for sequence in 1..=5 {
                let commit =
                    Commit { floor: Some(sequence), ..commit(self.owner, sequence, sequence) };
                assert!(write(self.store, commit).await);
            }
        }
        self.store.insert_entries(entries).await
    }

    async fn entries(&self, partition: u32, from: u64, limit: usize) -> StoreResult<Vec<Entry>> {
        self.store.entries(partition, from, limit).await
    }

    async fn delete_entries(&self, partition: u32, below: u64) -> StoreResult<()> {
        self.store.delete_entries(partition, below).await
    }

    async fn floor(&self, partition: u32) -> StoreResult<u64> {
        self.store.floor(partition).await
    }

    async fn raise_floor(&self, partition: u32, floor: u64) -> StoreResult<()> {
        self.store.raise_floor(partition, floor).await
    }
}

impl<S: Segments> Segments for Overtaken<'_, S> {
    async fn insert_segments(&self, segments: &[(u32, SegmentId, Bytes)]) -> StoreResult<()> {
        self.store.insert_segments(segments).await
    }

    async fn segment(&self, partition: u32, id: SegmentId) -> StoreResult<Option<Bytes>> {
        self.store.segment(partition, id).await
    }

    async fn segment_ids(&self, partition: u32) -> StoreResult<Vec<SegmentId>> {
        self.store.segment_ids(partition).await
    }

    async fn delete_segments(&self, segments: &[(u32, SegmentId)]) -> StoreResult<()> {
        self.store.delete_segments(segments).await
    }
}
