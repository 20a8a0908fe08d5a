//! The ways in which a message ends.

use derive_more::Display;
use serde::{Deserialize, Serialize};
use strum::{EnumDiscriminants, VariantNames};

/// Stored in the journal by position: add variants only at the end.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, EnumDiscriminants, VariantNames,
)]
#[strum(serialize_all = "snake_case")]
pub enum Outcome {
    Delivered,
    Capped,
    Duplicate,
    Expired,
    Failed(Failure),
    /// Unreadable or not allowed, and handed to the dead topic.
    Dead,
    /// Written to the partition of each of its users, where it starts afresh.
    Forwarded,
    /// By the content rules, or by the user's opt-out.
    Blocked,
    Recalled,
}

/// Stored in the journal by position: add variants only at the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display)]
pub enum Failure {
    #[display("the channel answered {status}")]
    Refused { status: u16 },
    #[display("its channel is no longer in the config")]
    ChannelRemoved,
    #[display("its tenant was paused, and has left the config")]
    TenantRemoved,
    #[display("the user has no device to send it to")]
    NoDevice,
    /// Each of its devices is gone, says the provider.
    #[display("its device is no longer registered")]
    DeadToken,
}

impl Outcome {
    pub const NAMES: [&str; 9] = *Outcome::VARIANTS.as_array().expect("there are so many");

    /// The outcome's position in [`Outcome::NAMES`].
    pub fn index(self) -> usize {
        OutcomeDiscriminants::from(self) as usize
    }

    pub fn name(self) -> &'static str {
        Outcome::NAMES[self.index()]
    }
}
