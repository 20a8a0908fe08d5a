//! A partition's registered users, by name: those whom a campaign can choose from.
//!
//! An entry is the name, and then the numbers of the locale and of each tag.

use smallvec::SmallVec;

use super::PAGES;
use super::rows::Rows;
use super::words::Words;
use crate::campaign::TagFilter;
use crate::format::{self, FormatError};
use crate::identity::Digest;
use crate::journal::STRIPE_ROWS;
use crate::user::Attributes;

const STEP_BYTES: usize = 80 * 1024;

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
    /// Has a bit for each of those numbers, so that most other tags need no search.
    named: u128,
}

/// Sorted, and each once.
type Numbers = SmallVec<[u32; 8]>;

#[inline]
fn split(entry: &[u8]) -> (&[u8], &[u8]) {
    match entry {
        [length @ ..0x80, rest @ ..] => rest.split_at_checked((*length).into()),
        _ => postcard::take_from_bytes(entry).ok(),
    }
    .unwrap_or_default()
}

/// Postcard's own reading of these takes several times as long, and an audience reads them all.
#[inline]
fn numbers(packed: &[u8]) -> impl Iterator<Item = u32> {
    let varints = packed.split_inclusive(|byte| byte & 0x80 == 0);
    varints.map(|bytes| bytes.iter().rfold(0, |high, byte| high << 7 | u32::from(byte & 0x7f)))
}

impl<'a> Member<'a> {
    pub fn name(self) -> &'a str {
        std::str::from_utf8(self.name).unwrap_or_default()
    }

    fn words(self) -> impl Iterator<Item = &'a str> {
        numbers(self.numbers).map(|number| self.words.word(number))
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
        let Some(all) = &self.all else { return false };
        let (mut missing, mut has_any) = (all.len(), self.any.is_none());
        for tag in numbers(member.numbers).skip(1) {
            if self.named >> (tag % u128::BITS) & 1 == 0 {
                continue;
            }
            let is_in = |list: &Numbers| list.binary_search(&tag).is_ok();
            if is_in(&self.none) {
                return false;
            }
            missing = missing.saturating_sub(is_in(all).into());
            has_any = has_any || self.any.as_ref().is_some_and(is_in);
        }
        missing == 0 && has_any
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

    /// How many rows are held against an audience in one step: whole stripes, and fewer if they are long.
    pub fn rows_per_step(&self) -> u32 {
        let row_bytes = (self.bytes() / self.end().max(1) as usize).max(1);
        (STEP_BYTES / row_bytes).clamp(1, 2048).next_multiple_of(STRIPE_ROWS as usize) as u32
    }

    /// An erased user's row stays empty, so that no campaign that had chosen it reaches them again.
    pub fn row_of(&self, user: Digest) -> Option<u32> {
        self.rows.find(user).filter(|&row| self.rows.get(row).is_some())
    }

    #[inline]
    pub fn get(&self, row: u32) -> Option<Member<'_>> {
        self.rows.get(row).map(|(user, entry)| self.member(user, entry))
    }

    /// A bit for each of a stripe's rows below `end` whose user matches.
    pub fn matching(&self, matcher: &Matcher, stripe: u32, end: u32) -> u64 {
        let first = stripe * STRIPE_ROWS;
        let rows =
            self.rows.stripe(stripe).take(end.saturating_sub(first).min(STRIPE_ROWS) as usize);
        let matches = |(user, entry): (_, &[u8])| {
            !entry.is_empty() && matcher.matches(self.member(user, entry))
        };
        rows.map(matches).enumerate().fold(0, |all, (at, is_in)| all | u64::from(is_in) << at)
    }

    pub fn of(&self, user: Digest) -> Option<Member<'_>> {
        self.get(self.row_of(user)?)
    }

    fn member<'a>(&'a self, user: Digest, entry: &'a [u8]) -> Member<'a> {
        let (name, numbers) = split(entry);
        Member { user, name, numbers, words: &self.words }
    }

    pub fn matcher(&self, TagFilter { all, any, none }: &TagFilter) -> Matcher {
        let known = |tags: &[String]| {
            let mut numbers: Numbers = tags.iter().filter_map(|it| self.words.number(it)).collect();
            numbers.sort_unstable();
            numbers.dedup();
            numbers
        };
        let numbers = all.iter().chain(any).chain(none).filter_map(|it| self.words.number(it));
        Matcher {
            named: numbers.fold(0, |bits, number| bits | 1 << (number % u128::BITS)),
            all: all.iter().all(|tag| self.words.number(tag).is_some()).then(|| known(all)),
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
        numbers(split(&old).1).for_each(|number| self.words.remove_use(number));
    }

    pub(super) fn erase(&mut self, user: Digest) {
        self.row_of(user).into_iter().for_each(|row| self.set(row, user, "", std::iter::empty()));
    }

    pub(super) fn begin_snapshot(&mut self) {
        self.rows.begin_snapshot(PAGES);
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
    fn numbers_and_names_of_any_size_are_read_as_they_were_packed() {
        for name in ["a".repeat(127), "a".repeat(128)] {
            let (mut entry, all) = (Vec::new(), [0, 127, 128, 16_384, u32::MAX]);
            format::pack(&mut entry, &(&name, all));
            let (read, rest) = split(&entry);
            assert!(read == name.as_bytes() && numbers(rest).eq(all));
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
            (chosen(&copy, [""; 3]), copy.row_of(Digest::of_user("bob")), copy.end()),
            ("ann cy".into(), None, roster.end())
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
