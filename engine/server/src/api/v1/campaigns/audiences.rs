//! An audience as JSON, and `POST /v1/audiences/count`.

use corelane_core::Lane;
use corelane_core::campaign;
use corelane_core::dispatch::{CampaignRequest, Reply, Request};
use corelane_core::identity::UserKey;
use corelane_core::user::clean_tags;
use corelane_runtime as runtime;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::OfTenant;
use crate::api::v1::user_lists::UserCount;
use crate::api::{Api, ApiResult, Call, Problem, ok};

/// `"all"` registered users, those with certain tags, or a `"list"` that is uploaded.
#[derive(Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Audience {
    All,
    List,
    #[serde(deserialize_with = "tag_filter")]
    Tags(TagFilter),
}

/// A user must meet each list that is not empty, and one must not be.
#[derive(Default, Deserialize, Serialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TagFilter {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    all: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    any: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    none: Vec<String>,
}

/// Serde would also fill a struct from an array.
fn tag_filter<'de, D: Deserializer<'de>>(field: D) -> Result<TagFilter, D::Error> {
    match Value::deserialize(field)? {
        lists @ Value::Object(_) => TagFilter::deserialize(lists).map_err(D::Error::custom),
        _ => Err(D::Error::custom(r#"must be an object with the lists "all", "any" or "none""#)),
    }
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct AudienceQuestion {
    audience: Audience,
}

impl Audience {
    pub fn checked(self) -> ApiResult<campaign::Audience> {
        let TagFilter { all, any, none } = match self {
            Audience::All => return Ok(campaign::Audience::Registered(Default::default())),
            Audience::List => return Ok(campaign::Audience::List),
            Audience::Tags(filter) => filter,
        };
        let clean = |list, tags| {
            clean_tags(tags).map_err(|it| Problem::invalid(&format!("audience.tags.{list}"), it))
        };
        let (all, any, none) = (clean("all", all)?, clean("any", any)?, clean("none", none)?);
        // A program whose list came out empty must not reach everybody.
        if all.is_empty() && any.is_empty() && none.is_empty() {
            return Err(Problem::invalid(
                "audience.tags",
                r#"names no tag; for all users, give "all""#,
            ));
        }
        Ok(campaign::Audience::Registered(campaign::TagFilter { all, any, none }))
    }
}

impl From<campaign::Audience> for Audience {
    fn from(audience: campaign::Audience) -> Audience {
        match audience {
            campaign::Audience::List => Audience::List,
            campaign::Audience::Registered(filter) if filter == Default::default() => Audience::All,
            campaign::Audience::Registered(campaign::TagFilter { all, any, none }) => {
                Audience::Tags(TagFilter { all, any, none })
            }
        }
    }
}

pub async fn count_in(api: &Api, partition: u32, filter: &campaign::TagFilter) -> ApiResult<u64> {
    let (mut count, mut next) = (0, Some(0));
    while let Some(from) = next {
        runtime::rest_after_steps(Lane::Bulk, 2).await;
        let request = Request::Campaign(CampaignRequest::Count { filter: filter.clone(), from });
        match api.ask_owner(UserKey::of_partition(partition), request).await? {
            Reply::Counted { users, next: after } => {
                (count, next) = (count + u64::from(users), after)
            }
            _ => return Err(Problem::wrong_reply()),
        }
    }
    Ok(count)
}

/// Count the users whom an audience would take now
#[utoipa::path(
    post,
    path = "/v1/audiences/count",
    params(OfTenant),
    request_body = AudienceQuestion,
    responses((status = 200, description = "Before caps and opt-outs", body = UserCount)),
)]
pub async fn count_audience(mut call: Call<'_>) -> ApiResult {
    call.caller.scope(call.query::<OfTenant>()?.tenant)?;
    let AudienceQuestion { audience } = call.json().await?;
    let campaign::Audience::Registered(filter) = audience.checked()? else {
        return Err(Problem::invalid(
            "audience",
            "a list's size is its campaign's `audience_size`",
        ));
    };
    let counts = call.api.for_each_partition(async |it| count_in(call.api, it, &filter).await);
    ok(&UserCount { users: counts.await?.into_iter().sum() })
}
