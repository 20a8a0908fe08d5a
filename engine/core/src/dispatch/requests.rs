//! What the API asks of a user's owner, and its replies. They also pass between nodes.

use serde::{Deserialize, Serialize};

use super::watches::Sighting;
use crate::PerLane;
use crate::device::Device;
use crate::fatigue::{Settings, SettingsPatch};
use crate::identity::Digest;
use crate::state::{Erasure, MessageRecall};
use crate::trace::{MessageTrace, Newest, Receipt};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Request {
    /// For the part of the trace that the store does not have.
    Look,
    ReadSettings,
    ChangeSettings(SettingsPatch),
    Recall(MessageRecall),
    /// Adds to a trace that was read at this version.
    Note(Version, Box<MessageTrace>, Note),
    /// For so many of a batch's messages, in the whole of the user's partition.
    Watch {
        batch: u128,
        messages: usize,
        deadline_ms: i64,
    },
    Collect {
        batch: u128,
    },
    /// With the ends of the partition's logs, which its shard fills in if it knows them.
    Erase(PerLane<u64>),
    /// Of some users of the same partition.
    ReadErasures(Vec<Digest>),
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Note {
    Receipt(Receipt),
    /// It has yet to end.
    Recalled,
    Retract,
}

/// Changes with each note, so that two requests cannot both find theirs missing and add it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Version {
    pub(super) claim: u64,
    pub(super) notes: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Reply {
    Looked(Version, Box<Newest>),
    Settings(Settings, Vec<Device>),
    Seen(Vec<Sighting>),
    Done,
    /// The trace must be read again.
    Outdated,
    TooManyRecalls,
    /// Too many replies wait for the store. Nothing was changed.
    Busy,
    /// A change may or may not have been made.
    NotOwner,
    Erasures(Vec<Erasure>),
}
