//! `--dry-run`: prints what a campaign would send, as the node renders it.

use anyhow::Result;
use http::StatusCode;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::refusal;
use crate::limits::PREVIEW_USERS;
use crate::node::{Call, Retrying};
use crate::object::Object;
use crate::terminal;
use crate::users_file::{Entry, Spool};

#[derive(Deserialize)]
struct Previews {
    previews: Vec<Preview>,
}

#[derive(Deserialize)]
pub struct Preview {
    message: Box<RawValue>,
    blocked: Option<String>,
}

impl Preview {
    /// `locale` is added unless it is empty.
    fn print(&self, locale: &str) -> Result<()> {
        let mut line = self.message.get().strip_suffix('}').unwrap_or_default().to_owned();
        for (name, text) in [("locale", locale), ("blocked", self.blocked.as_deref().unwrap_or(""))]
        {
            if !text.is_empty() {
                line += &format!(r#","{name}":{}"#, json!(text));
            }
        }
        terminal::print(&terminal::escaped(&(line + "}")))
    }
}

/// For when there is no message yet, and so nothing to ask a node.
pub fn print_users(users: &mut Spool) -> Result<()> {
    for batch in users.batches(PREVIEW_USERS)? {
        batch?.iter().try_for_each(|entry| terminal::print(&terminal::escaped(&entry.json)))?;
    }
    summarize(users, "are in the file");
    Ok(())
}

pub fn print_messages(api: &mut Retrying, users: &mut Spool, message: &Object) -> Result<()> {
    let mut blocked = 0;
    for batch in users.batches(PREVIEW_USERS)? {
        for preview in previews(api, &batch?, message)? {
            blocked += u64::from(preview.blocked.is_some());
            preview.print("")?;
        }
    }
    let id = message.text("id").unwrap_or_default();
    summarize(users, &format!("would be sent message {id}, {blocked} of them blocked"));
    Ok(())
}

/// For an audience of registered users: the plain text and each of the message's own languages.
pub fn print_languages(api: &mut Retrying, audience: &Value, message: &Object) -> Result<()> {
    let locales: Object = message.get("locales")?.unwrap_or_default();
    let body = message.to_json_with("user", json!("anyone").to_string())?;
    for locale in [""].into_iter().chain(locales.names()) {
        let call = Call::post("/v1/previews", body.clone()).query("locale", Some(locale));
        let Previews { previews } = api.call(&call)?.json()?;
        previews.iter().try_for_each(|preview| preview.print(locale))?;
    }
    if audience != "list" {
        let call =
            Call::post("/v1/audiences/count", json!({ "audience": audience }).to_string().into());
        let users = &api.call(&call)?.json::<Value>()?["users"];
        terminal::note(&format!("{users} users are in the audience now; nothing was sent"));
    }
    Ok(())
}

pub fn previews(api: &mut Retrying, entries: &[Entry], message: &Object) -> Result<Vec<Preview>> {
    let body = message.to_json_with("users", Entry::array(entries))?;
    let reply = api.call(&Call::post("/v1/previews", body))?;
    if entries.len() > 1 && refusal::is_too_much(&reply) {
        let (front, back) = entries.split_at(entries.len() / 2);
        let mut all = previews(api, front, message)?;
        all.extend(previews(api, back, message)?);
        return Ok(all);
    }
    if reply.status != StatusCode::OK {
        return Err(refusal::explain(&reply, entries));
    }
    Ok(reply.json::<Previews>()?.previews)
}

fn summarize(Spool { entries, skipped_rows, .. }: &Spool, fate: &str) {
    terminal::note(&format!(
        "{entries} users {fate}; {skipped_rows} rows repeat a user; nothing was sent"
    ));
}
