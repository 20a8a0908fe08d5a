//! Imports the users and makes campaigns, by the engine's API whatever the intake.

use std::cell::Cell;
use std::io::Write;
use std::net::SocketAddr;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use futures_util::{StreamExt, TryStreamExt, stream};
use humantime::format_rfc3339_seconds;
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use serde_json::{Value, json};

use super::http::in_time;
use crate::client::{Connection, JSON, JSON_LINES, Request, is_transient};
use crate::lane::Lane;
use crate::message::{Composer, Dialect};
use crate::population::{self, IMPORT_BATCH};
use crate::scenario::{Call, Scenario};

const IMPORTS_IN_FLIGHT: usize = 4;
/// After the end of any run, in every time zone.
const FAR_AHEAD: Duration = Duration::from_hours(72);

pub struct Caller {
    api: SocketAddr,
    users: u32,
    bytes: u32,
    composer: Composer,
    pub audience: Vec<u32>,
}

impl Caller {
    pub fn new(scenario: &Scenario, api: SocketAddr) -> Self {
        let filler = Xoshiro256PlusPlus::seed_from_u64(scenario.seed);
        Self {
            api,
            users: scenario.users,
            bytes: scenario.message_bytes.of(Lane::Bulk),
            composer: Composer::new(Dialect::Corelane, filler),
            audience: population::audience(scenario),
        }
    }

    /// A campaign is named like the lane's next message, `sequence`, and its audience is numbered
    /// from there. So the sink can tell each recipient's number from the name and the user.
    pub async fn call(&self, call: Call, phase: usize, sequence: u32) -> Result<()> {
        let name = format!("{}-{sequence}", Lane::Bulk);
        match call {
            Call::Import => self.import().await,
            Call::Campaign => self.make(&name, ("paused", json!(false))).await,
            Call::PausedCampaign => self.make(&name, ("paused", json!(true))).await,
            Call::Resume => {
                self.send(Request::post(format!("/v1/campaigns/{name}/resume"), JSON, "".into()))
                    .await
            }
            Call::WaitingCampaigns(count) => {
                let time = format_rfc3339_seconds(SystemTime::now() + FAR_AHEAD).to_string();
                let waits = [
                    ("send_at", json!(time)),
                    ("local_time", json!(time.trim_end_matches('Z'))),
                    ("paused", json!(true)),
                ];
                for (number, wait) in (0..count).zip(waits.into_iter().cycle()) {
                    self.make(&format!("waiting-{phase}-{number}"), wait).await?;
                }
                Ok(())
            }
        }
    }

    async fn import(&self) -> Result<()> {
        let import = async |first: u32| {
            let mut lines = Vec::new();
            for user in (first..=self.users).take(IMPORT_BATCH as usize) {
                write!(lines, r#"{{"user":"u{user}""#)?;
                population::append_profile(user, &mut lines)?;
                lines.extend_from_slice(b"}\n");
            }
            self.send(Request::post("/v1/users", JSON_LINES, lines.into())).await
        };
        let firsts = stream::iter((1..=self.users).step_by(IMPORT_BATCH as usize));
        firsts.map(Ok).try_for_each_concurrent(IMPORTS_IN_FLIGHT, import).await
    }

    async fn make(&self, name: &str, (key, value): (&str, Value)) -> Result<()> {
        let mut campaign = population::campaign(name, self.bytes, &self.composer);
        campaign[key] = value;
        self.send(Request::put(format!("/v1/campaigns/{name}"), campaign.to_string().into())).await
    }

    /// Each has a connection of its own, so that an import spreads over the shards.
    async fn send(&self, request: Request) -> Result<()> {
        let (connection, repeats) = (Connection::open(self.api).await?, Cell::new(0));
        let sending = connection.send_repeating(&request, is_transient, &repeats);
        in_time("the API", sending).await?.body().map(drop)
    }
}
