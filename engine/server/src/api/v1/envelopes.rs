//! `/v1/envelopes`: sending one, and reading it.

use corelane_core::message::FieldError;
use corelane_ledger::envelope::{Ending, Members, Share, Terms};
use corelane_ledger::limits::{CLAIMS_PER_READ, ENVELOPE_BYTES, MEMBERS};
use corelane_ledger::request::{Contents, Operation, Reply, Request};
use corelane_ledger::{Key, Split};
use corelane_runtime as runtime;
use http::StatusCode;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;
use utoipa::{IntoParams, ToSchema};

use super::money::{Amount, ask, duration, envelope_in_path, failure, tenant_of};
use super::schemas;
use crate::api::{ApiResult, Call, Name, Pool, Problem, Time, reply, respond};
use crate::config::Envelopes;

/// Members that are hashed between two chances for the shard's other work.
const MEMBERS_PER_STEP: usize = 1024;
const TOO_MANY_CLAIMS: &str =
    "too many claims are being read at once; ask for some with `offset` and `limit`";

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewEnvelope {
    /// Remembered for good, for this tenant and sender.
    id: Name,
    sender: Name,
    /// Of all shares together.
    amount: Amount,
    shares: u64,
    #[schema(value_type = Option<schemas::Split>)]
    split: Option<Split>,
    /// A duration, such as `90s`.
    expires_in: Option<String>,
    /// Only these may claim a share.
    #[serde(default, deserialize_with = "some_names")]
    members: Option<Vec<Name>>,
    /// For admins.
    tenant: Option<Name>,
}

#[derive(Serialize, ToSchema)]
struct Sent {
    envelope: String,
    expires_at: Time,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Span {
    /// Claims to leave out at the start.
    offset: Option<u32>,
    /// All by default.
    limit: Option<u32>,
}

#[derive(Serialize, ToSchema)]
struct Envelope {
    sender: String,
    amount: u64,
    shares: u32,
    #[schema(value_type = schemas::Split)]
    split: Split,
    /// `open`, `sold_out` or `expired`.
    state: &'static str,
    sent_at: Time,
    expires_at: Time,
    /// The money that is still in it.
    remaining: u64,
    refunded: u64,
    /// The user with the largest share, once it is sold out. Of equals, the earliest.
    luckiest: Option<String>,
    /// How many claims it has, listed or not.
    claimed: u32,
    claims: Vec<Claim>,
}

#[derive(Serialize, ToSchema)]
struct Claim {
    user: String,
    amount: u64,
    at: Time,
}

impl NewEnvelope {
    async fn terms(&self, config: &Envelopes) -> ApiResult<Terms> {
        let shares = u32::try_from(self.shares).ok().filter(|&shares| shares > 0);
        let shares = shares.ok_or_else(|| too_many_shares(config))?;
        if self.shares > self.amount.0 {
            let problem = "is more than `amount`, and each needs at least one unit";
            return Err(Problem::invalid("shares", problem));
        }
        let lifetime =
            self.expires_in.as_deref().map(|text| duration("expires_in", text)).transpose()?;
        let lifetime_ms =
            lifetime.unwrap_or(config.default_expiry()).as_millis().try_into().unwrap_or(i64::MAX);
        let members = match &self.members {
            Some(names) => members(names).await?,
            None => Members::default(),
        };
        let (split, has_default_lifetime) = (self.split.unwrap_or_default(), lifetime.is_none());
        Ok(Terms { shares, split, lifetime_ms, has_default_lifetime, members })
    }
}

fn too_many_shares(config: &Envelopes) -> Problem {
    Problem::invalid("shares", format!("must be between 1 and {}", config.max_shares))
}

fn check_limits(amount: u64, terms: &Terms, config: &Envelopes) -> ApiResult<()> {
    if amount > config.max_amount {
        return Err(Problem::invalid("amount", format!("may be at most {}", config.max_amount)));
    }
    if terms.shares > config.max_shares {
        return Err(too_many_shares(config));
    }
    if !(1..=config.max_expiry().as_millis() as i64).contains(&terms.lifetime_ms) {
        let longest_s = config.max_expiry().as_secs();
        let longest = match longest_s.is_multiple_of(86_400) {
            true => format!("{}d", longest_s / 86_400),
            false => format!("{longest_s}s"),
        };
        return Err(Problem::invalid("expires_in", format!("must be between 1ms and {longest}")));
    }
    Ok(())
}

/// Keeps one name more than the limit, so that a list far past it costs little to refuse.
fn some_names<'de, D: Deserializer<'de>>(field: D) -> Result<Option<Vec<Name>>, D::Error> {
    let Some(list) = Option::<Vec<&RawValue>>::deserialize(field)? else { return Ok(None) };
    let name = |(index, json): (usize, &&RawValue)| {
        serde_json::from_str(json.get())
            .map_err(|error| serde::de::Error::custom(format!("member {index} {error}")))
    };
    list.iter().take(MEMBERS + 1).enumerate().map(name).collect::<Result<_, _>>().map(Some)
}

async fn members(names: &[Name]) -> ApiResult<Members> {
    if !(1..=MEMBERS).contains(&names.len()) {
        let error = FieldError::new("members", format!("must have 1 to {MEMBERS} users"));
        return Err(FieldError { too_large: !names.is_empty(), ..error }.into());
    }
    let mut keys = Vec::with_capacity(names.len());
    for some in names.chunks(MEMBERS_PER_STEP) {
        keys.extend(some.iter().map(|name| Key::of_member(&name.0)));
        if some.len() == MEMBERS_PER_STEP {
            runtime::next_round().await;
        }
    }
    Ok(Members::only(keys))
}

/// Send an envelope. Needs the `envelopes` right
#[utoipa::path(
    post,
    path = "/v1/envelopes",
    request_body = NewEnvelope,
    responses((status = 201, description = "The sender has paid. A repeat gets the same reply", body = Sent)),
)]
pub async fn send_envelope(mut call: Call<'_>) -> ApiResult {
    let new: NewEnvelope = call.json_within(ENVELOPE_BYTES).await?;
    let terms = new.terms(&call.api.node.config.envelopes).await?;
    drop(new.members);
    let tenant = tenant_of(&call, new.tenant)?;
    let operation = Operation { tenant, user: new.sender.0, id: new.id.0, amount: new.amount.0 };
    let allowed = check_limits(operation.amount, &terms, &call.api.node.config.envelopes);
    match ask(call.api, Request::Send { operation, terms, may_be_new: allowed.is_ok() }).await? {
        Reply::Sent { envelope, expires_ms } => {
            let (envelope, expires_at) = (envelope.to_string(), Time(expires_ms));
            reply(StatusCode::CREATED, &Sent { envelope, expires_at })
        }
        other => allowed.and_then(|()| Err(failure(other))),
    }
}

