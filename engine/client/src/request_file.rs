//! Reads a file that is sent as one request.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use corelane_core::limits::REQUEST_BYTES;

use crate::BadInput;

/// `-` is stdin.
pub fn read_text(path: &Path) -> Result<String, BadInput> {
    let read = || {
        let source: Box<dyn Read> =
            if path == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
        corelane_text::read(source, REQUEST_BYTES)
    };
    read().map_err(|error| BadInput(format!("{}: {error}", path.display())))
}
