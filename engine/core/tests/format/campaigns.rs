//! What version 4 stores of users and campaigns.

use std::sync::Arc;

use corelane_core::campaign::{Audience, Order, Start, TagFilter};
use corelane_core::control::{CampaignRecall, Controls, Directive};
use corelane_core::dispatch::{Answer, CampaignRequest, Claim, Dispatcher, Provenance, Record};
use corelane_core::dispatch::{Request, ShardId};
use corelane_core::fatigue::SettingsPatch;
use corelane_core::identity::{Digest, UserKey};
use corelane_core::journal::{Wait, decode_segment};
use corelane_core::limits::Bounds;
use corelane_core::state::State;
use corelane_core::user::Registration;
use corelane_core::{Lane, Now};

use crate::{NOW, VERSION_4, policy, released, replay};

struct History {
    dispatcher: Dispatcher,
    now: Now,
    stored: Vec<(&'static str, Vec<u8>)>,
}

impl History {
    fn ask(&mut self, user: &str, request: Request) {
        self.dispatcher.handle_request(0, UserKey::new(user, 1), request, self.now);
    }

    fn direct(&mut self, directive: Directive) {
        self.stored.push(("order", directive.encode()));
        self.dispatcher.handle_directive(directive, self.now);
    }

    fn order(&mut self, name: &str, order: Order) {
        let (tenant, name, at_ms) = ("default".into(), name.into(), self.now.wall_ms);
        self.direct(Directive::Campaign(Order { tenant, name, at_ms, ..order }.into()));
    }

    /// The channel answers so many attempts, and the commit follows a second later.
    fn commit(&mut self, answers: usize) {
        for _ in 0..answers {
            let Some(attempt) = self.dispatcher.poll_attempt(self.now) else { continue };
            self.dispatcher.handle_answer(attempt.id, Answer::Delivered, self.now);
        }
        (0..3).for_each(|_| _ = self.dispatcher.walk_campaigns(8, self.now));
        let now =
            Now { wall_ms: self.now.wall_ms + 1000, steady_us: self.now.steady_us + 1_000_000 };
        self.now = now;
        let commit = self.dispatcher.poll_commit(now).unwrap();
        self.stored.push(("walk", commit.entry.to_vec()));
        self.stored.extend(commit.segments.iter().map(|(_, it)| ("paused", it.to_vec())));
        self.dispatcher.handle_committed(commit.claim, now);
        self.dispatcher.handle_flushed(commit.claim, now);
    }
}

/// Each kind of order and each step of a walk, with a snapshot as the last entry.
pub fn history() -> Vec<(&'static str, Vec<u8>)> {
    let bounds = Bounds { segment_messages: 1, journal_bytes: 1500, ..Bounds::default() };
    let shard_id = ShardId { shard: 0, shards: 1 };
    let mut dispatcher =
        Dispatcher::new(Arc::new(policy()), Controls::default(), bounds, shard_id, 0, NOW);
    dispatcher.adopt(Claim { partition: 0, sequence: 7 }, State::new(&policy()), NOW);
    let mut history = History { dispatcher, now: NOW, stored: Vec::new() };
    let tags = |words: &[&str]| Vec::from_iter(words.iter().map(|&it| it.to_owned()));
    for name in ["ann", "bob", "cy", "di"] {
        let (locale, tags) = (Some("de-AT".into()), Some(tags(&["vip", name])));
        let registration = Some(Registration { name: name.into(), locale, tags });
        let patch = SettingsPatch { registration, ..SettingsPatch::default() };
        history.ask(name, Request::ChangeSettings(patch));
    }
    let vips_but = |name| {
        let filter =
            TagFilter { all: tags(&["vip"]), any: tags(&["vip", "new"]), none: tags(name) };
        Some(Audience::Registered(filter))
    };
    let message = Some(Arc::from(r#"{"title":"Sale"}"#));
    let (start, rate) = (Some(Start::Local(5)), Some(Some(1_000_000)));
    let whole = Order { audience: vips_but(&[]), message, start, rate, ..Order::default() };
    history.order("sale", Order { rate: None, ..whole.clone() });
    let start = Some(Start::At(2 * NOW.wall_ms));
    history.order("list", Order { audience: Some(Audience::List), start, ..whole.clone() });
    let recipients = vec![("ed".into(), Some(r#"{"code":7}"#.into()))];
    history.ask("ed", Request::Campaign(CampaignRequest::Add { campaign: 1, recipients }));
    history.order("gone", Order { start: Some(Start::Now), is_paused: Some(true), ..whole });
    let (campaign, at_ms) = ("gone".into(), NOW.wall_ms);
    history.direct(Directive::Recall(CampaignRecall {
        tenant: None,
        campaign,
        retracts: false,
        at_ms,
    }));
    history.order("spring", Order { is_paused: Some(true), ..Order::default() });
    let payload = br#"{"user":"flo","id":1,"campaign":"spring"}"#;
    let (lane, provenance) = (Lane::Critical, Provenance::Producer);
    let record = Record { lane, partition: 0, offset: 0, time_ms: at_ms, provenance, payload };
    history.dispatcher.handle_records(NOW, |batch| batch.push(record));
    history.commit(1);
    history.commit(1);
    // The three that have not left are given back. One is dropped, and two are taken anew.
    history.order("sale", Order { audience: vips_but(&["di"]), ..Order::default() });
    history.commit(9);
    history.commit(0);
    history.stored
}

#[test]
fn version_4_keeps_users_and_how_far_each_campaign_is() {
    let entries = released(VERSION_4, "walk");
    for state in [&entries[..], &entries[entries.len() - 1..]].map(replay) {
        let bob = state.roster.of(Digest::of_user("bob")).unwrap().attributes();
        assert_eq!((&*bob.locale, bob.tags), ("de-AT", vec!["vip".into(), "bob".into()]));
        let sale = state.walks.get(0).unwrap();
        assert_eq!([0, 1, 2, 3].map(|row| sale.taken_version(row)), [None, Some(1), Some(1), None]);
        assert_eq!((sale.chosen().count(), sale.remaining()), (3, 2));
        let (_, listed) = state.walks.get(1).unwrap().listed(0).unwrap();
        assert_eq!((listed.name, listed.params), ("ed", Some(r#"{"code":7}"#)));
        assert_eq!(state.walks.final_size(2), Some(0));
        let waits = Vec::from_iter(state.base.segments.values().map(|segment| segment.wait));
        assert!(matches!(waits[..], [Wait::Paused { .. }]), "{waits:?}");
    }
    let stored = &decode_segment(&released(VERSION_4, "paused")[0]).unwrap()[0];
    assert_eq!((stored.label().campaign, stored.wake_ms), ("spring", stored.expires_ms));
}

#[test]
fn version_4_keeps_each_order() {
    let mut controls = Controls::default();
    for record in released(VERSION_4, "order") {
        controls.apply(Directive::decode(&record).unwrap());
    }
    let campaigns = controls.campaigns();
    let each = Vec::from_iter(campaigns.iter().map(|it| (&*it.name, it.version(), it.start)));
    let expected = [
        ("sale", 1, Start::Local(5)),
        ("list", 0, Start::At(2 * NOW.wall_ms)),
        ("gone", 0, Start::Now),
    ];
    assert_eq!(each, expected);
    assert!(campaigns.is_name_paused("default", "spring"));
}
