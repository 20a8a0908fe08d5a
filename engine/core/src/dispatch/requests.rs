//! What the API asks of a user's owner, and its replies. They also pass between nodes.

use serde::{Deserialize, Serialize};

use super::watches::Sighting;
use crate::PerLane;
use crate::campaign::TagFilter;
use crate::device::Device;
use crate::fatigue::{Settings, SettingsPatch};
use crate::identity::Digest;
use crate::state::{Erasure, MessageRecall};
use crate::trace::{MessageTrace, Newest, Receipt};
use crate::user::Attributes;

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
    /// The rest are about a whole partition. These changes are made in order.
    ChangeUsers(Vec<(Digest, SettingsPatch)>),
    /// For some of the registered users, from a row of the roster on.
    ListUsers {
        from: u32,
        most: usize,
    },
    /// For the events of one of the trace's buckets that the store does not have.
    LookAtBucket(u8),
    Campaign(CampaignRequest),
}

/// A campaign is named by its number.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum CampaignRequest {
    /// Of some of the roster's rows.
    Count {
        filter: TagFilter,
        from: u32,
    },
    Progress {
        campaign: u32,
    },
    /// For some of the recipients whose messages have neither ended nor been stored.
    Remaining {
        campaign: u32,
        from: u32,
    },
    /// Each user of a list, with the JSON of their `params`.
    Add {
        campaign: u32,
        recipients: Vec<(String, Option<String>)>,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct User {
    pub settings: Settings,
    pub devices: Vec<Device>,
    pub attributes: Attributes,
}

/// Of one partition.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct CampaignProgress {
    pub size: u64,
    /// Recipients whose messages have neither ended nor been stored.
    pub remaining: u64,
    /// The number of the audience for which the choice is complete, or 0.
    pub chosen_for: u32,
    pub per_second: f64,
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
    Settings(Box<User>),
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
    /// These three have the row at which the next request goes on.
    Users(Vec<(String, User)>, Option<u32>),
    Names(Vec<String>, Option<u32>),
    Counted {
        users: u32,
        next: Option<u32>,
    },
    Progress(CampaignProgress),
    Added(u32),
    Refused(String),
}
