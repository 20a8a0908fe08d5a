//! Reads the files that name users: a campaign's recipients, and an import.

mod header;
mod repeats;
mod rows;
mod spool;
mod user;

use std::fs::File;
use std::io;
use std::path::Path;

use anyhow::{Context, Result};

pub use self::header::Header;
pub use self::repeats::{Disagreement, Repeats};
pub use self::rows::{Rows, line_of};
pub use self::spool::{Entry, Spool, SpoolWriter};
pub use self::user::{check_letters, literal, user_cell};

const TEMPORARY_FILES: &str = "cannot use a temporary file; TMPDIR names their folder";

/// Finding the header takes a second look at the top, so a stream is copied first.
pub fn open(path: &Path) -> Result<File> {
    let mut stream: Box<dyn io::Read> = if path == "-" {
        Box::new(io::stdin())
    } else {
        let file = File::open(path)?;
        if file.metadata()?.is_file() {
            return Ok(file);
        }
        Box::new(file)
    };
    let mut copy = tempfile::tempfile().context(TEMPORARY_FILES)?;
    io::copy(&mut stream, &mut copy)?;
    Ok(copy)
}
