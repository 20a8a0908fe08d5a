//! Reads a users file, and adds its users to a campaign's list.

use std::path::Path;

use anyhow::{Context, Result};
use http::StatusCode;
use serde::Deserialize;

use super::target::Target;
use super::{dry_run, refusal};
use crate::limits::REQUEST_USERS;
use crate::node::{Call, Retrying};
use crate::object::Object;
use crate::progress::Progress;
use crate::users_file::{Entry, Spool};
use crate::{audience, with_outcome};

#[derive(Default)]
pub struct Upload {
    /// Users whom the list did not have before.
    pub added: u64,
    accepted: u64,
    pub requests: u64,
    /// The list takes no more users.
    is_closed: bool,
}

/// Only the columns that the message's template reads are checked and sent.
pub fn read(
    api: &mut Retrying,
    path: &Path,
    user_column: Option<&str>,
    message: &Object,
) -> Result<Spool> {
    #[derive(Default, Deserialize)]
    struct Template {
        params: Vec<String>,
    }
    let template: Template = match message.text("template") {
        Some(name) => (api.call(&Call::template(&name))?.json())
            .context("this run sent nothing, as it needs its template")?,
        None => Template::default(),
    };
    audience::read(path, user_column, &serde_json::to_value(message)?, &template.params)
}

/// A campaign keeps its name for good, so none is made for a message that fails for every user.
pub fn check_first(api: &mut Retrying, users: &mut Spool, message: &Object) -> Result<()> {
    let first = users.batches(1)?.next().transpose()?.unwrap_or_default();
    let previews = dry_run::previews(api, &first, message);
    previews.map(drop).map_err(|error| with_outcome(error, "This run sent nothing"))
}

/// One request at a time, so that an interrupted upload has taken the top of the file.
pub fn upload(api: &mut Retrying, target: &Target, users: &mut Spool) -> Result<Upload> {
    let (mut upload, total) = (Upload::default(), users.entries);
    let progress = Progress::new("accepted", "users", Some(total));
    let uploaded = api.showing(&progress, |api| {
        users.batches(REQUEST_USERS)?.try_for_each(|batch| upload.post(api, target, &batch?))
    });
    uploaded.map_err(|error| {
        let mut outcome = format!("{} of {total} users are known to be accepted", upload.accepted);
        if !upload.is_closed {
            outcome += ". The same command goes on without sending to anyone twice";
        }
        with_outcome(error, &outcome)
    })?;
    Ok(upload)
}

impl Upload {
    fn post(&mut self, api: &mut Retrying, target: &Target, entries: &[Entry]) -> Result<()> {
        #[derive(Deserialize)]
        struct Added {
            added: u64,
        }
        let reply = api.call(&target.post("/recipients", Entry::array(entries).into()))?;
        if entries.len() > 1 && refusal::is_too_much(&reply) {
            let mut halves = entries.chunks(entries.len().div_ceil(2));
            return halves.try_for_each(|half| self.post(api, target, half));
        }
        if reply.status != StatusCode::OK {
            self.is_closed = reply.status == StatusCode::CONFLICT;
            return Err(refusal::explain(&reply, entries));
        }
        self.added += reply.json::<Added>()?.added;
        self.accepted += entries.len() as u64;
        self.requests += 1;
        api.progress.advance(entries.len() as u64);
        Ok(())
    }
}
