//! Language tags, and which of a message's languages a user gets.

/// RFC 5646 asks that tags of this length are kept whole.
pub const LOCALE_BYTES: usize = 35;
const RULE: &str = r#"must be a language tag of up to 35 bytes, such as "de" or "pt-BR""#;

/// A BCP 47 tag in its usual spelling. Devices also write `de_AT`, and Android some retired codes.
pub fn clean_locale(text: &str) -> Result<String, &'static str> {
    let lower = text.trim().to_ascii_lowercase();
    let mut subtags = lower.split(['-', '_']);
    let is_letters = |it: &str| it.bytes().all(|byte| byte.is_ascii_alphabetic());
    let language = subtags.next().filter(|it| matches!(it.len(), 2 | 3) && is_letters(it));
    let mut tag = match language.filter(|_| lower.len() <= LOCALE_BYTES).ok_or(RULE)? {
        "iw" => "he",
        "in" => "id",
        "ji" => "yi",
        language => language,
    }
    .to_owned();
    let mut is_extension = false;
    for subtag in subtags {
        if !(1..=8).contains(&subtag.len()) || !subtag.bytes().all(|it| it.is_ascii_alphanumeric())
        {
            return Err(RULE);
        }
        is_extension |= subtag.len() == 1;
        let capitals = match subtag.len() {
            2 if !is_extension => 2,
            4 if !is_extension => 1,
            _ => 0,
        };
        tag.push('-');
        tag += &subtag[..capitals].to_ascii_uppercase();
        tag += &subtag[capitals..];
    }
    Ok(tag)
}

/// The place of the offered tag that suits a user best. All tags must be clean.
///
/// This is RFC 4647's lookup, in which `de-AT` finds `de`. A script may also be left out between a
/// language and its region, and Chinese without a script has the one that is usual in its region.
pub fn pick_locale<'a>(user: &str, offered: impl Iterator<Item = &'a str>) -> Option<usize> {
    let (language, script, rest) = split(user);
    let script = script.or_else(|| usual_script(language, rest));
    let closeness = |tag| {
        let (own_language, own_script, own_rest) = split(tag);
        let implied = own_script.or_else(|| usual_script(language, own_rest));
        let is_within = |more: &str| more.is_empty() || more.starts_with('-');
        (own_language == language
            && implied.is_none_or(|it| Some(it) == script)
            && (own_rest.is_empty() || rest.strip_prefix(own_rest).is_some_and(is_within)))
        .then_some((implied.is_some(), own_rest.len(), own_script.is_some()))
    };
    offered.enumerate().filter_map(|(at, tag)| Some((closeness(tag)?, at))).max().map(|it| it.1)
}

/// The language, the script, and what follows them.
fn split(tag: &str) -> (&str, Option<&str>, &str) {
    let (language, rest) = tag.split_once('-').unwrap_or((tag, ""));
    match rest.split_once('-').unwrap_or((rest, "")) {
        (script, rest) if script.len() == 4 && script.starts_with(char::is_uppercase) => {
            (language, Some(script), rest)
        }
        _ => (language, None, rest),
    }
}

fn usual_script(language: &str, rest: &str) -> Option<&'static str> {
    match (language, rest.get(..2)) {
        ("zh", Some("TW" | "HK" | "MO")) => Some("Hant"),
        ("zh", Some("CN" | "SG" | "MY")) => Some("Hans"),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tag_gets_its_usual_spelling() {
        for (given, clean) in [
            ("DE", "de"),
            (" de_at ", "de-AT"),
            ("ZH-hant-tw", "zh-Hant-TW"),
            ("es-419", "es-419"),
            ("iw_IL", "he-IL"),
            ("en-US-u-CA-gregory", "en-US-u-ca-gregory"),
        ] {
            assert_eq!(clean_locale(given).as_deref(), Ok(clean));
        }
        for bad in ["", "German", "d", "de-", "de--AT", "de AT", "12", "dé", "de-Österreich"] {
            assert!(clean_locale(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn the_closest_offered_tag_wins() {
        let offered = ["de", "de-CH", "pt-BR", "zh", "zh-Hant", "zh-CN", "sr-Latn", "sr-RS"];
        for (user, expected) in [
            ("de-AT", Some("de")),
            ("de-CH-1996", Some("de-CH")),
            ("de-Latn-CH", Some("de-CH")),
            ("pt", None),
            ("pt-PT", None),
            ("fr", None),
            ("zh-TW", Some("zh-Hant")),
            ("zh-Hans-CN", Some("zh-CN")),
            ("zh-Hant-CN", Some("zh-Hant")),
            ("zh-SG", Some("zh")),
            ("sr-Latn-RS", Some("sr-Latn")),
            ("sr-Cyrl-RS", Some("sr-RS")),
        ] {
            let picked = pick_locale(user, offered.into_iter()).map(|at| offered[at]);
            assert_eq!(picked, expected, "{user}");
        }
    }
}
