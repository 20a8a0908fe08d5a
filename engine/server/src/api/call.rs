//! An admitted request, and the reading and writing of its JSON.

use std::borrow::Cow;
use std::rc::Rc;

use corelane_core::Lane;
use corelane_core::limits::{MESSAGE_BYTES, NAME_BYTES};
use corelane_core::message::Message;
use corelane_core::policy::Policy;
use http::StatusCode;
use http::request::Parts;
use hyper::body::Incoming;
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use serde_with::SerializeDisplay;
use utoipa::openapi::schema::{SchemaType, Type};
use utoipa::openapi::{ObjectBuilder, RefOr, Schema};
use utoipa::{PartialSchema, ToSchema};

use super::access::not_own_tenant;
use super::budget::{Budget, Charge};
use super::{Api, ApiResult, Caller, Problem, Response, body, respond};

const DEFAULT_PAGE: usize = 100;
pub const LARGEST_PAGE: usize = 1000;

pub struct Call<'a> {
    pub api: &'a Rc<Api>,
    /// The one in force as the request came.
    pub policy: &'a Policy,
    pub caller: Caller<'a>,
    pub head: &'a Parts,
    pub params: &'a matchit::Params<'a, 'a>,
    pub body: &'a mut Incoming,
}

impl<'a> Call<'a> {
    pub fn budget(&self) -> Budget<'a> {
        self.api.budgets.of(self.caller.tenant)
    }

    /// Gives the message its caller's tenant, which must be one that may use the lane.
    pub fn check_sender<'m>(&'m self, message: &mut Message<'m>, lane: Lane) -> ApiResult<()> {
        if self.caller.tenant.is_some_and(|own| message.tenant.get_or_insert(own.into()) != own) {
            return Err(not_own_tenant());
        }
        let check = |it| self.policy.check_tenant(Some(it), lane).map_err(Problem::forbidden);
        message.tenant.as_deref().map_or(Ok(()), check)
    }

    /// A parameter of the path, as it was written.
    pub fn segment(&self, field: &str) -> &'a str {
        self.params.get(field).unwrap_or_default()
    }

    /// A parameter of the path, percent-decoded.
    pub fn text(&self, field: &str) -> ApiResult<String> {
        let text = percent_encoding::percent_decode_str(self.segment(field)).decode_utf8();
        text.map(Cow::into_owned).map_err(|_| Problem::invalid(field, "is not UTF-8"))
    }

    /// The same, for one that must be a [`Name`].
    pub fn name(&self, field: &str) -> ApiResult<String> {
        Name::new(self.text(field)?).map(String::from).map_err(|it| Problem::invalid(field, it))
    }

    pub async fn read_body(
        &mut self,
        most_bytes: usize,
        lane_of: impl Fn(&[u8]) -> Lane,
    ) -> ApiResult<(Vec<u8>, Charge<'a>)> {
        body::read(self.api, self.head, self.body, self.budget(), most_bytes, lane_of).await
    }

    pub async fn json<T: DeserializeOwned>(&mut self) -> ApiResult<T> {
        self.json_within(MESSAGE_BYTES).await
    }

    pub async fn json_within<T: DeserializeOwned>(&mut self, most_bytes: usize) -> ApiResult<T> {
        let (body, _charge) = self.read_body(most_bytes, |_| Lane::Normal).await?;
        parse(corelane_text::without_bom(&body[..]), "the body")
    }

    pub fn query<T: DeserializeOwned>(&self) -> ApiResult<T> {
        let pairs = form_urlencoded::parse(self.head.uri.query().unwrap_or_default().as_bytes());
        serde_path_to_error::deserialize(serde_urlencoded::Deserializer::new(pairs))
            .map_err(refusal)
    }
}

pub fn parse<T: DeserializeOwned>(json: &[u8], what: &str) -> ApiResult<T> {
    // Serde would also fill a struct from an array.
    if !json.trim_ascii_start().starts_with(b"{") {
        return Err(Problem::bad_request(format!("{what} is not a JSON object")));
    }
    serde_json::from_slice(json).map_err(|error| {
        // Keeping track of the field would slow down every request that has no fault.
        let again = &mut serde_json::Deserializer::from_slice(json);
        match serde_path_to_error::deserialize::<_, T>(again) {
            Err(named) if error.is_data() => refusal(named),
            _ => Problem::bad_request(format!("{what} is not a JSON object: {error}")),
        }
    })
}

