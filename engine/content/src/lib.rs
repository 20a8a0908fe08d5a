//! Templates and content safety, with no I/O.
//!
//! [`Templates`] turns a name and [`Params`] into a message's text, and [`Filter`] judges that
//! text. Both are built once and then only read, so all shards share them without a lock.

mod filter;
mod locale;
mod template;

pub use filter::{Filter, FilterError, Finding, WordListError, read_word, read_word_list};
pub use locale::{LOCALE_BYTES, clean_locale, pick_locale};
pub use template::{
    Languages, Params, RenderError, Rendered, Source, TemplateError, Templates, Wording, take_work,
};

/// The start of `text`, cut between characters.
fn at_most(text: &str, most_bytes: usize) -> &str {
    &text[..text.floor_char_boundary(most_bytes)]
}
