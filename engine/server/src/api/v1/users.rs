//! `/v1/users/{user}`: a user's time zone, quiet hours, opt-outs, devices, locale and tags.

use corelane_content::clean_locale;
use corelane_core::PerLane;
use corelane_core::device::{self, DeviceChange};
use corelane_core::dispatch::{Reply, Request, User};
use corelane_core::fatigue::{self, SettingsPatch, Zone};
use corelane_core::limits::OPT_OUTS;
use corelane_core::policy::Policy;
use corelane_core::user::{Attributes, Registration, clean_tags};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::devices::{Device, checked_list, register_one};
use crate::api::{ApiResult, Call, Name, Problem, given, no_content, ok};

/// In a request, a field that is left out is kept, and a null clears it.
#[derive(Deserialize, Serialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    /// Only in a list of users.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(ignore)]
    pub(super) user: Option<Name>,
    /// An IANA name, such as `Asia/Shanghai`.
    #[serde(default, deserialize_with = "given")]
    #[schema(value_type = Option<String>)]
    timezone: Option<Option<Zone>>,
    #[serde(default, deserialize_with = "given")]
    #[schema(value_type = Option<QuietHours>)]
    quiet_hours: Option<Option<QuietHours>>,
    #[serde(default, deserialize_with = "opt_out")]
    #[schema(value_type = Option<OptOut>)]
    opt_out: Option<Option<OptOut>>,
    /// Replaces the user's list. Each token is taken from any other user who has it.
    #[serde(default, deserialize_with = "given")]
    #[schema(value_type = Option<Vec<Device>>)]
    devices: Option<Option<Vec<Device>>>,
    /// In place of `devices`: adds one, and keeps the others.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(write_only)]
    device: Option<Device>,
    /// A BCP 47 tag, such as `de-AT`.
    #[serde(default, deserialize_with = "given")]
    #[schema(value_type = Option<String>)]
    locale: Option<Option<String>>,
    /// Replaces the user's list.
    #[serde(default, deserialize_with = "given")]
    #[schema(value_type = Option<Vec<String>>)]
    tags: Option<Option<Vec<String>>>,
}

/// They defer `normal` and `bulk`. A start equal to the end means none.
#[derive(Deserialize, Serialize, ToSchema)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = r#"must be {"start", "end"}, or read like "22:00-08:00""#
)]
enum QuietHours {
    Span {
        start: String,
        end: String,
    },
    /// Such as `22:00-08:00`.
    Text(String),
}

/// Each list replaces the stored one. One that is left out is kept.
#[derive(Default, Deserialize, Serialize, ToSchema)]
#[serde(default, deny_unknown_fields, expecting = r#"{"scenes": [...], "tenants": [...]}"#)]
struct OptOut {
    #[serde(deserialize_with = "given")]
    #[schema(value_type = Option<Vec<Name>>)]
    scenes: Option<Option<Vec<Name>>>,
    #[serde(deserialize_with = "given")]
    #[schema(value_type = Option<Vec<Name>>)]
    tenants: Option<Option<Vec<Name>>>,
}

