//! The stack that a command's runs take place on. It is left as it was found.

use anyhow::Result;
use serde::Serialize;

use super::watch::Interrupt;
use crate::stack::{self, Endpoints, Versions};

#[derive(Clone)]
pub enum Stack {
    Embedded,
    Local,
    /// Each run starts servers of its own.
    Private,
    Own(Endpoints),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum StackKind {
    Embedded,
    Local,
    Private,
    Own,
}

impl Stack {
    pub fn kind(&self) -> StackKind {
        match self {
            Self::Embedded => StackKind::Embedded,
            Self::Local => StackKind::Local,
            Self::Private => StackKind::Private,
            Self::Own(_) => StackKind::Own,
        }
    }
}

impl StackKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Embedded => "embedded",
            Self::Local => "local",
            Self::Private => "private",
            Self::Own => "own",
        }
    }
}

pub struct Site {
    pub kind: StackKind,
    pub endpoints: Option<Endpoints>,
    pub versions: Option<Versions>,
    /// The servers whose processes are known, by name and id.
    pub servers: Vec<(&'static str, u32)>,
    pub interrupt: Interrupt,
    has_started_stack: bool,
}

impl Site {
    pub fn open(stack: &Stack) -> Result<Self> {
        let mut site = Self {
            kind: stack.kind(),
            endpoints: None,
            versions: None,
            servers: Vec::new(),
            interrupt: Interrupt::install()?,
            has_started_stack: false,
        };
        site.endpoints = match stack {
            Stack::Embedded | Stack::Private => None,
            Stack::Local => Some(site.borrow_local()?),
            Stack::Own(endpoints) => Some(endpoints.clone()),
        };
        site.versions = site.endpoints.as_ref().map(stack::versions).transpose()?;
        Ok(site)
    }

    fn borrow_local(&mut self) -> Result<Endpoints> {
        let running = stack::running()?;
        let was_down = running.is_none();
        let endpoints = running.map_or_else(stack::up, Ok)?;
        self.has_started_stack = was_down;
        // A debug build's figures say nothing either way.
        if !cfg!(debug_assertions) {
            stack::warm_up(&endpoints, || self.interrupt.check())?;
        }
        self.servers = stack::processes()?;
        Ok(endpoints)
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        if self.has_started_stack
            && let Err(error) = stack::down()
        {
            eprintln!("warning: could not stop the stack: {error:#}");
        }
    }
}
