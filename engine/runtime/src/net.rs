//! TCP on a shard.

use std::cell::RefCell;
use std::future::poll_fn;
use std::io;
use std::net::{IpAddr, Shutdown, SocketAddr};
use std::os::fd::{AsFd, BorrowedFd};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use rustix::io::Errno;
use rustix::net::{RecvFlags, SendFlags};
use socket2::{Domain, Socket, TcpKeepalive, Type};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use crate::timers;
use crate::watched::Watched;

/// Keeps a firewall from forgetting an idle connection, which would cost the next message a timeout.
const KEEPALIVE: Duration = Duration::from_secs(30);
const BACKLOG: i32 = 1024;
const INPUT_BYTES: usize = 64 * 1024;

thread_local! {
    static INPUT: RefCell<Vec<u8>> = RefCell::new(vec![0; INPUT_BYTES]);
}

/// A TCP stream with tokio's I/O traits, which hyper, h2 and rustls speak.
pub struct Stream(Watched<Socket>);

/// Shards each bind the same address, and the kernel spreads connections among them.
pub struct Listener(Watched<Socket>);

fn socket_for(address: SocketAddr) -> io::Result<Socket> {
    Socket::new(Domain::for_address(address), Type::STREAM.nonblocking(), None)
}

impl Listener {
    pub fn bind(address: SocketAddr) -> io::Result<Listener> {
        let socket = socket_for(address)?;
        socket.set_reuse_port(true)?;
        // Connections inherit this. Without it, one in TIME_WAIT would keep a restart from binding.
        socket.set_reuse_address(true)?;
        socket.bind(&address.into())?;
        socket.listen(BACKLOG)?;
        Ok(Listener(Watched::new(socket)))
    }

    pub async fn accept(&mut self) -> io::Result<Stream> {
        let (socket, _) = poll_fn(|it| self.0.poll_input(it.waker(), Socket::accept)).await?;
        socket.set_nonblocking(true)?;
        Stream::new(socket)
    }
}

/// Tries each address in turn, and gives each but the last only `timeout`.
pub async fn connect(addresses: &[SocketAddr], timeout: Duration) -> io::Result<Stream> {
    let (&last, others) = addresses.split_last().ok_or(io::ErrorKind::NotFound)?;
    for &address in others {
        if let Some(Ok(stream)) = timers::timeout(timeout, Stream::connect(address)).await {
            return Ok(stream);
        }
    }
    Stream::connect(last).await
}

impl Stream {
    fn new(socket: Socket) -> io::Result<Stream> {
        socket.set_tcp_nodelay(true)?;
        let keepalive = TcpKeepalive::new().with_time(KEEPALIVE).with_interval(KEEPALIVE / 3);
        socket.set_tcp_keepalive(&keepalive.with_retries(3))?;
        Ok(Stream(Watched::new(socket)))
    }

    async fn connect(address: SocketAddr) -> io::Result<Stream> {
        let mut stream = Stream::new(socket_for(address)?)?;
        // Asked again, Linux says how the first call has ended.
        let connect = |socket: &Socket| match rustix::net::connect(socket, &address) {
            Err(Errno::INPROGRESS | Errno::ALREADY) => Err(io::ErrorKind::WouldBlock.into()),
            result => Ok(result?),
        };
        poll_fn(|it| stream.0.poll_output(it.waker(), connect)).await?;
        Ok(stream)
    }

    pub fn peer_address(&self) -> io::Result<IpAddr> {
        let address = self.0.file.peer_addr()?.as_socket().ok_or(io::ErrorKind::InvalidData)?;
        Ok(address.ip().to_canonical())
    }

    /// Leaves it to be read.
    pub async fn first_byte(&mut self) -> io::Result<u8> {
        let peek = |socket: &Socket| {
            let mut byte = [0];
            rustix::net::recv(socket, &mut byte, RecvFlags::PEEK)?;
            Ok(byte[0])
        };
        poll_fn(|it| self.0.poll_input(it.waker(), peek)).await
    }
}

impl AsFd for Stream {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.file.as_fd()
    }
}

