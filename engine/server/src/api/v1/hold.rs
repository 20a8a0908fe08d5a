//! `/v1/hold`: after a restore from a backup, nothing is sent until an admin says so.

use corelane_core::control::Directive;
use serde::Serialize;
use utoipa::ToSchema;

use crate::api::{ApiResult, Call, ok};

#[derive(Serialize, ToSchema)]
struct Hold {
    /// Whether all sends wait, because the database was restored from a backup.
    held: bool,
}

/// Tell whether sends are held after a restore. For admins
#[utoipa::path(
    get,
    path = "/v1/hold",
    responses((status = 200, description = "As it is in force on this node", body = Hold)),
)]
pub async fn read_hold(call: Call<'_>) -> ApiResult {
    ok(&Hold { held: call.api.node.is_held() })
}

/// Let sends go on after a restore. For admins
#[utoipa::path(
    delete,
    path = "/v1/hold",
    responses((status = 200, description = "Durable, and in force on all nodes within a second", body = Hold)),
)]
pub async fn lift_hold(call: Call<'_>) -> ApiResult {
    call.api.direct(Directive::Hold { is_held: false }).await?;
    ok(&Hold { held: false })
}