/// An envelope and its claims. Needs the `envelopes` right
#[utoipa::path(
    get,
    path = "/v1/envelopes/{envelope}",
    params(Span),
    responses((status = 200, description = "The claims are in order", body = Envelope)),
)]
pub async fn read_envelope(call: Call<'_>) -> ApiResult {
    let (envelope, Span { offset, limit }) = (envelope_in_path(&call)?, call.query()?);
    let read = async |offset: usize, end: usize| {
        let tenant = call.caller.tenant.map(Into::into);
        let limit = (end - offset).min(CLAIMS_PER_READ);
        match ask(call.api, Request::Read { envelope, tenant, offset, limit }).await? {
            Reply::Read(contents) => Ok(*contents),
            other => Err(failure(other)),
        }
    };
    let mut offset = offset.unwrap_or(0) as usize;
    let end = offset + limit.unwrap_or(u32::MAX) as usize;
    let mut first = read(offset, end).await?;
    let (mut claims, end) = (std::mem::take(&mut first.claims), end.min(first.claimed as usize));

    // Claims are only ever added, so those read later still agree with the first reply. They are
    // written as they come, since 100,000 at once would stall the shard.
    let (mut json, mut charges) =
        (serde_json::to_vec(&Envelope::from(first)).map_err(Problem::internal)?, Vec::new());
    json.truncate(json.len() - b"]}".len());
    while !claims.is_empty() {
        let before = json.len();
        offset += claims.len();
        for Share { user, amount, at_ms } in claims {
            json.extend((json.last() != Some(&b'[')).then_some(b','));
            serde_json::to_writer(&mut json, &Claim { user, amount, at: Time(at_ms) })
                .map_err(Problem::internal)?;
        }
        if offset >= end {
            break;
        }
        let too_many = |_| Problem::try_again(StatusCode::TOO_MANY_REQUESTS, TOO_MANY_CLAIMS);
        charges.push(call.budget().charge(Pool::Claims, json.len() - before).map_err(too_many)?);
        claims = read(offset, end).await?.claims;
    }
    json.extend(b"]}\n");
    Ok(respond(StatusCode::OK, "application/json", json))
}

impl From<Contents> for Envelope {
    fn from(Contents { cover, ending, claimed, unclaimed, luckiest, .. }: Contents) -> Envelope {
        let (state, remaining, refunded) = match ending {
            None => ("open", unclaimed, 0),
            Some(Ending::SoldOut) => ("sold_out", 0, 0),
            Some(Ending::Expired) => ("expired", 0, unclaimed),
        };
        Envelope {
            amount: cover.amount,
            shares: cover.terms.shares,
            split: cover.terms.split,
            state,
            sent_at: Time(cover.sent_ms),
            expires_at: Time(cover.expires_ms()),
            sender: cover.sender,
            remaining,
            refunded,
            luckiest,
            claimed,
            claims: Vec::new(),
        }
    }
}
