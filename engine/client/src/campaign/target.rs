//! One campaign on a node: the calls that address it, and what the node says of it.

use anyhow::Result;
use http::StatusCode;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::node::{Call, Retrying, encoded};
use crate::object::Object;

pub struct Target {
    pub name: String,
    pub tenant: Option<String>,
}

#[derive(Deserialize)]
pub struct Campaign {
    pub name: String,
    pub state: String,
    /// This and `message` are null if its messages came one by one.
    pub audience: Value,
    pub message: Option<Object>,
    pub version: Option<u32>,
    pub send_at: Option<String>,
    pub local_time: Option<String>,
    pub rate: Option<u64>,
    pub audience_size: Option<u64>,
    pub remaining: Option<u64>,
    pub estimated_end: Option<String>,
    pub problem: Option<String>,
    pub funnel: Map<String, Value>,
}

impl Target {
    fn path(&self, rest: &str) -> String {
        format!("/v1/campaigns/{}{rest}", encoded(&self.name))
    }

    pub fn get(&self, rest: &str) -> Call {
        Call::get(&self.path(rest)).query("tenant", self.tenant.as_deref())
    }

    pub fn post(&self, rest: &str, json: Vec<u8>) -> Call {
        Call::post(&self.path(rest), json).query("tenant", self.tenant.as_deref())
    }

    pub fn put(&self, changes: &Object) -> Result<Call> {
        let call = Call::put(&self.path(""), serde_json::to_vec(changes)?);
        Ok(call.query("tenant", self.tenant.as_deref()))
    }

    pub fn find(&self, api: &mut Retrying) -> Result<Option<Campaign>> {
        let reply = api.call(&self.get(""))?;
        (reply.status != StatusCode::NOT_FOUND).then(|| reply.json()).transpose()
    }
}
