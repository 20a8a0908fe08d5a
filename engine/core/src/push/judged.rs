//! Holds a message's parts against the content rules, once for a run of messages that share one.

use corelane_content::{Filter, Finding};

use crate::json::string_values;

const PARTS: usize = 6;

/// What has passed one filter. Before it is used with another, it must [forget](Judged::forget).
#[derive(Default)]
pub(crate) struct Judged {
    /// For each part, the last that passed. A campaign may share its body, and not its title.
    passed: [String; PARTS],
    scratch: String,
}

impl Judged {
    pub fn forget(&mut self) {
        self.passed.iter_mut().for_each(String::clear);
    }

    /// Each part is well-formed JSON.
    pub fn judge(&mut self, parts: [Option<&str>; PARTS], filter: &Filter) -> Option<Finding> {
        for (part, passed) in parts.into_iter().zip(&mut self.passed) {
            let Some(json) = part.filter(|json| json != passed) else { continue };
            let finding = string_values(json).find_map(|it| filter.judge(&it, &mut self.scratch));
            if finding.is_some() {
                return finding;
            }
            json.clone_into(passed);
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn blocks(judged: &mut Judged, word: &str, title: &str, body: &str) -> bool {
        let filter = Filter::new(&[word.into()], None).unwrap();
        let [title, body] = [title, body].map(|text| format!("{text:?}"));
        judged.judge([Some(&title), Some(&body), None, None, None, None], &filter).is_some()
    }

    #[test]
    fn a_shared_part_lets_no_other_pass_and_a_blocked_one_stays_blocked() {
        let mut judged = Judged::default();
        let texts = [("Ann", "sale"), ("casino", "sale"), ("casino", "sale"), ("Ann", "casino")];
        let found = texts.map(|(title, body)| blocks(&mut judged, "casino", title, body));
        assert_eq!(found, [false, true, true, true]);
    }

    #[test]
    fn what_has_passed_is_judged_again_only_once_it_is_forgotten() {
        let mut judged = Judged::default();
        assert!(!blocks(&mut judged, "casino", "Ann", "sale"));
        assert!(!blocks(&mut judged, "sale", "Bob", "sale"));
        judged.forget();
        assert!(blocks(&mut judged, "sale", "Bob", "sale"));
    }
}
