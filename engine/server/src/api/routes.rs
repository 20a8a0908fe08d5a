//! Every route of the API.
//!
//! To add one, write its handler with a `#[utoipa::path]` attribute, and list it here. The router
//! and the OpenAPI description both take the method, the path and the query from that attribute.

use strum::VariantArray;

use super::budget::Pool::{Batches, Control, Queries};
use super::router::{Handler, Route};
use super::v1::campaigns::{audiences, breakdown, listing, orders, outcomes, progress, recipients};
use super::v1::*;
use super::{gorush, service};
use crate::config::Right;

// Any one of the rights opens a route to a tenant.
const ADMIN: &[Right] = &[];
const SEND: &[Right] = &[Right::Send];
const USERS: &[Right] = &[Right::Users];
const FUNDS: &[Right] = &[Right::Funds];
const ENVELOPES: &[Right] = &[Right::Envelopes];
const MONEY: &[Right] = &[Right::Funds, Right::Envelopes];

/// Takes the handler, the rights, and the pool that a request is charged to for as long as it
/// takes. Messages and money name no pool, since their handlers charge by size.
macro_rules! route {
    ($module:ident::$name:ident, open) => {
        route!($module::$name, &[], None, Handler::Open($module::$name))
    };
    ($module:ident::$name:ident, $rights:expr, $pool:expr) => {
        route!($module::$name, $rights, $pool, Handler::Boxed(|it| Box::pin($module::$name(it))))
    };
    ($module:ident::$name:ident, $rights:expr, $pool:expr, $handler:expr) => {{
        #[derive(utoipa::OpenApi)]
        #[openapi(paths($module::$name))]
        struct Description;
        let describe = <Description as utoipa::OpenApi>::openapi;
        Route { describe, rights: $rights, pool: $pool, handler: $handler }
    }};
}

/// `Allow` lists a path's methods in this order.
pub fn all() -> Vec<Route> {
    vec![
        route!(messages::send, SEND, None),
        route!(previews::preview, SEND, Some(Queries)),
        route!(previews::read_template, SEND, Some(Queries)),
        route!(trace::read_trace, SEND, Some(Queries)),
        route!(failures::list_failures, SEND, Some(Queries)),
        route!(failures::resend, SEND, Some(Queries)),
        route!(recalls::recall, SEND, Some(Control)),
        route!(receipts::receive, SEND, Some(Queries)),
        route!(stats::read_stats, SEND, Some(Queries)),
        route!(listing::list_campaigns, SEND, Some(Queries)),
        route!(progress::read_campaign, SEND, Some(Queries)),
        route!(orders::put_campaign, SEND, Some(Control)),
        route!(orders::pause_campaign, SEND, Some(Control)),
        route!(orders::resume_campaign, SEND, Some(Control)),
        route!(outcomes::export_outcomes, SEND, Some(Batches)),
        route!(recipients::add_recipients, SEND, Some(Batches)),
        route!(breakdown::read_breakdown, SEND, Some(Queries)),
        route!(audiences::count_audience, SEND, Some(Batches)),
        route!(overview::read_dedup, SEND, Some(Queries)),
        route!(gorush::gorush_push, SEND, None),
        route!(gorush::gorush_statistics, SEND, None),
        route!(user_lists::list_users, USERS, Some(Queries)),
        route!(user_lists::import_users, USERS, Some(Batches)),
        route!(users::read_user, USERS, Some(Queries)),
        route!(users::change_user, USERS, Some(Queries)),
        route!(users::erase_user, USERS, Some(Queries)),
        route!(devices::add_device, USERS, Some(Queries)),
        route!(devices::remove_device, USERS, Some(Queries)),
        route!(accounts::deposit, FUNDS, None),
        route!(accounts::withdraw, FUNDS, None),
        route!(accounts::read_balance, MONEY, None),
        route!(accounts::read_statement, MONEY, Some(Queries)),
        route!(reconciliation::reconcile, FUNDS, Some(Queries)),
        route!(envelopes::send_envelope, ENVELOPES, None),
        route!(envelopes::read_envelope, ENVELOPES, None),
        route!(claims::grab, ENVELOPES, None),
        route!(claims::open, ENVELOPES, None),
        route!(tenants::list_tenants, ADMIN, Some(Control)),
        route!(tenants::read_limits, ADMIN, Some(Control)),
        route!(tenants::change_limits, ADMIN, Some(Control)),
        route!(hold::read_hold, ADMIN, Some(Control)),
        route!(hold::lift_hold, ADMIN, Some(Control)),
        route!(overview::read_overview, ADMIN, Some(Control)),
        route!(overview::read_cluster, ADMIN, Some(Control)),
        route!(whoami::read_identity, Right::VARIANTS, Some(Queries)),
        route!(service::health, open),
        route!(service::readiness, open),
        route!(service::metrics, open),
        route!(service::description, open),
        route!(service::dashboard, open),
    ]
}
