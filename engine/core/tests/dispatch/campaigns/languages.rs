//! Each user's language, in campaigns and in messages that come one by one.

use corelane_content::{Filter, Source, Templates, Wording};
use corelane_core::identity::partition_of;
use corelane_core::policy::Policy;
use corelane_core::trace::{Cause, Step};
use corelane_core::{Lane, Outcome};

use super::operator::with;
use super::*;
use crate::world::*;

const USERS: [(&str, &str); 5] =
    [("ann", "de-AT"), ("bob", "de-CH"), ("cy", "fr"), ("di", "pt"), ("ed", "")];

pub fn with_template() -> Policy {
    let source = Source {
        title: Some("Hello {{ name }}"),
        body: Some("Sale"),
        options: Some(json!({"image": "https://shop.example/{{ name }}.png"})),
        locales: vec![("de".into(), Wording { title: Some("Hallo {{ name }}"), body: None })],
        ..Source::default()
    };
    let mut templates = Templates::default();
    templates.add("hello", source).unwrap();
    Policy { templates: templates.into(), ..policy(&["hook"], 4, 1) }
}

/// Sends it by tags, by a list, as a record for each user, and as one that has to be forwarded.
fn send_each_way(policy: Policy, message: Value) -> World {
    let mut world = World::new(policy, Bounds::default(), 0);
    USERS.iter().for_each(|(user, locale)| world.import(&[user], with(locale, "")));
    world.order("tags", to_all(message.clone()));
    world.order("list", to_list(message.clone()));
    world.add_users("list", &USERS.map(|(user, _)| user)).unwrap();
    for (user, _) in USERS {
        for (id, partitions_away) in [("record", 0), ("forwarded", 1)] {
            let mut record = message.clone();
            (record["user"], record["id"]) = (user.into(), id.into());
            let partition = (partition_of(user, PARTITIONS) + partitions_away) % PARTITIONS;
            world.produce(Lane::Bulk, partition, &record.to_string());
        }
    }
    world.run_for(1000);
    world
}

const WAYS: [&str; 4] = ["tags", "list", "record", "forwarded"];

fn got(world: &World, id: &str, user: &str) -> Value {
    serde_json::from_slice(&world.delivery(id, user).json).unwrap()
}

fn in_languages() -> Value {
    let locales = json!({
        "de": {"title": "Angebot", "body": "Nur heute"},
        "de_ch": {"title": "Aktion"},
        "fr": {"body": "Soldes"},
        "pt-BR": {"title": "Oferta"},
    });
    json!({"title": "Sale", "body": "Today", "locales": locales})
}

#[test]
fn a_user_gets_the_closest_language_and_the_plain_text_where_that_has_none() {
    let world = send_each_way(policy(&["hook"], 4, 1), in_languages());
    let expected = [
        ["Angebot", "Nur heute"],
        ["Aktion", "Today"],
        ["Sale", "Soldes"],
        ["Sale", "Today"],
        ["Sale", "Today"],
    ];
    for id in WAYS {
        for ((user, _), [title, body]) in USERS.into_iter().zip(expected) {
            let got = got(&world, id, user);
            assert_eq!([&got["title"], &got["body"]], [title, body], "{id} to {user}");
            assert_eq!(got.get("locales"), None);
        }
    }
}

#[test]
fn a_template_has_languages_and_options() {
    let world =
        send_each_way(with_template(), json!({"template": "hello", "params": {"name": "X"}}));
    for id in WAYS {
        for (user, title) in [("ann", "Hallo X"), ("cy", "Hello X")] {
            let got = got(&world, id, user);
            let texts = [&got["title"], &got["body"], &got["options"]["image"]];
            assert_eq!(texts, [title, "Sale", "https://shop.example/X.png"], "{id} to {user}");
            assert_eq!(["locales", "template", "params"].map(|key| got.get(key)), [None; 3]);
        }
    }
}

#[test]
fn the_content_rules_judge_the_text_that_the_user_would_get() {
    let filter = Filter::new(&["today".into()], None).unwrap().into();
    let mut world = send_each_way(Policy { filter, ..policy(&["hook"], 4, 1) }, in_languages());
    for id in WAYS {
        assert_eq!(world.reached(id), ["ann", "cy"], "{id}");
        let trace = world.trace("bob", id).1;
        let Some(Step::Ended { outcome, cause, .. }) = trace.deciding_step() else { panic!() };
        assert_eq!((*outcome, cause), (Outcome::Blocked, &Cause::BlockedWord("today".into())));
    }
}

#[test]
fn a_receiver_gets_the_same_bytes_as_from_a_record() {
    let user = "ann \"é\"";
    let message = json!({"title": "Sale", "scene": "news", "data": {"a": [1]}, "ttl": "1h"});
    let [mut by_campaign, mut by_record] = [(); 2].map(|()| hook_world(Bounds::default()));
    by_campaign.import(&[user], with("", ""));
    by_campaign.order("sale", to_all(message.clone()));
    let mut record = message;
    (record["user"], record["id"], record["campaign"]) =
        (user.into(), "sale".into(), "sale".into());
    by_record.send(Lane::Bulk, record);
    [&mut by_campaign, &mut by_record].into_iter().for_each(|world| world.run_for(1000));
    assert_eq!(by_campaign.delivery("sale", user).json, by_record.delivery("sale", user).json);
}
