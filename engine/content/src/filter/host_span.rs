//! Decides where a host begins and ends in running text.

use super::script::{is_unspaced_letter, is_word_part};
use crate::at_most;

pub const DOTS: [char; 2] = ['.', '。'];

/// Twice what DNS can carry. The bound keeps a text full of links linear.
const MOST_SCANNED_BYTES: usize = 512;

/// Endings that make a bare name a link.
const PLAIN_ENDINGS: &[&str] = &[
    "com", "net", "org", "edu", "gov", "biz", "xyz", "vip", "io", "cn", "hk", "tw", "jp", "kr",
    "ru", "uk", "de", "fr", "eu", "br", "tk",
];
/// Endings that are also words or file types, and so make a link only before a path.
const AMBIGUOUS_ENDINGS: &[&str] = &[
    "ai", "app", "be", "cc", "click", "club", "co", "dev", "gd", "gg", "gl", "in", "info", "link",
    "live", "ly", "me", "online", "shop", "site", "store", "to", "top", "tv", "us",
];

/// The hosts that `text` may be taken to start with. A phone stops at punctuation or at Chinese
/// text, but a browser that is handed the whole string reads on: `good.example!.bad.example`.
pub fn readings(text: &str) -> impl Iterator<Item = &str> {
    let text = at_most(text, MOST_SCANNED_BYTES);
    let (narrow, wide) = match ipv6_literal(text) {
        Some(literal) => (literal, literal),
        None => {
            let wide = widest(text);
            (narrowest(wide), wide)
        }
    };
    let reads_on = has_further_label(&wide[narrow.len()..]);
    [Some(narrow), reads_on.then_some(wide)]
        .into_iter()
        .flatten()
        .map(|host| host.trim_end_matches(|c: char| !c.is_alphanumeric() && c != ']'))
        .filter(|host| !host.is_empty())
}

/// The bare domain, such as `example.com`, whose last dot is at `dot`.
pub fn bare_domain(text: &str, dot: usize) -> Option<&str> {
    let (before, after) = (&text[..dot], &text[dot + 1..]);
    let rest = after.trim_start_matches(is_word_part);
    let ending = &after[..after.len() - rest.len()];
    let is_known = PLAIN_ENDINGS.contains(&ending)
        || (rest.starts_with('/') && AMBIGUOUS_ENDINGS.contains(&ending));
    let goes_on = (rest.strip_prefix(['.', '-', '_', '@']))
        .is_some_and(|next| next.starts_with(|c: char| c.is_ascii_alphanumeric()));
    if !is_known || goes_on || !before.ends_with(char::is_alphanumeric) {
        return None;
    }
    let earliest = before.ceil_char_boundary(dot.saturating_sub(MOST_SCANNED_BYTES));
    let near = &before[earliest..];
    let lead = if near.ends_with(is_unspaced_letter) {
        near.trim_end_matches(is_unspaced_letter)
    } else {
        near.trim_end_matches(|c| is_word_part(c) || matches!(c, '.' | '-'))
    };
    let domain = &text[earliest + lead.len()..text.len() - rest.len()];
    let after_ellipsis = domain.rsplit("..").next()?;
    let is_mail_address = lead.strip_suffix('@').is_some_and(|name| name.ends_with(is_word_part));
    (!is_mail_address).then(|| after_ellipsis.trim_start_matches(['.', '-']))
}

fn ipv6_literal(text: &str) -> Option<&str> {
    let inside = text.strip_prefix('[')?.split_once(']')?.0;
    inside.contains(':').then(|| &text[..inside.len() + 2])
}

fn widest(text: &str) -> &str {
    let end = text.char_indices().find(|&(at, c)| {
        let after = &text[at + c.len_utf8()..];
        match c {
            ' ' | '/' | '\\' | '?' | '#' | ':' | '<' | '>' | '[' | ']' | '|' | '、' => true,
            '.' => at > 0 && after.starts_with('.'),
            '。' => ends_sentence(&text[..at], after),
            ',' | ';' | '!' | '(' | ')' => after.starts_with(is_unspaced_letter),
            '"' => !after.starts_with('.'),
            _ => false,
        }
    });
    end.map_or(text, |(at, _)| &text[..at])
}

fn narrowest(text: &str) -> &str {
    let (mut has_dot, mut previous) = (false, ' ');
    for (at, c) in text.char_indices() {
        let is_dot = DOTS.contains(&c);
        let fits = if is_unspaced_letter(c) {
            !(has_dot && previous.is_ascii_alphanumeric())
        } else {
            is_dot || is_word_part(c) || matches!(c, '-' | '_' | '%')
        };
        if !fits {
            return &text[..at];
        }
        has_dot |= is_dot;
        previous = c;
    }
    text
}

fn has_further_label(rest: &str) -> bool {
    (rest.split(DOTS).skip(1)).any(|label| label.starts_with(|c: char| c.is_ascii_alphabetic()))
}

/// A browser takes `。` for a dot, but after a link it is far more often a full stop.
fn ends_sentence(before: &str, after: &str) -> bool {
    if !before.contains(DOTS) {
        return false;
    }
    let rest = after.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '-');
    let label = &after[..after.len() - rest.len()];
    let leads_on = (rest.strip_prefix(DOTS))
        .is_some_and(|next| next.starts_with(|c: char| c.is_ascii_alphabetic()));
    if label.is_empty() || matches!(label, "http" | "https") {
        true
    } else if leads_on {
        false
    } else if label.starts_with(|c: char| c.is_ascii_digit()) {
        !before.ends_with(|c: char| c.is_ascii_digit())
    } else {
        // "。iPhone用户" opens a sentence, and "。cn领取" does not.
        let is_ending = PLAIN_ENDINGS.contains(&label) || AMBIGUOUS_ENDINGS.contains(&label);
        let is_chinese_loanword = matches!(label, "vip" | "app" | "ai");
        let continues_host = before.contains('。') || (is_ending && !is_chinese_loanword);
        rest.starts_with(is_unspaced_letter) && !continues_host
    }
}
