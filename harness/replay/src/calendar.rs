//! Takes a written date and time apart. `jiff` does the arithmetic, and knows which dates exist.

use anyhow::{Result, anyhow, bail};
use corelane_csv::{is_digits, is_one_of};
use jiff::{civil::DateTime, tz::Offset};

use crate::DateOrder;

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] =
    ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

#[derive(Clone, Copy, PartialEq)]
pub enum Date {
    Known {
        year: i16,
        month: i8,
        day: i8,
    },
    /// The day and the month, in an order that the text does not tell.
    YearLast {
        first: i8,
        second: i8,
        year: i16,
    },
}

pub struct Written {
    pub date: Date,
    hour: i8,
    minute: i8,
    pub second: Option<i8>,
    nanosecond: i32,
    pub zone: Option<Offset>,
}

impl Written {
    /// An error completes a sentence that starts with the value.
    pub fn parse(text: &str) -> Result<Written> {
        let Some((before, after)) = text.split_once(':') else {
            bail!(if date(text).is_some() { "has no time of day" } else { "is not a time" });
        };
        let day = before.trim_end_matches(|c: char| c.is_ascii_digit());
        if day.is_empty() {
            bail!("has no date");
        }
        let written = date(day.strip_suffix(['T', 't']).unwrap_or(day))
            .and_then(|date| with_time_of_day(date, &before[day.len()..], after));
        written.ok_or_else(|| anyhow!("is not in a known form"))
    }

    /// Since 1970, taking a time without a zone for UTC. None if there is no such date or time.
    pub fn nanoseconds(&self, order: DateOrder) -> Option<i128> {
        let (year, month, day) = match (self.date, order) {
            (Date::Known { year, month, day }, _)
            | (Date::YearLast { first: day, second: month, year }, DateOrder::Dmy)
            | (Date::YearLast { first: month, second: day, year }, DateOrder::Mdy) => {
                (year, month, day)
            }
        };
        let second = self.second.map_or(0, |second| if second == 60 { 59 } else { second });
        let civil =
            DateTime::new(year, month, day, self.hour, self.minute, second, self.nanosecond)
                .ok()?;
        Some(self.zone.unwrap_or(Offset::UTC).to_timestamp(civil).ok()?.as_nanosecond())
    }
}

fn date(text: &str) -> Option<Date> {
    let mut words = text
        .split(['-', '/', '.', ',', ' ', '\u{a0}'])
        .filter(|word| !is_one_of(word, &["", "at"]) && position_in(&WEEKDAYS, word).is_none());
    let (Some(a), Some(b), Some(c), None) =
        (words.next(), words.next(), words.next(), words.next())
    else {
        return None;
    };
    let month = |word| position_in(&MONTHS, word);
    let year = |word: &str| match word.len() {
        2 => Some(2000 + word.parse::<i16>().ok()?),
        4 => word.parse().ok(),
        _ => None,
    };
    let day = |word: &str| {
        ["st", "nd", "rd", "th", ""].iter().find_map(|end| word.strip_suffix(end))?.parse().ok()
    };
    Some(if a.len() == 4 && is_digits(a) {
        Date::Known { year: year(a)?, month: b.parse().ok().or_else(|| month(b))?, day: day(c)? }
    } else if let Some(month) = month(a) {
        Date::Known { year: year(c)?, month, day: day(b)? }
    } else if let Some(month) = month(b) {
        Date::Known { year: year(c)?, month, day: day(a)? }
    } else {
        Date::YearLast { first: a.parse().ok()?, second: b.parse().ok()?, year: year(c)? }
    })
}

/// From 1, of the name that `word` spells or abbreviates.
fn position_in(names: &[&str], word: &str) -> Option<i8> {
    let abbreviates =
        |name: &str| name.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word));
    (word.len() >= 3)
        .then(|| (1..).zip(names).find(|(_, name)| abbreviates(name)))?
        .map(|(position, _)| position)
}

/// `rest` is what follows the hour's colon: `30:15.250 PM +01:00`.
fn with_time_of_day(date: Date, hour: &str, mut rest: &str) -> Option<Written> {
    let minute = take_digits(&mut rest).parse().ok()?;
    let mut written =
        Written { date, hour: hour.parse().ok()?, minute, second: None, nanosecond: 0, zone: None };
    if take_word(&mut rest, &[":"]) {
        written.second = Some(take_digits(&mut rest).parse().ok()?);
        if take_word(&mut rest, &[".", ","]) {
            written.nanosecond = billionths(take_digits(&mut rest));
        }
    }
    let is_pm = take_word(&mut rest, &["pm", "p.m."]);
    if is_pm || take_word(&mut rest, &["am", "a.m."]) {
        written.hour =
            (written.hour <= 12).then_some(written.hour % 12 + if is_pm { 12 } else { 0 })?;
    }
    if take_word(&mut rest, &["z", "utc", "gmt"]) {
        written.zone = Some(Offset::UTC);
    }
    let is_west = take_word(&mut rest, &["-"]);
    if is_west || take_word(&mut rest, &["+"]) {
        let digits = take_digits(&mut rest);
        let (hours, minutes) = match digits.len() {
            4 => digits.split_at(2),
            _ if take_word(&mut rest, &[":"]) => (digits, take_digits(&mut rest)),
            _ => (digits, "0"),
        };
        let minutes =
            i32::from(hours.parse::<u8>().ok()?) * 60 + i32::from(minutes.parse::<u8>().ok()?);
        written.zone = Some(Offset::from_seconds(if is_west { -60 } else { 60 } * minutes).ok()?);
    }
    rest.is_empty().then_some(written)
}

/// The digits after a decimal mark, cut or padded to nine.
fn billionths(digits: &str) -> i32 {
    digits.bytes().chain([b'0'; 9]).take(9).fold(0, |sum, digit| sum * 10 + i32::from(digit - b'0'))
}

fn take_digits<'a>(rest: &mut &'a str) -> &'a str {
    let digits;
    (digits, *rest) = rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
    digits
}

fn take_word(rest: &mut &str, words: &[&str]) -> bool {
    let text = rest.trim_start();
    let found = words
        .iter()
        .find(|word| text.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word)));
    found.inspect(|word| *rest = &text[word.len()..]).is_some()
}
