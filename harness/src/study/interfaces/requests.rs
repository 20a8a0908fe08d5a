//! What is sent through each interface. Message `n` is for a user of its own, so no cap holds it.

use std::io::Write;
use std::ops::Range;

use anyhow::Result;
use itertools::Itertools;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use serde_json::json;

use super::interface::Interface;
use crate::client::{JSON, JSON_LINES, Request};
use crate::lane::Lane;
use crate::message::{Composer, Dialect, Identity, device_token, user_name};
use crate::population;

const PLAIN_BYTES: u32 = 300;
const LONG_BYTES: u32 = 4000;
/// With these, the message is as long as a plain one.
const TEXT_BYTES: usize = 222;
pub const DEVICES: u32 = 3;
/// The most that the engine takes in a request.
pub const RECEIPT_BATCH: u32 = 1000;

pub struct Requests {
    interface: Interface,
    composer: Composer,
}

impl Requests {
    pub fn new(interface: Interface) -> Self {
        let composer = Composer::new(Dialect::Corelane, Xoshiro256PlusPlus::seed_from_u64(2));
        Self { interface, composer }
    }

    pub fn messages_in_each(&self) -> u32 {
        match self.interface {
            Interface::Http2One | Interface::Http1One => 1,
            Interface::Http2Large | Interface::Http1Large => 10_000,
            _ => 1000,
        }
    }

    pub fn messages(&self, numbers: Range<u32>) -> Result<Request> {
        let mut body = Vec::new();
        if self.interface == Interface::Users {
            let (id, text) = (numbers.start, self.composer.text(numbers.start, TEXT_BYTES));
            let users = numbers.map(user_name).collect_vec();
            let message =
                json!({ "id": id, "users": users, "lane": "bulk", "title": "Bench", "body": text });
            serde_json::to_writer(&mut body, &message)?;
        } else {
            numbers.into_iter().try_for_each(|number| self.append_message(number, &mut body))?;
        }
        Ok(Request::post("/v1/messages", JSON_LINES, body.into()))
    }

    /// As a line.
    pub fn append_message(&self, number: u32, out: &mut Vec<u8>) -> Result<()> {
        let identity = Identity { lane: Lane::Bulk, sequence: number, user: number };
        let start = || format!(r#"{{"id":"bulk-{number}","user":"u{number}","lane":"bulk""#);
        Ok(match self.interface {
            Interface::Template => {
                let (name, text) = (self.composer.text(number, 6), self.composer.text(number, 180));
                let params = json!({ "name": name, "price": number % 100, "text": text });
                writeln!(out, r#"{},"template":"offer","params":{params}}}"#, start())
            }
            Interface::Chinese => {
                writeln!(out, r#"{},"title":"优惠","body":"{}"}}"#, start(), chinese_text(number))
            }
            Interface::Fcm => {
                let tokens = format!(r#""tokens":["{}"],"#, device_token(number));
                self.composer.append_line(identity, &tokens, PLAIN_BYTES + tokens.len() as u32, out)
            }
            Interface::LongText => self.composer.append_line(identity, "", LONG_BYTES, out),
            _ => self.composer.append_line(identity, "", PLAIN_BYTES, out),
        }?)
    }
}

/// Every other character is of the blocklist's, which keeps the search busy and matches no word.
fn chinese_text(number: u32) -> String {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(number.into());
    let ranges = ['\u{4e00}'..='\u{62ff}', '\u{6300}'..='\u{9fa5}'].into_iter().cycle();
    ranges.take(TEXT_BYTES / 3).map(|range| random.random_range(range)).collect()
}

fn opening(number: u32) -> serde_json::Value {
    json!({ "user": user_name(number), "id": format!("bulk-{number}"), "event": "opened" })
}

pub fn receipt(number: u32) -> Request {
    Request::post("/v1/receipts", JSON, opening(number).to_string().into())
}

pub fn receipts(numbers: Range<u32>) -> Result<Request> {
    Ok(Request::post(
        "/v1/receipts",
        JSON,
        serde_json::to_vec(&numbers.map(opening).collect_vec())?.into(),
    ))
}

fn device(number: u32) -> serde_json::Value {
    json!({ "channel": "sink", "token": device_token(number) })
}

pub fn one_device(user: u32) -> Request {
    Request::post(format!("/v1/users/u{user}/devices"), JSON, device(user).to_string().into())
}

pub fn import(users: Range<u32>, has_profiles: bool) -> Result<Request> {
    let mut lines = Vec::new();
    for user in users {
        let token = device_token(user);
        write!(lines, r#"{{"user":"u{user}","device":{{"channel":"sink","token":"{token}"}}"#)?;
        if has_profiles {
            population::append_profile(user, &mut lines)?;
        }
        lines.extend_from_slice(b"}\n");
    }
    Ok(Request::post("/v1/users", JSON_LINES, lines.into()))
}

pub fn all_devices(user: u32) -> Request {
    let devices = (DEVICES * user..DEVICES * (user + 1)).map(device).collect_vec();
    Request::put(format!("/v1/users/u{user}"), json!({ "devices": devices }).to_string().into())
}
