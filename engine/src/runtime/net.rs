//! TCP on the shard's executor.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::time::Duration;

use tokio_util::compat::{Compat, FuturesAsyncReadCompatExt};

/// A TCP stream with tokio's I/O traits, which hyper, h2 and rustls speak.
pub type Stream = Compat<glommio::net::TcpStream>;

/// Shards each bind the same address, and the kernel spreads connections among them.
pub struct Listener(glommio::net::TcpListener);

impl Listener {
    pub fn bind(address: SocketAddr) -> io::Result<Listener> {
        Ok(Listener(glommio::net::TcpListener::bind(address)?))
    }

    pub async fn accept(&self) -> io::Result<Stream> {
        without_delay(self.0.accept().await?)
    }
}

/// Tries each of the host's addresses in turn, and gives each but the last only `patience`.
pub async fn connect(host: &str, port: u16, patience: Duration) -> io::Result<Stream> {
    let name = (host.to_owned(), port);
    let addresses = glommio::executor().spawn_blocking(move || name.to_socket_addrs()).await?;
    let (last, others) = addresses.as_slice().split_last().ok_or(io::ErrorKind::NotFound)?;
    for address in others {
        if let Ok(stream) = glommio::net::TcpStream::connect_timeout(address, patience).await {
            return without_delay(stream);
        }
    }
    without_delay(glommio::net::TcpStream::connect(last).await?)
}

fn without_delay(stream: glommio::net::TcpStream) -> io::Result<Stream> {
    stream.set_nodelay(true)?;
    Ok(stream.compat())
}
