//! A user's devices, and the passing of a token from one user to the next.
//!
//! The store lists, for each token, the users who may have it. A user is entered there before the
//! token is theirs, and struck out only after it has been taken from them. So whatever fails
//! half-way, the next to register it finds them.

use corelane_core::device::{self, DeviceChange, DeviceKey, check_token};
use corelane_core::dispatch::{Reply, Request};
use corelane_core::fatigue::SettingsPatch;
use corelane_core::identity::UserKey;
use corelane_core::limits::DEVICES;
use corelane_core::policy::Policy;
use corelane_runtime::clock;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::users::{self, Settings};
use crate::api::{Api, ApiResult, Call, Problem, no_content};
use crate::query_worker::{Holder, HolderChange};

#[derive(Deserialize, Serialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Device {
    pub channel: String,
    pub token: String,
}

impl Device {
    /// `place` is where the request has it, such as `devices[0].`.
    fn checked(self, policy: &Policy, place: &str) -> ApiResult<device::Device> {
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
pub(super) async fn register(api: &Api, user: &str, patch: SettingsPatch) -> ApiResult<Reply> {
    let user = api.key_of(user);
    let tokens = match &patch.devices {
        Some(DeviceChange::Replace(all)) => all.iter().map(device::Device::key).collect(),
        Some(DeviceChange::Add(one)) => vec![one.key()],
        Some(DeviceChange::Remove(_)) | None => Vec::new(),
    };
    api.change_holders(&tokens, HolderChange::Add(user)).await?;
    let reply = api.ask_owner(user, Request::ChangeSettings(patch)).await?;
    let lists =
        api.change_holders(&tokens, HolderChange::None).await.map_err(Problem::half_done)?;
    let is_contested = |list: &[Holder]| !matches!(list, [only] if only.user == user);
    for (token, _) in tokens.into_iter().zip(lists).filter(|(_, list)| is_contested(list)) {
        take_from_others(api, user, token).await.map_err(Problem::half_done)?;
    }
    Ok(reply)
}

async fn take_from_others(api: &Api, user: UserKey, token: DeviceKey) -> ApiResult<()> {
    // Read anew, since the user's other tokens may have taken a while.
    let mut earlier = api.change_holders(&[token], HolderChange::None).await?.concat();
    // Someone else has registered it since, and may have come for it too soon.
    if earlier.pop().is_none_or(|latest| latest.user != user) {
        take_from(api, user, token).await?;
    }
    for holder in earlier {
        take_from(api, holder.user, token).await?;
        api.change_holders(&[token], HolderChange::Remove(holder)).await?;
    }
    Ok(())
}

async fn take_from(api: &Api, user: UserKey, token: DeviceKey) -> ApiResult<Reply> {
    let patch = SettingsPatch { devices: Some(DeviceChange::Remove(token)), ..Default::default() };
    api.ask_owner(user, Request::ChangeSettings(patch)).await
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
    let patch = SettingsPatch { devices: Some(DeviceChange::Add(device)), ..Default::default() };
    users::show(register(call.api, &user, patch).await?)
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
        take_from(call.api, call.api.key_of(&user), DeviceKey::new(&channel, &token)).await?;
    }
    Ok(no_content())
}
