//! A loopback port that stays ours while the process that listens on it is down.

use std::net::{Ipv4Addr, SocketAddr};

use anyhow::{Context, Result};
use tokio::net::TcpSocket;

/// A socket that is bound and never listens: the kernel gives its port to nobody who asks for any,
/// and refuses connections to it unless a server has bound it too.
pub struct Port {
    pub address: SocketAddr,
    _holder: TcpSocket,
}

impl Port {
    pub fn reserve() -> Result<Self> {
        let holder = TcpSocket::new_v4()?;
        holder.bind((Ipv4Addr::LOCALHOST, 0).into()).context("reserve a port")?;
        // After the bind, which could otherwise pick a port that is shared already.
        holder.set_reuseaddr(true)?;
        holder.set_reuseport(true)?;
        Ok(Self { address: holder.local_addr()?, _holder: holder })
    }
}
