//! Numbers as locales write them. They never pass through a float, which would cost a Unix time its
//! last digits.

use corelane_csv::is_digits;

pub const BILLION: u32 = 1_000_000_000;
const MARKS: [char; 2] = ['.', ','];
const SPACERS: [char; 5] = [' ', '\'', '’', '\u{a0}', '\u{202f}'];

/// A number that is not negative.
pub struct Number {
    pub whole: u64,
    pub billionths: u32,
    /// The decimal mark.
    pub mark: Option<char>,
    /// As in `1,500`, the mark may separate thousands instead.
    pub may_group: bool,
    /// As in `1.77E+12`, the written digits end before the units.
    pub is_rounded: bool,
}

impl Number {
    pub fn parse(text: &str) -> Option<Number> {
        if let Ok(whole) = text.parse() {
            return Some(Number {
                whole,
                billionths: 0,
                mark: None,
                may_group: false,
                is_rounded: false,
            });
        }
        let (mantissa, exponent) = match text.split_once(['e', 'E']) {
            Some((mantissa, exponent)) => (mantissa, Some(exponent.parse::<i8>().ok()?)),
            None => (text, None),
        };
        // The last mark is the decimal one, unless it repeats.
        let mark = mantissa
            .chars()
            .rfind(|c| MARKS.contains(c))
            .filter(|&mark| mantissa.matches(mark).count() == 1);
        let (whole, fraction) =
            mark.and_then(|mark| mantissa.split_once(mark)).unwrap_or((mantissa, ""));
        let groups = || whole.split(|c| MARKS.contains(&c) || SPACERS.contains(&c));
        let is_grouped_well =
            groups().all(is_digits) && groups().skip(1).all(|group| group.len() == 3);
        if !is_grouped_well || (mark.is_some() && !is_digits(fraction)) {
            return None;
        }
        // A digit's place is its power of ten, counted in billionths.
        let last_place = 9 + i64::from(exponent.unwrap_or(0)) - fraction.len() as i64;
        let mut value = 0_u128;
        for (place, digit) in (last_place..).zip(mantissa.bytes().rev().filter(u8::is_ascii_digit))
        {
            if let Ok(place) = u32::try_from(place) {
                value = value
                    .checked_add(10_u128.checked_pow(place)?.checked_mul((digit - b'0').into())?)?;
            }
        }
        Some(Number {
            whole: (value / u128::from(BILLION)).try_into().ok()?,
            billionths: (value % u128::from(BILLION)) as u32,
            mark,
            may_group: exponent.is_none()
                && whole.len() <= 3
                && !whole.starts_with('0')
                && fraction.len() == 3,
            is_rounded: last_place > 9,
        })
    }
}
