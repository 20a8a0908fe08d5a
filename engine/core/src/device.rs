//! A user's devices.

use serde::{Deserialize, Serialize};

use crate::identity::Digest;
use crate::limits::{DEVICES, TOKEN_BYTES};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Device {
    pub channel: String,
    pub token: String,
    pub registered_ms: i64,
}

/// Stands for a token on a channel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct DeviceKey(Digest);

impl DeviceKey {
    /// Apps spell an APNs token's bytes in either letter case.
    pub fn new(channel: &str, token: &str) -> DeviceKey {
        let is_shouted = token.bytes().all(|byte| byte.is_ascii_hexdigit())
            && token.bytes().any(|byte| byte.is_ascii_uppercase());
        let lowered = is_shouted.then(|| token.to_ascii_lowercase());
        DeviceKey(Digest::of(&[channel, lowered.as_deref().unwrap_or(token)]))
    }
}

impl Device {
    pub fn key(&self) -> DeviceKey {
        DeviceKey::new(&self.channel, &self.token)
    }
}

pub fn check_token(token: &str) -> Result<(), String> {
    if !(1..=TOKEN_BYTES).contains(&token.len()) {
        return Err(format!("a token must have 1 to {TOKEN_BYTES} bytes"));
    }
    // Nearly all are such. With no early exit, the compiler checks many bytes at a time.
    let is_graphic = token.bytes().fold(true, |all, byte| all & byte.is_ascii_graphic());
    if !is_graphic && (token.trim() != token || token.chars().any(char::is_control)) {
        return Err("a token must have no control character, and no space at either end".into());
    }
    Ok(())
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum DeviceChange {
    Replace(Vec<Device>),
    /// At the limit, it takes the place of the one that was registered longest ago.
    Add(Device),
    Remove(DeviceKey),
}

impl DeviceChange {
    /// The list stays in the order of registration.
    pub(crate) fn apply(self, devices: &mut Vec<Device>) {
        match self {
            DeviceChange::Replace(all) => {
                devices.clear();
                all.into_iter().for_each(|device| DeviceChange::Add(device).apply(devices));
            }
            DeviceChange::Add(device) => {
                DeviceChange::Remove(device.key()).apply(devices);
                devices.drain(..devices.len().saturating_sub(DEVICES - 1));
                devices.push(device);
            }
            DeviceChange::Remove(key) => devices.retain(|device| device.key() != key),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn device(token: &str) -> Device {
        Device { channel: "ios".into(), token: token.into(), registered_ms: 0 }
    }

    #[test]
    fn a_token_is_listed_once_and_the_oldest_makes_room() {
        let mut devices = Vec::new();
        DeviceChange::Replace(["ab12", "Zz", "zz", "AB12"].map(device).into()).apply(&mut devices);
        assert_eq!(devices, ["Zz", "zz", "AB12"].map(device));
        for number in 0..DEVICES - 2 {
            DeviceChange::Add(device(&format!("t{number}"))).apply(&mut devices);
        }
        assert_eq!((devices.len(), &devices[0]), (DEVICES, &device("zz")));
    }
}
