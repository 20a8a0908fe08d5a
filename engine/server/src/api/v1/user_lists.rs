//! `/v1/users`: many users at once, in or out.

use corelane_core::dispatch::{Reply, Request};
use corelane_core::identity::UserKey;
use corelane_core::limits::REQUEST_MESSAGES;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::devices::register_many;
use super::schemas;
use super::users::Settings;
use crate::api::{ApiResult, Call, Name, Problem, batch, cursor, ok, page_size, parse};

/// A page ends early once its users take about this much.
const PAGE_BYTES: usize = 4 << 20;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Mode {
    /// Checks them all, and changes nothing.
    check: Option<bool>,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Paging {
    /// Users in a page: 100 by default, and at most 1,000.
    limit: Option<usize>,
    /// The `next` of the page before.
    after: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct UserCount {
    pub users: u64,
}

#[derive(Serialize, ToSchema)]
struct UserPage {
    #[schema(value_type = Vec<schemas::User>)]
    users: Vec<Settings>,
    /// Present while more may follow, even after a short page.
    next: Option<String>,
}

/// Change many users. Needs the `users` right
///
/// The changes are made in order. After a 4xx, none was made. The request is safe to repeat.
#[utoipa::path(
    post,
    path = "/v1/users",
    params(Mode),
    request_body(
        description = "An array of users, or one a line",
        content((Vec<schemas::User> = "application/json"), (schemas::User = "application/x-ndjson")),
    ),
    responses((status = 200, description = "All are durable, and in force", body = UserCount)),
)]
pub async fn import_users(mut call: Call<'_>) -> ApiResult {
    let (Mode { check }, (body, _charge)) = (call.query()?, batch::read_body(&mut call).await?);
    let changes = batch::items(&body, ("user", REQUEST_MESSAGES), |json| {
        let mut settings: Settings = parse(json.as_bytes(), "it")?;
        let Name(user) =
            settings.user.take().ok_or_else(|| Problem::invalid("user", "is required"))?;
        Ok((call.api.key_of(&user), settings.into_patch(user, call.policy)?))
    });
    let changes = changes.await?;
    drop(body);
    let count = UserCount { users: changes.len() as u64 };
    if check != Some(true) {
        register_many(call.api, changes).await?;
    }
    ok(&count)
}

/// List the registered users. Needs the `users` right
#[utoipa::path(
    get,
    path = "/v1/users",
    params(Paging),
    responses((status = 200, description = "Each can be imported as it is", body = UserPage)),
)]
pub async fn list_users(call: Call<'_>) -> ApiResult {
    let Paging { limit, after } = call.query()?;
    let read_cursor = |text: &str| {
        let (partition, row) = text.split_once('.')?;
        Some((partition.parse::<u32>().ok()?, row.parse::<u32>().ok()?))
    };
    let (mut partition, mut from) = cursor("after", after, read_cursor)?.unwrap_or_default();
    let (limit, partitions) = (page_size(limit)?, call.api.node.partitions());
    let (mut users, mut bytes) = (Vec::new(), 0);
    while partition < partitions && users.len() < limit && bytes < PAGE_BYTES {
        let request = Request::ListUsers { from, most: limit - users.len() };
        let Reply::Users(some, next) =
            call.api.ask_owner(UserKey::of_partition(partition), request).await?
        else {
            return Err(Problem::wrong_reply());
        };
        bytes += postcard::experimental::serialized_size(&some).unwrap_or(0);
        users.extend(some.into_iter().map(|(name, user)| Settings::new(Some(Name(name)), user)));
        (partition, from) = next.map_or((partition + 1, 0), |row| (partition, row));
    }
    ok(&UserPage { users, next: (partition < partitions).then(|| format!("{partition}.{from}")) })
}