fn refusal<E: std::fmt::Display>(error: serde_path_to_error::Error<E>) -> Problem {
    let text = error.inner().to_string();
    let problem = text.rsplit_once(" at line ").map_or(&*text, |(problem, _)| problem);
    let named = |start| problem.strip_prefix(start).and_then(|name: &str| name.strip_suffix('`'));
    match (error.path().iter().next(), named("missing field `"), named("duplicate field `")) {
        (Some(_), ..) => Problem::invalid(&error.path().to_string(), problem),
        (_, Some(field), _) => Problem::invalid(field, "is required"),
        (.., Some(field)) => Problem::invalid(field, "is given twice"),
        _ => Problem::bad_request(problem),
    }
}

pub fn no_content() -> Response {
    let mut response = Response::default();
    *response.status_mut() = StatusCode::NO_CONTENT;
    response
}

pub fn ok(value: &impl Serialize) -> ApiResult {
    reply(StatusCode::OK, value)
}

pub fn reply(status: StatusCode, value: &impl Serialize) -> ApiResult {
    let mut json = serde_json::to_vec(value).map_err(Problem::internal)?;
    json.push(b'\n');
    Ok(respond(status, "application/json", json))
}

pub fn page_size(limit: Option<usize>) -> ApiResult<usize> {
    match limit.unwrap_or(DEFAULT_PAGE) {
        limit @ 1..=LARGEST_PAGE => Ok(limit),
        _ => Err(Problem::invalid("limit", format!("must be between 1 and {LARGEST_PAGE}"))),
    }
}

/// Reads the query parameter that holds the `next` of the page before.
pub fn cursor<T>(
    field: &str,
    text: Option<String>,
    parse: impl FnOnce(&str) -> Option<T>,
) -> ApiResult<Option<T>> {
    text.map(|text| parse(&text).ok_or_else(|| bad_cursor(field))).transpose()
}

pub fn bad_cursor(field: &str) -> Problem {
    Problem::invalid(field, "is not a page's `next`")
}

/// Tells a null, which clears a setting, from a field that is left out.
pub fn given<'de, T: Deserialize<'de>, D: Deserializer<'de>>(it: D) -> Result<Option<T>, D::Error> {
    T::deserialize(it).map(Some)
}

/// A user, an id or another name, as a message has them.
#[derive(Clone, Serialize, Deserialize, derive_more::Into)]
#[serde(try_from = "Value")]
pub struct Name(pub String);

impl ToSchema for Name {}

impl PartialSchema for Name {
    fn schema() -> RefOr<Schema> {
        let description = "1 to 256 bytes. An integer means the same as its digits.";
        let types = SchemaType::from_iter([Type::String, Type::Integer]);
        ObjectBuilder::new().schema_type(types).description(Some(description)).into()
    }
}

impl Name {
    fn new(text: String) -> Result<Name, String> {
        let fits = (1..=NAME_BYTES).contains(&text.len());
        fits.then_some(Name(text)).ok_or_else(|| format!("must have 1 to {NAME_BYTES} bytes"))
    }
}

impl TryFrom<Value> for Name {
    type Error = String;

    fn try_from(value: Value) -> Result<Name, String> {
        match value {
            Value::String(text) => Name::new(text),
            Value::Number(number) if !number.is_f64() => Name::new(number.to_string()),
            _ => Err("must be a string, or an integer of up to 64 bits".to_owned()),
        }
    }
}

/// RFC 3339, in UTC.
#[derive(Clone, Copy, derive_more::Display, SerializeDisplay, ToSchema)]
#[display("{:.3}", Timestamp::from_millisecond(self.0).unwrap_or(Timestamp::MAX))]
#[schema(value_type = String, format = DateTime)]
pub struct Time(pub i64);
