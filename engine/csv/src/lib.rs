//! Reads CSV as spreadsheets save it: [`Lines`] numbers the lines, and a [`Splitter`] turns them
//! into [`Cells`]. What the columns mean is left to the caller. [`write_row`] writes CSV that
//! is safe to open in one.

mod cells;
mod delimited;
mod lines;
mod spreadsheet;
mod write;

pub use cells::{Cells, is_digits, is_one_of, quoted};
pub use delimited::Splitter;
pub use lines::Lines;
pub use spreadsheet::{
    DELIMITERS, USER_NAMES, check_cell, check_user, is_decoration, is_null, is_rounded, is_total,
    plain_name, stated_delimiter, without_apostrophe,
};
pub use write::write_row;

/// Of one line, and of one row that spans lines. Four times the API's largest message.
const ROW_BYTES: usize = 1 << 20;
/// The header must be among this many first lines.
pub const HEADER_LINES: u64 = 100;
