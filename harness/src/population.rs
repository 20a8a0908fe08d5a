//! The users that are imported, and what a campaign owes each. All of it follows from a user's number.

use std::io::{self, Write};

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use serde_json::{Map, Value, json};

use crate::message::{Composer, Delivery};
use crate::scenario::Scenario;

/// The most users that the engine takes in a request.
pub const IMPORT_BATCH: u32 = 10_000;

/// A user has one tag of each kind, such as `region-3`. With each kind is its number of tags.
const TAGS: [(&str, u32); 5] =
    [("plan", 2), ("region", 8), ("age", 8), ("likes", 50), ("joined", 120)];

const PLAIN: &str = "plain";
/// Each locale with the language that it must get. They are listed, so that the audit needs no rule
/// of fallback.
const LOCALES: [(&str, &str); 7] = [
    ("en-US", PLAIN),
    ("de", "de"),
    ("de-AT", "de"),
    ("fr-CA", "fr"),
    ("ja", "ja"),
    ("pt-BR", "pt-BR"),
    ("pt-PT", "pt"),
];

fn tags_of(user: u32) -> [u32; TAGS.len()] {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(user.into());
    TAGS.map(|(_, count)| random.random_range(0..count))
}

fn locale_of(user: u32) -> (&'static str, &'static str) {
    LOCALES[user as usize % LOCALES.len()]
}

/// The user's `locale` and `tags`, as members of a JSON object that each follow a comma.
pub fn append_profile(user: u32, out: &mut Vec<u8>) -> io::Result<()> {
    write!(out, r#","locale":"{}","tags":"#, locale_of(user).0)?;
    for (place, ((kind, _), tag)) in TAGS.iter().zip(tags_of(user)).enumerate() {
        write!(out, r#"{}"{kind}-{tag}""#, if place == 0 { '[' } else { ',' })?;
    }
    out.write_all(b"]")
}

/// The users whom a campaign's tags choose, ascending: about 22% of all. None if there is no import.
pub fn audience(scenario: &Scenario) -> Vec<u32> {
    let is_chosen = |&user: &u32| matches!(tags_of(user), [0, 0..4, 0..7, _, _]);
    let imported = if scenario.has_calls() { scenario.users } else { 0 };
    (1..=imported).filter(is_chosen).collect()
}

/// A campaign for the [`audience`]. In every language, its deliveries are as long as those of a
/// message of `bytes`. The title is the name of the language, and the body starts with that.
pub fn campaign(name: &str, bytes: u32, composer: &Composer) -> Value {
    let wording = |place: usize, language: &str| {
        let bare = json!({
            "id": name, "user": "u500000", "lane": "bulk", "campaign": name,
            "title": language, "body": format!("{language} "),
        });
        let text =
            composer.text(place as u32, (bytes as usize).saturating_sub(bare.to_string().len()));
        json!({ "title": language, "body": format!("{language} {text}") })
    };
    let languages = LOCALES.iter().map(|&(_, language)| language).enumerate();
    let locales: Map<_, _> = (languages.filter(|&(_, language)| language != PLAIN))
        .map(|(place, language)| (language.to_owned(), wording(place, language)))
        .collect();
    let mut message = wording(0, PLAIN);
    message["locales"] = locales.into();
    let regions = ["region-0", "region-1", "region-2", "region-3"];
    let tags = json!({ "all": ["plan-0"], "any": regions, "none": ["age-7"] });
    json!({ "audience": { "tags": tags }, "message": message })
}

pub fn is_in_language_of(user: u32, delivery: &Delivery) -> bool {
    let (_, language) = locale_of(user);
    delivery.title == language && delivery.body.split(' ').next() == Some(language)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::message::Dialect;
    use crate::scenario::limits::CAMPAIGN_USERS;

    fn sale() -> Value {
        campaign("bulk-200000", 300, &Composer::new(Dialect::Corelane, rand::rng()))
    }

    #[test]
    fn the_audience_is_those_whose_imported_tags_pass_the_campaigns_lists() {
        let lists = &sale()["audience"]["tags"];
        let passes = |&user: &u32| {
            let mut profile = Vec::new();
            append_profile(user, &mut profile).unwrap();
            let profile = String::from_utf8(profile).unwrap();
            let count = |list: &str| {
                let tags = lists[list].as_array().unwrap().iter();
                tags.filter(|tag| profile.contains(&tag.to_string())).count()
            };
            [count("all"), count("any"), count("none")] == [1, 1, 0]
        };
        let chosen = audience(&Scenario { users: 5000, ..Scenario::load("broadcast").unwrap() });
        assert_eq!(chosen, Vec::from_iter((1..=5000).filter(passes)));
        assert!((1000..1200).contains(&chosen.len()) && chosen[0] <= CAMPAIGN_USERS);
    }

    #[test]
    fn every_language_is_as_long_as_an_ordinary_message() {
        let message = &sale()["message"];
        let frame = r#"{"id":"bulk-200000","user":"u123456","lane":"bulk","campaign":"bulk-200000","title":,"body":}"#;
        for wording in message["locales"].as_object().unwrap().values().chain([message]) {
            assert_eq!(format!("{frame}{}{}", wording["title"], wording["body"]).len(), 300);
        }
    }
}
