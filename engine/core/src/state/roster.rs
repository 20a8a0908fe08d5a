//! A partition's registered users, by name: those whom a campaign can choose from.
//!
//! An entry is the name, and then the numbers of the locale and of each tag.

use smallvec::SmallVec;

use super::rows::Rows;
use super::words::Words;
use crate::campaign::TagFilter;
use crate::format::{self, FormatError};
use crate::identity::Digest;
use crate::user::Attributes;

#[derive(Default)]
pub struct Roster {
    rows: Rows,
    words: Words,
    scratch: Vec<u8>,
}

#[derive(Clone, Copy)]
pub struct Member<'a> {
    pub user: Digest,
    name: &'a [u8],
    numbers: &'a [u8],
    words: &'a Words,
}

/// A [`TagFilter`] in one roster's numbers. It holds until the roster changes.
pub struct Matcher {
    /// Absent if it asks for a tag that nobody has.
    all: Option<Numbers>,
    /// Absent if it asks for none.
    any: Option<Numbers>,
    none: Numbers,
}

type Numbers = SmallVec<[u32; 8]>;

fn split(entry: &[u8]) -> (&[u8], &[u8]) {
    postcard::take_from_bytes(entry).unwrap_or_default()
}

impl<'a> Member<'a> {
    pub fn name(self) -> &'a str {
        std::str::from_utf8(self.name).unwrap_or_default()
    }

    fn words(self) -> impl Iterator<Item = &'a str> {
        format::values(self.numbers).map(|number| self.words.word(number))
    }

    /// Empty if the user has none.
    pub fn locale(self) -> &'a str {
        self.words().next().unwrap_or_default()
    }

    pub fn attributes(self) -> Attributes {
        let tags = self.words().skip(1).map(String::from).collect();
        Attributes { locale: self.locale().into(), tags }
    }
}

impl Matcher {
    #[inline]
    pub fn matches(&self, member: Member) -> bool {
        let has =
            |wanted: &u32| format::values(member.numbers).skip(1).any(|it: u32| it == *wanted);
        self.all.as_ref().is_some_and(|all| all.iter().all(has))
            && self.any.as_ref().is_none_or(|any| any.iter().any(has))
            && !self.none.iter().any(has)
    }
}

impl Roster {
    /// The number of the next new row.
    pub fn end(&self) -> u32 {
        self.rows.end()
    }

    pub fn bytes(&self) -> usize {
        self.rows.bytes()
    }

    /// A user who was erased has a row too, which is empty.
    pub fn row_of(&self, user: Digest) -> Option<u32> {
        self.rows.find(user)
    }

