//! TCP on the shard's executor.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::time::Duration;

use socket2::{SockRef, TcpKeepalive};
use tokio_util::compat::{Compat, FuturesAsyncReadCompatExt};

/// Keeps a firewall from forgetting an idle connection, which would cost the next message a timeout.
const KEEPALIVE: Duration = Duration::from_secs(30);

/// A TCP stream with tokio's I/O traits, which hyper, h2 and rustls speak.
pub type Stream = Compat<glommio::net::TcpStream>;

/// Shards each bind the same address, and the kernel spreads connections among them.
pub struct Listener(glommio::net::TcpListener);

impl Listener {
    pub fn bind(address: SocketAddr) -> io::Result<Listener> {
        Ok(Listener(glommio::net::TcpListener::bind(address)?))
    }

    pub async fn accept(&self) -> io::Result<Stream> {
        tune(self.0.accept().await?)
    }
}

/// Tries each of the host's addresses in turn, and gives each but the last only `patience`.
pub async fn connect(host: &str, port: u16, patience: Duration) -> io::Result<Stream> {
    let name = (host.to_owned(), port);
    let addresses = glommio::executor().spawn_blocking(move || name.to_socket_addrs()).await?;
    let (last, others) = addresses.as_slice().split_last().ok_or(io::ErrorKind::NotFound)?;
    for address in others {
        if let Ok(stream) = glommio::net::TcpStream::connect_timeout(address, patience).await {
            return tune(stream);
        }
    }
    tune(glommio::net::TcpStream::connect(last).await?)
}

fn tune(stream: glommio::net::TcpStream) -> io::Result<Stream> {
    stream.set_nodelay(true)?;
    let keepalive = TcpKeepalive::new().with_time(KEEPALIVE).with_interval(KEEPALIVE / 3);
    SockRef::from(&stream).set_tcp_keepalive(&keepalive.with_retries(3))?;
    Ok(stream.compat())
}
