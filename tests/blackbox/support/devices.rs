//! A user's devices.

use serde_json::json;

use super::{Node, percent_encoded, text};

impl Node {
    #[track_caller]
    pub fn add_device(&self, user: &str, channel: &str, token: &str) {
        let path = format!("/v1/users/{}/devices", percent_encoded(user));
        let device = json!({ "channel": channel, "token": token });
        self.as_admin("POST", &path).json(device).send().assert_json(200);
    }

    /// Sorted.
    #[track_caller]
    pub fn tokens_of(&self, user: &str) -> Vec<String> {
        let path = format!("/v1/users/{}", percent_encoded(user));
        let settings = self.as_admin("GET", &path).send().assert_json(200);
        let devices = settings["devices"].as_array().into_iter().flatten();
        let mut tokens = Vec::from_iter(devices.map(|device| text(&device["token"]).to_owned()));
        tokens.sort();
        tokens
    }
}