/// Serde would also fill a struct from an array.
fn opt_out<'de, D: Deserializer<'de>>(field: D) -> Result<Option<Option<OptOut>>, D::Error> {
    match Value::deserialize(field)? {
        Value::Array(_) => Err(D::Error::custom(r#"must be {"scenes": [...], "tenants": [...]}"#)),
        other => given(other).map_err(D::Error::custom),
    }
}

fn registration(
    name: String,
    locale: Option<Option<String>>,
    tags: Option<Option<Vec<String>>>,
) -> ApiResult<Registration> {
    let clean = |given: Option<String>| given.map_or(Ok(String::new()), |it| clean_locale(&it));
    let tags = tags.map(|given| clean_tags(given.unwrap_or_default())).transpose();
    Ok(Registration {
        name,
        locale: locale.map(clean).transpose().map_err(|rule| Problem::invalid("locale", rule))?,
        tags: tags.map_err(|problem| Problem::invalid("tags", problem))?,
    })
}

impl Settings {
    pub(super) fn into_patch(self, user: String, policy: &Policy) -> ApiResult<SettingsPatch> {
        let devices = match (self.devices, self.device) {
            (Some(_), Some(_)) => {
                return Err(Problem::invalid("device", "is not for use with `devices`"));
            }
            (Some(all), None) => {
                Some(DeviceChange::Replace(checked_list(all.unwrap_or_default(), policy)?))
            }
            (None, Some(one)) => Some(DeviceChange::Add(one.checked(policy, "device.")?)),
            (None, None) => None,
        };
        let hours = |hours| match hours {
            QuietHours::Span { start, end } => fatigue::QuietHours::new(&start, &end),
            QuietHours::Text(text) => text.parse(),
        };
        let quiet_hours = self.quiet_hours.map(|given| given.map(hours).transpose()).transpose();
        let cleared = || OptOut { scenes: Some(None), tenants: Some(None) };
        let opt_out = self.opt_out.map(|given| given.unwrap_or_else(cleared)).unwrap_or_default();
        let names = |given: Option<Vec<Name>>| match given.unwrap_or_default() {
            names if names.len() <= OPT_OUTS => Ok(names.into_iter().map(Into::into).collect()),
            _ => Err(Problem::invalid("opt_out", format!("a list may have {OPT_OUTS} names"))),
        };
        Ok(SettingsPatch {
            zone: self.timezone,
            quiet_hours: quiet_hours.map_err(|problem| Problem::invalid("quiet_hours", problem))?,
            opted_out_scenes: opt_out.scenes.map(names).transpose()?,
            opted_out_tenants: opt_out.tenants.map(names).transpose()?,
            devices,
            registration: Some(registration(user, self.locale, self.tags)?),
        })
    }

    pub(super) fn new(
        user: Option<Name>,
        User { settings, devices, attributes }: User,
    ) -> Settings {
        let Attributes { locale, tags } = attributes;
        let fatigue::OptOut { scenes, tenants } = *settings.opt_out.unwrap_or_default();
        let [scenes, tenants] =
            [scenes, tenants].map(|all| Some(Some(all.into_iter().map(Name).collect())));
        let hours = |hours: fatigue::QuietHours| QuietHours::Span {
            start: hours.start.to_string(),
            end: hours.end.to_string(),
        };
        let device = |it: device::Device| Device { channel: it.channel, token: it.token };
        Settings {
            user,
            timezone: Some(settings.zone),
            quiet_hours: Some(settings.quiet_hours.map(hours)),
            opt_out: Some(Some(OptOut { scenes, tenants })),
            devices: Some(Some(devices.into_iter().map(device).collect())),
            device: None,
            locale: Some((!locale.is_empty()).then_some(locale)),
            tags: Some(Some(tags)),
        }
    }
}

pub(super) fn show(owners_reply: Reply) -> ApiResult {
    match owners_reply {
        Reply::Settings(user) => ok(&Settings::new(None, *user)),
        _ => Err(Problem::wrong_reply()),
    }
}

/// Read a user's settings. Needs the `users` right
#[utoipa::path(
    get,
    path = "/v1/users/{user}",
    responses((status = 200, description = "Empty for an unknown user", body = Settings)),
)]
pub async fn read_user(call: Call<'_>) -> ApiResult {
    show(call.api.ask_owner(call.api.key_of(&call.name("user")?), Request::ReadSettings).await?)
}

/// Change a user's settings. Needs the `users` right
#[utoipa::path(
    put,
    path = "/v1/users/{user}",
    request_body = Settings,
    responses((status = 200, description = "Durable, and in force", body = Settings)),
)]
pub async fn change_user(mut call: Call<'_>) -> ApiResult {
    let user = call.name("user")?;
    let settings: Settings = call.json().await?;
    if settings.user.is_some() {
        return Err(Problem::invalid("user", "belongs in the path"));
    }
    let key = call.api.key_of(&user);
    show(register_one(call.api, key, settings.into_patch(user, call.policy)?).await?)
}

/// Erase a user. Needs the `users` right
///
/// The settings, tags, devices, trace and failures go, and no message that was accepted earlier leaves.
#[utoipa::path(
    delete,
    path = "/v1/users/{user}",
    responses((status = 204, description = "Erased. Money, and what counts toward caps, are kept")),
)]
pub async fn erase_user(call: Call<'_>) -> ApiResult {
    let user = call.api.key_of(&call.name("user")?);
    call.api.ask_owner(user, Request::Erase(PerLane::default())).await.map(|_| no_content())
}
