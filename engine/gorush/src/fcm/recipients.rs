//! Whom an FCM notification is for.

use crate::Recipient;
use crate::refusal::{Fault, require};
use crate::shape::Shape::Text;
use crate::shape::{Fields, Members};

const FIELDS: Fields = &[(Text, &["to", "condition"])];
const MOST_RECIPIENTS: usize = 500;
const TOPIC_PREFIX: &str = "/topics/";

pub fn recipients(
    mut tokens: Vec<String>,
    topic: Option<&str>,
    members: &Members,
) -> Result<Vec<Recipient>, Fault> {
    let given = members.read(FIELDS)?;
    let condition = given.text_at("condition");
    require(
        topic.is_none() || condition.is_none(),
        "exactly one of token, topic or condition must be specified: found topic and condition",
    )?;
    tokens.extend(given.text_at("to").map(str::to_owned));
    let recipients: Vec<_> = (topic.map(named_topic).into_iter())
        .chain(condition.map(|condition| Ok(Recipient::Condition(condition.to_owned()))))
        .chain(tokens.into_iter().map(token))
        .collect::<Result<_, _>>()?;
    require(
        recipients.len() <= MOST_RECIPIENTS,
        format_args!(
            "you can specify up to {MOST_RECIPIENTS} device registration tokens per invocation"
        ),
    )?;
    Ok(recipients)
}

fn token(token: String) -> Result<Recipient, Fault> {
    // FCM's older API named a topic so, and gorush's manual still allows it in `to`.
    if token.starts_with(TOPIC_PREFIX) {
        return named_topic(&token);
    }
    require(!token.is_empty(), "the device token cannot be empty")?;
    // The engine would take `/condition/...` for a broadcast.
    require(!token.starts_with('/'), "a device token cannot start with a slash")?;
    Ok(Recipient::Token(token))
}

fn named_topic(topic: &str) -> Result<Recipient, Fault> {
    let name = topic.strip_prefix(TOPIC_PREFIX).unwrap_or(topic);
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.~%".contains(&byte);
    require(
        !name.is_empty() && name.bytes().all(is_allowed),
        "malformed topic name: it may hold only letters, digits and -_.~%",
    )?;
    Ok(Recipient::Topic(name.to_owned()))
}
