//! What a partition stores: the changes in its journal's entries, and the messages in its segments.

mod change;
mod crashes;
mod pending;
mod segment;
mod stored;
mod user;
mod version_1;
mod walk;

pub use self::change::{Base, Change, Place, RetractionCursor};
pub use self::crashes::Crashes;
pub use self::pending::Pending;
pub(crate) use self::segment::campaign_bit;
pub use self::segment::{SegmentId, SegmentInfo, Wait};
pub(crate) use self::stored::{Audience, NEVER, OfCampaign};
pub use self::stored::{Kind, StoredMessage, decode_segment};
pub use self::user::{Erasure, MessageRecall, Profile};
pub(crate) use self::version_1::upgrade_entry;
pub use self::walk::{Choice, Listed, Recipient, STRIPE_ROWS, WalkStep};
pub use crate::format::{FORMAT_VERSION, FormatError, seal};
pub(crate) use crate::format::{append, pack};
