//! The layout of the cache folder, and the lock on it.

use std::ffi::OsString;
use std::fmt::Display;
use std::fs::{File, TryLockError};
use std::path::PathBuf;
use std::{env, io};

use anyhow::{Context, Result};

use crate::files;

pub struct Cache {
    root: PathBuf,
}

impl Cache {
    pub fn locate() -> Result<Self> {
        let root = root_from(|name| env::var_os(name))
            .context("no folder for the local stack: set CORELANE_CACHE_DIR or HOME")?;
        // Servers run in their own folders, where a relative path would mean something else.
        Ok(Self::at(std::path::absolute(root)?))
    }

    pub fn at(root: PathBuf) -> Self {
        Self { root }
    }

    /// All that `down` removes.
    pub fn stack(&self) -> PathBuf {
        self.root.join("local-stack")
    }

    pub fn engine_config(&self) -> PathBuf {
        self.stack().join("corelane.toml")
    }

    pub fn tool(&self, name: &str, version: &str) -> PathBuf {
        self.root.join("tools").join(format!("{name}-{version}"))
    }

    /// Logs lie outside [`Self::stack`], so that they outlive a failed start.
    pub fn log(&self, name: impl Display) -> PathBuf {
        self.root.join("logs").join(format!("{name}.log"))
    }

    /// Excludes every other `up` and `down` until the file is dropped.
    pub fn lock(&self) -> Result<File> {
        let path = self.root.join("local-stack.lock");
        let file = files::create_file(&path)?;
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => {
                eprintln!("Waiting for another command that is starting or stopping the stack");
                file.lock()
            }
            locked => locked.map_err(io::Error::from),
        }
        .with_context(|| format!("cannot lock {}", path.display()))?;
        Ok(file)
    }
}

fn root_from(variable: impl Fn(&str) -> Option<OsString>) -> Option<PathBuf> {
    let folder = |name| variable(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    folder("CORELANE_CACHE_DIR").or_else(|| {
        let caches = folder("XDG_CACHE_HOME").or_else(|| Some(folder("HOME")?.join(".cache")))?;
        Some(caches.join("corelane"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn root(variables: &[(&str, &str)]) -> Option<PathBuf> {
        root_from(|name| variables.iter().find(|(key, _)| *key == name).map(|(_, to)| to.into()))
    }

    #[test]
    fn the_most_specific_variable_that_is_not_empty_names_the_folder() {
        let all = [("CORELANE_CACHE_DIR", "/own"), ("XDG_CACHE_HOME", "/xdg"), ("HOME", "/me")];
        assert_eq!(root(&all), Some("/own".into()));
        assert_eq!(root(&all[1..]), Some("/xdg/corelane".into()));
        assert_eq!(root(&[("CORELANE_CACHE_DIR", ""), all[2]]), Some("/me/.cache/corelane".into()));
        assert_eq!(root(&[]), None);
    }

    #[test]
    fn the_lock_is_exclusive() {
        let folder = tempfile::tempdir().unwrap();
        let _held = Cache::at(folder.path().into()).lock().unwrap();
        let rival = File::open(folder.path().join("local-stack.lock")).unwrap();
        assert!(matches!(rival.try_lock(), Err(TryLockError::WouldBlock)));
    }
}
