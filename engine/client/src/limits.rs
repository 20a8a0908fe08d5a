//! Every bound of the commands. `docs/reference/commands.md` and `docs/guides/user-files.md`
//! state them.

use std::time::Duration;

pub const USERS_FILE_LINES: u32 = 100_000_000;
/// One user with their parameters, as JSON.
pub const ENTRY_BYTES: usize = 256 << 10;
pub const REQUEST_USERS: usize = 10_000;
/// Few enough that messages of a usual size fit in one reply.
pub const PREVIEW_USERS: usize = 2000;
/// With one more entry and the message's own fields, a request stays within the API's 4 MiB.
pub const REQUEST_ENTRY_BYTES: usize = 2 << 20;
pub const IMPORT_REQUEST_ROWS: usize = 5000;
/// In flight at once, so that the node has work while it waits for a commit.
pub const IMPORT_REQUESTS: usize = 4;
pub const EXPORT_PAGE_USERS: usize = 1000;

/// In a row, unless `--retries` says otherwise.
pub const RETRIES: u32 = 12;
/// For a reply, or for the next part of an export.
pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);
pub const REPLY_BYTES: usize = 64 << 20;
pub const FIRST_BACKOFF: Duration = Duration::from_millis(250);
pub const LONGEST_BACKOFF: Duration = Duration::from_secs(15);
pub const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(60);
