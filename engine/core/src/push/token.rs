//! Device tokens as apps really send them: often the debug print of an object, or of its absence.

use std::borrow::Cow;

use super::Provider;

/// What languages print for no value, and what Firebase gives a device that it has banned.
const PLACEHOLDERS: [&str; 5] = ["null", "nil", "none", "undefined", "blacklisted"];
/// Apple's `NSData` prints its bytes in groups of so many digits.
const GROUP_DIGITS: usize = 8;

impl Provider {
    /// The token as the provider knows it, or why it cannot be one.
    pub fn clean_token(self, token: &str) -> Result<Cow<'_, str>, &'static str> {
        match self {
            Provider::Apns => apns_digits(token).ok_or(
                "an APNs token is all of its bytes in hex digits; the `description` of a `Data` is not",
            ),
            Provider::Fcm if is_garbled(token) => {
                Err("an FCM token has no space, quote or bracket, and is no word such as `null`")
            }
            Provider::Fcm => Ok(token.into()),
        }
    }
}

/// Whether no provider can have issued it. FCM documents no format, so this knows only mistakes.
pub fn is_garbled(token: &str) -> bool {
    !super::fcm::is_for_many(token)
        && (token.contains(|it: char| it.is_whitespace() || "<>(){}[]\"'".contains(it))
            || PLACEHOLDERS.iter().any(|word| word.eq_ignore_ascii_case(token)))
}

/// Apple asks that no length be assumed.
fn apns_digits(token: &str) -> Option<Cow<'_, str>> {
    // Since iOS 13. Past 24 bytes, it has dots in place of the middle.
    if let Some(rest) = token.strip_prefix("{length = ") {
        let (length, bytes) = rest.strip_suffix('}')?.split_once(", bytes = ")?;
        return hex_digits(bytes).filter(|digits| length.parse() == Ok(digits.len() / 2));
    }
    hex_digits(token.strip_prefix('<').and_then(|rest| rest.strip_suffix('>')).unwrap_or(token))
}

fn hex_digits(text: &str) -> Option<Cow<'_, str>> {
    let mut digits = Cow::Borrowed(text.strip_prefix("0x").unwrap_or(text));
    if digits.contains(' ') && digits.split(' ').all(|group| group.len() <= GROUP_DIGITS) {
        digits = digits.replace(' ', "").into();
    }
    let is_whole = !digits.is_empty() && digits.len().is_multiple_of(2);
    // No early exit, so that the compiler can check many bytes at a time.
    digits.bytes().fold(is_whole, |all, byte| all & byte.is_ascii_hexdigit()).then_some(digits)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_apns_token_is_cleaned_only_where_all_of_it_is_there() {
        let whole = "0123abcd4567EF89";
        for spelled in [
            whole,
            "<0123abcd 4567EF89>",
            "0123abcd 4567EF89",
            "0x0123abcd4567EF89",
            "{length = 8, bytes = 0x0123abcd4567EF89}",
        ] {
            assert_eq!(Provider::Apns.clean_token(spelled).as_deref(), Ok(whole));
        }
        for spelled in [
            "{length = 32, bytes = 0x0123abcd 4567ef89 0123abcd 4567ef89 ... 0123abcd 4567ef89 }",
            "{length = 32, bytes = 0x0123abcd4567ef89}",
            "0123abcd4567ef89 0123abcd4567ef89",
            "<0123abcd 4567ef89",
            "32 bytes",
            "(null)",
            "<>",
            "abc",
            "dQw4:APA91b",
        ] {
            assert!(Provider::Apns.clean_token(spelled).is_err(), "{spelled}");
        }
    }

    #[test]
    fn only_a_plain_mistake_is_garbled() {
        let garbled = ["(null)", "NULL", "undefined", "Optional(\"dQw4\")", "[object Object]"];
        assert!(garbled.into_iter().all(is_garbled));
        assert!(!["dQw4-_:APA91b", "/condition/'a' in topics"].into_iter().any(is_garbled));
    }
}
