//! Sends to Firebase Cloud Messaging, by its v1 API.

mod config;
mod oauth;
mod verdict;

use std::rc::Rc;
use std::sync::Arc;

use bytes::Bytes;
use corelane_core::dispatch::{Answer, Attempt, Blame, Verdict};
use corelane_core::push::Content;
use corelane_runtime::clock;
use corelane_settings::Fault;
use http::StatusCode;
use http::header::AUTHORIZATION;

use self::config::Config;
use self::oauth::Access;
use crate::channel::{Channel, unreachable};
use crate::config::ChannelConfig;
use crate::http::{Bodies, Client, Reply, post_json};
use crate::provider;
use crate::table::Table;

pub const KEYS: &[&str] = &["service_account", "project_id"];

struct Fcm {
    config: Arc<Config>,
    client: Client,
    access: Rc<Access>,
}

pub fn configure(table: &Table) -> Result<ChannelConfig, Fault> {
    let config = Arc::new(config::check(table)?);
    // An attempt may have to ask for an access token first.
    Ok(ChannelConfig::new(2 * config.origin.timeout, |_| Fcm {
        client: Client::new(config.origin.clone(), Bodies::OfErrors),
        access: Rc::new(Access::new(config.clone())),
        config,
    }))
}

impl Channel for Fcm {
    async fn send(&self, attempt: Attempt) -> Verdict {
        let Some(authorization) = self.access.header().await else {
            let reason = "no access token could be had".into();
            return Verdict { reason, ..unreachable(Answer::NOT_SENT) };
        };
        let (delivery, started_ms) = (&attempt.deliveries[0], clock::wall_ms());
        let (content, occasion) =
            (Content::of_delivery(&delivery.body), provider::occasion(&attempt, started_ms));
        let body = match content.and_then(|content| content.for_fcm(delivery.token(), occasion)) {
            Ok(body) => Bytes::from(body),
            Err(error) => return provider::unfit(error),
        };
        let build = |_| {
            let mut request = post_json(self.client.uri.clone(), body.clone(), 1);
            request.headers_mut().insert(AUTHORIZATION, authorization.clone());
            Ok(request)
        };
        let judge = |reply: &Reply| {
            let verdict = verdict::judge(reply, attempt.lane, started_ms);
            if reply.status == StatusCode::UNAUTHORIZED && verdict.blame != Blame::Request {
                self.access.note_refusal(&authorization);
            }
            provider::warn_of(&self.client.warnings, reply, &verdict);
            verdict
        };
        let verdict = self.client.attempt(&attempt, build, judge).await;
        let verdict = provider::condemn_if_garbled(delivery.token(), verdict, started_ms);
        verdict::with_least_wait(verdict, self.config.error_wait_ms[attempt.lane])
    }
}
