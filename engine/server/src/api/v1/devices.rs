//! A user's devices, and the passing of a token from one user to the next.
//!
//! The store lists, for each token, the users who may have it. A user is entered there before the
//! token is theirs, and struck out only after it has been taken from them. So whatever fails
//! half-way, the next to register it finds them.

use std::collections::BTreeMap;

use corelane_core::Lane;
use corelane_core::device::{self, DeviceChange, DeviceKey, check_token};
use corelane_core::dispatch::{Reply, Request};
use corelane_core::fatigue::SettingsPatch;
use corelane_core::identity::UserKey;
use corelane_core::limits::DEVICES;
use corelane_core::policy::Policy;
use corelane_core::user::Registration;
use corelane_runtime::{self as runtime, clock};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::users::{self, Settings};
use crate::api::{Api, ApiResult, Call, Problem, no_content};
use crate::query_worker::HolderChange;

/// How many users' tokens are looked at between two chances for the shard's other work.
const STEP_USERS: usize = 256;

#[derive(Deserialize, Serialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Device {
    pub channel: String,
    pub token: String,
}

impl Device {
    /// `place` is where the request has it, such as `devices[0].`.
    pub(super) fn checked(self, policy: &Policy, place: &str) -> ApiResult<device::Device> {
        let Device { channel, token } = self;
        let invalid = |field, problem: &str| Problem::invalid(&format!("{place}{field}"), problem);
        if policy.channel_named(&channel).is_none() {
            return Err(invalid("channel", &format!("there is no channel named {channel:.256?}")));
        }
        check_token(&token).map_err(|problem| invalid("token", &problem))?;
        let token = clean_token(policy, &channel, &token).map_err(|it| invalid("token", it))?;
        // It would name an FCM topic, and an app could have one user's messages sent to all.
        if token.starts_with('/') {
            return Err(invalid("token", "a device's token must not start with `/`"));
        }
        Ok(device::Device { channel, token, registered_ms: clock::wall_ms() })
    }
}

fn clean_token(policy: &Policy, channel: &str, token: &str) -> Result<String, &'static str> {
    let provider = policy.channel_named(channel).and_then(|it| policy.channels[it].provider);
    provider.map_or(Ok(token.into()), |provider| provider.clean_token(token)).map(String::from)
}

pub(super) fn checked_list(given: Vec<Device>, policy: &Policy) -> ApiResult<Vec<device::Device>> {
    if given.len() > DEVICES {
        return Err(Problem::invalid("devices", format!("a user may have {DEVICES}")));
    }
    let checked = |(at, it): (_, Device)| it.checked(policy, &format!("devices[{at}]."));
    given.into_iter().enumerate().map(checked).collect()
}

/// Changes a user's settings. Once it returns, no other user has a token that it names.
pub(super) async fn register_one(
    api: &Api,
    user: UserKey,
    patch: SettingsPatch,
) -> ApiResult<Reply> {
    let tokens = tokens_of(user, &patch).collect();
    taking_tokens(api, tokens, api.ask_owner(user, Request::ChangeSettings(patch))).await
}

/// The same for many, in order.
pub(super) async fn register_many(
    api: &Api,
    mut changes: Vec<(UserKey, SettingsPatch)>,
) -> ApiResult<()> {
    // Only a token's last user gets it at all, or one that many share would have a long list.
    let mut last_users = BTreeMap::new();
    for step in changes.rchunks_mut(STEP_USERS) {
        for (user, patch) in step.iter_mut().rev() {
            let mut keeps =
                |it: &device::Device| last_users.entry(it.key()).or_insert(*user) == user;
            if let Some(DeviceChange::Replace(all)) = &mut patch.devices {
                all.retain(&mut keeps);
            }
            patch.devices.take_if(|it| matches!(it, DeviceChange::Add(one) if !keeps(one)));
        }
        runtime::rest_after_steps(Lane::Bulk, 1).await;
    }
    // In this order, each batch of them is in few of the store's pages.
    let tokens = last_users.into_iter().map(|(token, user)| (user, token)).collect();
    taking_tokens(api, tokens, change_users(api, changes.into_iter())).await
}

