//! Templates and content safety, with no I/O.
