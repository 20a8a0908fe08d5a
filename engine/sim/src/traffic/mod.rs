//! What producers, operators and the users of envelopes do.

pub mod messages;
pub mod money;
pub mod operator;

const USERS: usize = 24;
const CAMPAIGNS: usize = 6;

pub fn user_name(user: usize) -> String {
    format!("u{user}")
}
