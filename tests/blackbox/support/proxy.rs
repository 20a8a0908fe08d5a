//! A TCP proxy on loopback, by which a test takes a shared server away from its own nodes only.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{oneshot, watch};

use super::runtime;

#[derive(Clone, Copy, PartialEq)]
pub enum Link {
    Up,
    /// Connections are closed at once.
    Down,
    /// Connections stay open, and nothing passes.
    Silent,
}

pub struct Proxy {
    pub address: SocketAddr,
    link: watch::Sender<Link>,
    relayed: Arc<Mutex<Vec<u8>>>,
    thread: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Proxy {
    /// A broker names its own address in its replies, and the proxy puts its own in its place.
    pub fn start(server: SocketAddr, link: Link) -> Proxy {
        let runtime = runtime();
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let address = listener.local_addr().unwrap();
        let ((link, links), relayed) = (watch::channel(link), Arc::<Mutex<_>>::default());
        let record = relayed.clone();
        runtime.spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(serve(client, server, links.clone(), record.clone()));
            }
        });
        let (stop, stopped) = oneshot::channel();
        let thread = std::thread::spawn(move || _ = runtime.block_on(stopped));
        Proxy { address, link, relayed, thread: Some((stop, thread)) }
    }

    pub fn set(&self, link: Link) {
        self.link.send_replace(link);
    }

    /// Whether a client has said these words to the server.
    pub fn has_relayed(&self, words: &str) -> bool {
        String::from_utf8_lossy(&self.relayed.lock().unwrap()).contains(words)
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.thread.take() {
            drop(stop);
            _ = thread.join();
        }
    }
}

async fn serve(
    mut client: TcpStream,
    server: SocketAddr,
    mut links: watch::Receiver<Link>,
    relayed: Arc<Mutex<Vec<u8>>>,
) {
    tokio::select! {
        biased;
        _ = links.wait_for(|&link| link != Link::Up) => {}
        _ = relay(&mut client, server, &relayed) => return,
    }
    _ = links.wait_for(|&link| link != Link::Silent).await;
}

async fn relay(
    client: &mut TcpStream,
    server: SocketAddr,
    relayed: &Mutex<Vec<u8>>,
) -> std::io::Result<()> {
    let [theirs, ours] = [server, client.local_addr()?]
        .map(|it| [it.ip().to_string().as_bytes(), &u32::from(it.port()).to_be_bytes()].concat());
    let mut server = TcpStream::connect(server).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let (mut request, mut reply) = (Vec::new(), Vec::new());
    loop {
        let read_bytes = tokio::select! {
            read = client.read_buf(&mut request) => read?,
            read = server.read_buf(&mut reply) => read?,
        };
        if read_bytes == 0 {
            return Ok(());
        }
        if let Some(at) = reply.windows(theirs.len()).position(|bytes| bytes == theirs) {
            reply[at..][..ours.len()].copy_from_slice(&ours);
        }
        server.write_all(&request).await?;
        client.write_all(&reply).await?;
        relayed.lock().unwrap().append(&mut request);
        reply.clear();
    }
}