fn tokens_of(user: UserKey, patch: &SettingsPatch) -> impl Iterator<Item = (UserKey, DeviceKey)> {
    let devices = match &patch.devices {
        Some(DeviceChange::Replace(all)) => &all[..],
        Some(DeviceChange::Add(one)) => std::slice::from_ref(one),
        Some(DeviceChange::Remove(_)) | None => &[],
    };
    devices.iter().map(move |device| (user, device.key()))
}

async fn change_users(
    api: &Api,
    changes: impl Iterator<Item = (UserKey, SettingsPatch)>,
) -> ApiResult<()> {
    let changes = changes.map(|(user, patch)| (user.partition, (user.digest, patch)));
    api.ask_owners(changes, Request::ChangeUsers).await.map(drop).map_err(Problem::half_done)
}

/// Runs the change that gives users these tokens, and takes each from all but its latest holder.
async fn taking_tokens<T>(
    api: &Api,
    tokens: Vec<(UserKey, DeviceKey)>,
    change: impl Future<Output = ApiResult<T>>,
) -> ApiResult<T> {
    api.change_holders(tokens.iter().map(|&(user, it)| (it, HolderChange::Add(user)))).await?;
    let changed = change.await?;
    take_from_others(api, &tokens).await.map(|()| changed).map_err(Problem::half_done)
}

async fn take_from_others(api: &Api, tokens: &[(UserKey, DeviceKey)]) -> ApiResult<()> {
    let lists = api.change_holders(tokens.iter().map(|&(_, it)| (it, HolderChange::None))).await?;
    let (mut losers, mut struck) = (Vec::new(), Vec::new());
    for (&(user, token), mut earlier) in tokens.iter().zip(lists) {
        // Someone else has registered it since, and may have come for it too soon.
        if earlier.pop().is_none_or(|latest| latest.user != user) {
            losers.push((user, token));
        }
        losers.extend(earlier.iter().map(|holder| (holder.user, token)));
        struck.extend(earlier.into_iter().map(|holder| (token, HolderChange::Remove(holder))));
    }
    change_users(api, losers.into_iter().map(|(user, token)| (user, removal(token)))).await?;
    api.change_holders(struck.into_iter()).await.map(drop)
}

fn removal(token: DeviceKey) -> SettingsPatch {
    SettingsPatch { devices: Some(DeviceChange::Remove(token)), ..Default::default() }
}

/// Register a device. Needs the `users` right
///
/// The token is taken from any other user who has it. Past 32, the user's oldest goes.
#[utoipa::path(
    post,
    path = "/v1/users/{user}/devices",
    request_body = Device,
    responses((status = 200, description = "Durable, and in force", body = Settings)),
)]
pub async fn add_device(mut call: Call<'_>) -> ApiResult {
    let user = call.name("user")?;
    let device = call.json::<Device>().await?.checked(call.policy, "")?;
    let (key, devices) = (call.api.key_of(&user), Some(DeviceChange::Add(device)));
    let registration = Some(Registration { name: user, ..Default::default() });
    let patch = SettingsPatch { devices, registration, ..Default::default() };
    users::show(register_one(call.api, key, patch).await?)
}

/// Remove a device. Needs the `users` right
#[utoipa::path(
    delete,
    path = "/v1/users/{user}/devices/{channel}/{token}",
    responses((status = 204, description = "The user does not have it, or no longer")),
)]
pub async fn remove_device(call: Call<'_>) -> ApiResult {
    let (user, channel, token) = (call.name("user")?, call.name("channel")?, call.text("token")?);
    // A token that was stored before tokens were cleaned is found as it was spelled.
    let cleaned = clean_token(call.policy, &channel, &token).ok().filter(|it| *it != token);
    for token in cleaned.into_iter().chain([token]) {
        let request = Request::ChangeSettings(removal(DeviceKey::new(&channel, &token)));
        call.api.ask_owner(call.api.key_of(&user), request).await?;
    }
    Ok(no_content())
}
