//! Every bound on a file. `docs/replay.md` states them.

pub const ROWS_PER_LANE: u64 = 50_000_000;
pub const USERS: usize = 50_000_000;
/// Of one line, and of one CSV row that spans lines. Four times the API's largest message.
pub const ROW_BYTES: usize = 1 << 20;
/// The header must be among this many first lines.
pub const HEADER_LINES: u64 = 100;
/// A row may follow this many rows with later times.
pub const REORDER_ROWS: usize = 10_000;
