//! What the core reads from the store, in every version.

use corelane_core::control::{Controls, Directive};
use corelane_core::dispatch::{
    Answer, CampaignRequest, Claim, Dispatcher, Provenance, Record, Reply, Request, ShardId,
};
use corelane_core::failed::FailedMessage;
use corelane_core::fatigue::SettingsPatch;
use corelane_core::identity::UserKey;
use corelane_core::journal::{
    self, Change, FORMAT_VERSION, SegmentId, SegmentInfo, StoredMessage, Wait, decode_segment,
};
use corelane_core::limits::Bounds;
use corelane_core::push::Content;
use corelane_core::state::{Pending, State};
use corelane_core::trace::{CampaignQuery, CampaignReader, Query, Reader};
use corelane_core::user::Registration;
use corelane_core::{Lane, Now, PerLane};

use crate::frames::{seal, split};
use crate::requests::payloads;
use crate::setting::{NOW, POLICY, campaigns};

const CLAIM: Claim = Claim { partition: 0, sequence: 1000 };
const TURNS: u64 = 5;
const TURN_MS: u64 = 300;

/// Replays entries, and serves the partition.
pub fn journal(input: &[u8]) -> bool {
    let mut state = State::new(&POLICY);
    let is_taken = split(input).into_iter().all(|entry| state.replay(&seal(entry)).is_ok());
    if is_taken {
        serve(campaigns(), state, &[]);
    }
    is_taken
}

/// Reads a segment, or the record of a failed message, and sends its stored messages.
pub fn segment(input: &[u8]) -> bool {
    let record = seal(input);
    let failed = FailedMessage::decode(&record).map(|(_, stored)| vec![stored]);
    let Ok(messages) = decode_segment(&record).or(failed) else { return false };
    for stored in &messages {
        _ = stored.as_message();
        Content::of_delivery(&stored.body()).iter().flat_map(payloads).for_each(drop);
    }
    let mut state = State::new(&POLICY);
    state.replay(&entry_with_segment()).expect("it is a sample");
    serve(campaigns(), state, &messages);
    true
}

/// It names a segment that is due.
fn entry_with_segment() -> Vec<u8> {
    let segment = SegmentInfo {
        lane: Lane::Bulk,
        channel: "hook".into(),
        tenant: None,
        wait: Wait::Due { first_ms: 0, last_ms: 0 },
        offsets: 0..=9,
        pending: Pending::below(9),
        fill: u8::MAX,
        campaigns: 0,
        written_ms: NOW.wall_ms,
    };
    let change = Change::Stored { id: SegmentId { claim: 0, number: 0 }, segment };
    journal::seal(postcard::to_extend(&change, vec![FORMAT_VERSION]).expect("it has a length"))
}

pub fn trace(input: &[u8]) -> bool {
    let query = Query { user: "ann".into(), limit: 3, ..Query::default() };
    let newest = Default::default();
    let mut reader = Reader::new(query, &newest).expect("an empty block is whole");
    let (tenant, campaign) = ("default".into(), "sale".into());
    let query = CampaignQuery { tenant, campaign, id: None, since_ms: 0 };
    let mut of_campaign = CampaignReader::new(&query);
    let mut blocks = split(input).into_iter().map(seal);
    let is_taken = blocks.all(|it| reader.add_block(&it).and(of_campaign.add_block(&it)).is_ok());
    for trace in reader.finish().0.into_iter().chain(of_campaign.finish()) {
        _ = (trace.status(false, NOW.wall_ms), trace.may_have_arrived(), trace.label());
    }
    is_taken
}

pub fn directive(input: &[u8]) -> bool {
    let mut controls = Controls::default();
    for record in split(input) {
        let Ok(directive) = Directive::decode(&seal(record)) else { return false };
        assert_eq!(Directive::decode(&directive.encode()).as_ref(), Ok(&directive));
        controls.apply(directive);
    }
    serve(controls, State::new(&POLICY), &[]);
    true
}

/// They give campaigns somebody to reach, and read what is stored of users and walks.
fn requests() -> [Request; 6] {
    let (name, locale, tags) = ("ann".into(), Some("de".into()), Some(vec!["vip".into()]));
    let registration = Some(Registration { name, locale, tags });
    let recipients = vec![("ann".into(), None)];
    [
        Request::ChangeSettings(SettingsPatch { registration, ..SettingsPatch::default() }),
        Request::ListUsers { from: 0, most: 10 },
        Request::Campaign(CampaignRequest::Add { campaign: 1, recipients }),
        Request::Campaign(CampaignRequest::Count { filter: Default::default(), from: 0 }),
        Request::Campaign(CampaignRequest::Progress { campaign: 0 }),
        Request::Campaign(CampaignRequest::Remaining { campaign: 0, from: 0 }),
    ]
}

/// Runs a few turns, with `messages` in the first segment that is fetched. Returns ann's trace.
pub fn serve(controls: Controls, state: State, messages: &[StoredMessage]) -> Vec<u8> {
    let (shard_id, ann) = (ShardId { shard: 0, shards: 1 }, UserKey::new("ann", 1));
    let mut dispatcher =
        Dispatcher::new(POLICY.clone(), controls, Bounds::default(), shard_id, 0, NOW);
    let progress = dispatcher.adopt(CLAIM, state, NOW);
    for lane in Lane::ALL {
        let (offset, payload) = (progress[lane].resume_offset, br#"{"user":"ann","id":"1"}"#);
        let provenance = Provenance::Producer;
        let record = Record { lane, partition: 0, offset, time_ms: 0, provenance, payload };
        dispatcher.handle_records(NOW, |batch| batch.push(record));
    }
    for request in requests() {
        dispatcher.handle_request(1, ann, request, NOW);
    }
    let (mut messages, mut now) = (Some(messages), NOW);
    for turn in 0..TURNS {
        let passed_ms = turn * TURN_MS;
        now = Now { wall_ms: NOW.wall_ms + passed_ms as i64, steady_us: passed_ms * 1000 };
        dispatcher.handle_timeout(now);
        dispatcher.walk_campaigns(64, now);
        if let (Some(fetch), Some(messages)) = (dispatcher.poll_fetch(now), messages.take()) {
            dispatcher.handle_fetched(fetch, messages.to_vec(), now);
        }
        while let Some(attempt) = dispatcher.poll_attempt(now) {
            attempt.deliveries.iter().for_each(|delivery| _ = delivery.json());
            let answer = if turn == 0 { Answer::UNANSWERED } else { Answer::Delivered };
            dispatcher.handle_answer(attempt.id, answer, now);
        }
        _ = (dispatcher.poll_lease(), dispatcher.next_deadline_us());
        if let Some(scan) = dispatcher.poll_scan(now) {
            _ = dispatcher.handle_scanned(scan, &[], now);
        }
        if let Some(commit) = dispatcher.poll_commit(now) {
            dispatcher.handle_committed(CLAIM, now);
            commit.flush.inspect(|_| dispatcher.handle_flushed(CLAIM, now));
        }
    }
    dispatcher.handle_log_ends(0, PerLane([1; 3]), now);
    while dispatcher.poll_reply().is_some() {}
    dispatcher.handle_request(0, ann, Request::Look, now);
    dispatcher.release(0, now);
    match dispatcher.poll_reply() {
        Some((_, Reply::Looked(_, newest))) => newest.block,
        // A partition that has searched for a recall which this shard lacks answers after a commit.
        None => Vec::new(),
        other => panic!("a look got {other:?}"),
    }
}
