//! Reads recorded push traffic.

use std::{marker::PhantomData, path::Path, time::Duration};

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum DateOrder {
    Dmy,
    Mdy,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Lane {
    Critical,
    Normal,
    Bulk,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Row {
    /// Since the earliest row.
    pub at: Duration,
    /// Dense, from 0.
    pub user: u32,
    pub lane: Lane,
    pub bytes: Option<u32>,
}

#[derive(Debug)]
pub struct Traffic {
    span: Duration,
    users: u32,
    counts: [u64; 3],
}

impl Traffic {
    pub fn survey(path: &Path, _dates: Option<DateOrder>) -> anyhow::Result<Traffic> {
        anyhow::bail!("{}: replay is not supported yet", path.display())
    }

    pub fn span(&self) -> Duration {
        self.span
    }

    pub fn users(&self) -> u32 {
        self.users
    }

    pub fn count(&self, lane: Lane) -> u64 {
        self.counts[lane as usize]
    }

    pub fn rows(&self) -> anyhow::Result<Rows<'_>> {
        Ok(Rows(PhantomData))
    }
}

pub struct Rows<'a>(PhantomData<&'a Traffic>);

impl Iterator for Rows<'_> {
    type Item = anyhow::Result<Row>;

    fn next(&mut self) -> Option<Self::Item> {
        None
    }
}
