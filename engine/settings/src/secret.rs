//! A value that may be written in place, or come from the environment or a file.

use std::path::PathBuf;

use serde::Deserialize;

#[derive(Deserialize)]
#[serde(try_from = "Source")]
pub struct Secret(pub String);

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
#[serde(expecting = r#"expected a string, { env = "NAME" } or { file = "PATH" }"#)]
enum Source {
    Env(String),
    File(PathBuf),
    #[serde(untagged)]
    Text(String),
}

impl TryFrom<Source> for Secret {
    type Error = String;

    fn try_from(source: Source) -> Result<Secret, String> {
        let text = match source {
            Source::Text(text) => text,
            Source::Env(name) => std::env::var(&name)
                .map_err(|_| format!("the environment variable {name} is not set to text"))?,
            Source::File(path) => corelane_text::read_file(&path)
                .map_err(|error| format!("cannot read {}: {error}", path.display()))?
                .trim_end_matches(['\r', '\n'])
                .to_owned(),
        };
        Ok(Secret(text))
    }
}
