//! How much the engine has on disk.

use std::path::Path;

use anyhow::Result;

use crate::stack::Namespace;

#[derive(Clone, Copy)]
pub enum Storage<'a> {
    /// With the lanes' logs.
    Folder(&'a Path),
    /// Without them: how long Kafka keeps records is a setting of its own.
    Database(&'a Namespace),
}

impl Storage<'_> {
    pub fn bytes(self) -> Result<u64> {
        match self {
            Self::Folder(path) => path.read_dir()?.map(|file| Ok(file?.metadata()?.len())).sum(),
            Self::Database(namespace) => namespace.database_bytes(),
        }
    }
}