impl AsyncRead for Stream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        fill(buffer, |room| self.0.poll_read(context.waker(), room))
    }
}

/// Reads by way of the shard's own buffer. The caller's would have to be zeroed first, all of it,
/// and most reads bring little.
pub(super) fn fill(
    buffer: &mut ReadBuf,
    read: impl FnOnce(&mut [u8]) -> Poll<io::Result<usize>>,
) -> Poll<io::Result<()>> {
    INPUT.with_borrow_mut(|input| {
        let bytes = ready!(read(&mut input[..buffer.remaining().min(INPUT_BYTES)]))?;
        buffer.put_slice(&input[..bytes]);
        Poll::Ready(Ok(()))
    })
}

impl AsyncWrite for Stream {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let send = |socket: &Socket| Ok(rustix::net::send(socket, bytes, SendFlags::NOSIGNAL)?);
        self.0.poll_output(context.waker(), send)
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(self.0.file.shutdown(Shutdown::Write))
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::net::{TcpListener, TcpStream};

    use futures_lite::future;
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;
    use crate::rounds::{next_round, on_a_shard};

    async fn pair() -> (Stream, TcpStream) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let stream = connect(&[listener.local_addr().unwrap()], Duration::ZERO).await.unwrap();
        (stream, listener.accept().unwrap().0)
    }

    #[test]
    fn a_refusal_is_an_error_and_the_next_address_is_tried() {
        on_a_shard(async || {
            // Bound, so that no other test gets the port, but not listening.
            let deaf = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
            deaf.bind(&SocketAddr::from(([127, 0, 0, 1], 0)).into()).unwrap();
            let closed = deaf.local_addr().unwrap().as_socket().unwrap();
            let error = connect(&[closed], Duration::ZERO).await.err().unwrap();
            assert_eq!(error.kind(), io::ErrorKind::ConnectionRefused);
            let open = TcpListener::bind("127.0.0.1:0").unwrap();
            connect(&[closed, open.local_addr().unwrap()], Duration::from_mins(1)).await.unwrap();
        });
    }

    #[test]
    fn a_stream_that_is_dropped_while_it_waits_is_closed() {
        on_a_shard(async || {
            for rounds in 0..2 {
                let (mut stream, mut peer) = pair().await;
                assert!(future::poll_once(stream.read_u8()).await.is_none());
                if rounds > 0 {
                    next_round().await;
                }
                drop(stream);
                peer.set_nonblocking(true).unwrap();
                while !matches!(peer.read(&mut [0]), Ok(0)) {
                    next_round().await;
                }
            }
        });
    }

    #[test]
    fn more_than_the_kernel_holds_comes_back_whole() {
        on_a_shard(async || {
            let (stream, peer) = pair().await;
            std::thread::spawn(move || io::copy(&mut &peer, &mut &peer));
            let (mut input, mut output) = tokio::io::split(stream);
            let (sent, mut echo) = (b"0123456".repeat(3 << 20), Vec::new());
            let write = async {
                output.write_all(&sent).await.unwrap();
                output.shutdown().await.unwrap();
            };
            future::zip(write, input.read_to_end(&mut echo)).await.1.unwrap();
            assert!(echo == sent);
        });
    }

    #[test]
    fn more_streams_than_the_ring_has_entries_are_all_woken() {
        on_a_shard(async || {
            let (readers, mut peers) = (std::rc::Rc::new(()), Vec::new());
            for _ in 0..300 {
                peers.push(pair().await);
            }
            let spawn_reader = |(mut stream, peer): (Stream, _)| {
                let reader = readers.clone();
                crate::spawn(async move {
                    assert_eq!(stream.read_u8().await.unwrap(), 7);
                    drop(reader);
                });
                peer
            };
            let peers = Vec::from_iter(peers.into_iter().map(spawn_reader));
            peers.iter().for_each(|mut peer: &TcpStream| peer.write_all(&[7]).unwrap());
            while std::rc::Rc::strong_count(&readers) > 1 {
                next_round().await;
            }
        });
    }
}