    #[inline]
    pub fn get(&self, row: u32) -> Option<Member<'_>> {
        self.rows.get(row).map(|(user, entry)| self.member(user, entry))
    }

    pub fn of(&self, user: Digest) -> Option<Member<'_>> {
        self.get(self.row_of(user)?)
    }

    fn member<'a>(&'a self, user: Digest, entry: &'a [u8]) -> Member<'a> {
        let (name, numbers) = split(entry);
        Member { user, name, numbers, words: &self.words }
    }

    pub fn matcher(&self, TagFilter { all, any, none }: &TagFilter) -> Matcher {
        let known = |tags: &[String]| tags.iter().filter_map(|it| self.words.number(it)).collect();
        Matcher {
            all: all.iter().map(|tag| self.words.number(tag)).collect(),
            any: (!any.is_empty()).then(|| known(any)),
            none: known(none),
        }
    }

    pub(super) fn enroll(
        &mut self,
        row: u32,
        name: &str,
        Attributes { locale, tags }: &Attributes,
    ) {
        self.set(
            row,
            Digest::of_user(name),
            name,
            [locale].into_iter().chain(tags).map(|it| &**it),
        );
    }

    fn set<'a>(
        &mut self,
        row: u32,
        user: Digest,
        name: &str,
        words: impl Iterator<Item = &'a str>,
    ) {
        self.scratch.clear();
        if !name.is_empty() {
            format::pack(&mut self.scratch, &name);
            words.for_each(|word| format::pack(&mut self.scratch, &self.words.add_use(word)));
        }
        let old = self.rows.set(row, user, &self.scratch);
        format::values(split(&old).1).for_each(|number| self.words.remove_use(number));
    }

    pub(super) fn erase(&mut self, user: Digest) {
        self.row_of(user).into_iter().for_each(|row| self.set(row, user, "", std::iter::empty()));
    }

    pub(super) fn begin_snapshot(&mut self) {
        self.rows.begin_snapshot();
    }

    /// With words and not numbers, which are each process's own.
    pub(super) fn save_page(&self, page: usize, image: &mut Vec<u8>) {
        for (row, user, entry) in self.rows.page(page) {
            let member = self.member(user, entry);
            let words = SmallVec::<[_; 8]>::from_iter(member.words());
            format::pack(image, &(row, user, member.name(), words));
        }
    }

    pub(super) fn load_page(&mut self, image: &[u8]) -> Result<(), FormatError> {
        format::unpack(image, |(row, user, name, words): (_, _, _, SmallVec<[&str; 8]>), _| {
            self.set(row, user, name, words.into_iter());
            Ok(())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::state::PAGES;

    fn texts(words: &str) -> Vec<String> {
        words.split_whitespace().map(String::from).collect()
    }

    fn roster() -> Roster {
        let mut roster = Roster::default();
        let users = [("ann", "de", "vip de"), ("bob", "de", "vip staff"), ("cy", "", "")];
        for (row, (name, locale, tags)) in (0..).zip(users) {
            roster.enroll(row, name, &Attributes { locale: locale.into(), tags: texts(tags) });
        }
        roster
    }

    fn chosen(roster: &Roster, [all, any, none]: [&str; 3]) -> String {
        let matcher =
            roster.matcher(&TagFilter { all: texts(all), any: texts(any), none: texts(none) });
        let members = (0..roster.end()).filter_map(|row| roster.get(row));
        Vec::from_iter(members.filter(|&it| matcher.matches(it)).map(Member::name)).join(" ")
    }

    #[test]
    fn each_list_of_a_filter_narrows_it_and_a_locale_is_no_tag() {
        for (filter, expected) in [
            (["", "", ""], "ann bob cy"),
            (["vip", "", "staff"], "ann"),
            (["", "staff unknown", "unknown"], "bob"),
            (["de", "", ""], "ann"),
            (["vip unknown", "", ""], ""),
            (["", "unknown", ""], ""),
        ] {
            assert_eq!(chosen(&roster(), filter), expected, "{filter:?}");
        }
    }

    #[test]
    fn a_snapshot_has_nothing_of_an_erased_user_but_the_row() {
        let (mut roster, mut copy, mut image) = (roster(), Roster::default(), Vec::new());
        roster.erase(Digest::of_user("bob"));
        roster.begin_snapshot();
        (0..PAGES).for_each(|page| roster.save_page(page, &mut image));
        assert!(!["bob", "staff"].iter().any(|it| String::from_utf8_lossy(&image).contains(it)));
        copy.load_page(&image).unwrap();
        assert_eq!(
            (chosen(&copy, [""; 3]), copy.row_of(Digest::of_user("bob"))),
            ("ann cy".into(), Some(1))
        );
        assert_eq!(copy.get(0).unwrap().attributes().tags, ["vip", "de"]);
    }

    #[test]
    fn five_tags_and_a_locale_add_a_few_bytes_to_a_user() {
        let bytes = |locale: &str, tags: usize| {
            let mut roster = Roster::default();
            let measured = allocation_counter::measure(|| {
                for row in 0..10_000 {
                    let tags = (0..tags).map(|at| format!("tag-{at}-{}", row % 50)).collect();
                    let attributes = Attributes { locale: locale.into(), tags };
                    roster.enroll(row, &format!("user-{row}"), &attributes);
                }
            });
            measured.bytes_current / 10_000
        };
        assert!((5..16).contains(&(bytes("de-AT", 5) - bytes("", 0))));
    }
}
