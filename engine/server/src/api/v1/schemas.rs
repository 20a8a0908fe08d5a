//! Describes what the core reads and writes by hand. Tests hold the two together.
#![expect(dead_code, reason = "only their schemas are used")]

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::Value;
use utoipa::ToSchema;

use crate::api::{Name, Time};

#[derive(ToSchema)]
#[schema(rename_all = "snake_case")]
pub enum Lane {
    Critical,
    Normal,
    Bulk,
}

/// It needs `user` or `users`. A null means absent, and an unknown field is an error.
#[derive(ToSchema)]
pub struct Message {
    user: Option<Name>,
    users: Option<Vec<Recipient>>,
    /// A repeat of (tenant, user, id) within the dedup window is dropped.
    id: Option<Name>,
    /// The default is `normal`.
    lane: Option<Lane>,
    title: Option<String>,
    body: Option<String>,
    /// The title and body in other languages, by BCP 47 tag. The user's `locale` picks one.
    locales: Option<BTreeMap<String, Translation>>,
    #[schema(value_type = Option<Object>)]
    data: Option<Value>,
    /// In place of `title` and `body`: one of the config's templates.
    template: Option<String>,
    #[schema(value_type = Option<Object>)]
    params: Option<Value>,
    /// A tenant's key decides it.
    tenant: Option<String>,
    campaign: Option<String>,
    scene: Option<String>,
    channel: Option<String>,
    send_at: Option<Time>,
    /// In place of `send_at`: a duration such as `90s`.
    delay: Option<String>,
    expires_at: Option<Time>,
    /// In place of `expires_at`: a duration from when it is due. The default is `24h`.
    ttl: Option<String>,
    /// In place of the user's devices: tokens on the message's channel.
    tokens: Option<Vec<String>>,
    options: Option<Options>,
    /// A repeat of an id is dropped only if this is the same too.
    resend: Option<Name>,
}

#[derive(ToSchema)]
#[serde(untagged)]
pub enum Messages {
    One(Box<Message>),
    Many(Vec<Message>),
}

/// A part that is left out is the message's own.
#[derive(ToSchema)]
struct Translation {
    title: Option<String>,
    body: Option<String>,
}

/// A message with no recipient and no time. The default `lane` is `bulk`.
#[derive(ToSchema)]
pub struct CampaignMessage {}

/// A user, with the fields of their settings.
#[derive(ToSchema)]
pub struct User {
    user: Name,
}

/// For APNs and FCM.
#[derive(ToSchema)]
struct Options {
    sound: Option<String>,
    badge: Option<u32>,
    category: Option<String>,
    thread_id: Option<String>,
    collapse_id: Option<String>,
    /// A URL.
    image: Option<String>,
    /// `high` or `normal`. The default goes by the lane.
    priority: Option<String>,
    /// `headers`, and a `payload` that is merged into the one that is built.
    #[schema(value_type = Option<Object>)]
    apns: Option<Value>,
    /// Fields of FCM's `message`, merged into those that are built.
    #[schema(value_type = Option<Object>)]
    fcm: Option<Value>,
}

#[derive(ToSchema, serde::Serialize)]
#[serde(untagged)]
pub enum Recipient {
    Plain(Name),
    WithParams {
        user: Name,
        /// These win over the message's.
        #[schema(value_type = Option<Object>)]
        params: Option<Value>,
    },
}

#[derive(ToSchema)]
pub struct Accepted {
    /// How many recipients.
    accepted: usize,
    /// One for each message, in order.
    ids: Vec<String>,
}

#[derive(ToSchema)]
#[schema(rename_all = "snake_case")]
pub enum Split {
    Lucky,
    Equal,
}

#[derive(Serialize, ToSchema)]
#[serde(tag = "result", rename_all = "snake_case")]
pub enum GrabResult {
    Granted,
    Busy,
    SoldOut,
    Expired,
}
