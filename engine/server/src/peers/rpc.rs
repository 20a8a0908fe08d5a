//! What nodes ask each other. The number in a path is that of its encoding.

use std::mem::discriminant;
use std::time::Duration;

use corelane_core::dispatch;
use corelane_core::identity::UserKey;
use corelane_ledger::request as ledger;
use futures_channel::oneshot;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::status::Figures;

pub const PREFIX: &str = "/peer/";
/// Of a request or a reply. The largest are an envelope's claims, and a bucket of the trace.
pub const BODY_BYTES: usize = 2 * corelane_ledger::limits::ENVELOPE_BYTES;

pub trait Rpc: Serialize + DeserializeOwned {
    type Reply: Serialize + DeserializeOwned;

    const PATH: &str;
    const TIMEOUT: Duration;
    const BUSY: Self::Reply;
    /// It surely was not acted on.
    const UNSENT: Self::Reply;
    const UNANSWERED: Self::Reply;

    /// Whether the partition may have another owner by now.
    fn may_have_moved(reply: &Self::Reply) -> bool {
        [Self::UNSENT, Self::UNANSWERED].iter().any(|it| discriminant(it) == discriminant(reply))
    }
}

/// A request on its way to a partition's owner, on this node or another.
pub struct Ask<T: Rpc> {
    pub request: T,
    pub reply: oneshot::Sender<T::Reply>,
}

impl Rpc for ledger::Request {
    type Reply = ledger::Reply;

    const PATH: &str = "/peer/2/ledger";
    /// Short enough that a request outlives an owner that has hung.
    const TIMEOUT: Duration = Duration::from_secs(3);
    const BUSY: ledger::Reply = ledger::Reply::Busy;
    const UNSENT: ledger::Reply = ledger::Reply::NotOwner;
    const UNANSWERED: ledger::Reply = ledger::Reply::Lost;
}

pub type UserRequest = (UserKey, dispatch::Request);

impl Rpc for UserRequest {
    type Reply = dispatch::Reply;

    const PATH: &str = "/peer/4/user";
    /// A watch takes this long. The connection's pings find an owner that has hung sooner.
    const TIMEOUT: Duration = Duration::from_secs(12);
    const BUSY: dispatch::Reply = dispatch::Reply::Busy;
    const UNSENT: dispatch::Reply = dispatch::Reply::NotOwner;
    const UNANSWERED: dispatch::Reply = dispatch::Reply::NotOwner;
}

/// For the figures of a partition's owner.
#[derive(Serialize, Deserialize)]
pub struct FiguresRequest(pub u32);

impl Rpc for FiguresRequest {
    type Reply = Option<Figures>;

    const PATH: &str = "/peer/3/figures";
    const TIMEOUT: Duration = Duration::from_secs(1);
    const BUSY: Option<Figures> = None;
    const UNSENT: Option<Figures> = None;
    const UNANSWERED: Option<Figures> = None;
}
