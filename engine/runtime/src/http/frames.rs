//! Sends an HTTP/2 request's body so that it shares a write with other requests.

use bytes::Bytes;
use h2::SendStream;

/// h2 gathers frames up to this size. For a larger one it makes two system calls of its own.
const GATHERED_FRAME_BYTES: usize = 1023;
/// For a larger body, so many frames would cost more than those calls.
const GATHERED_BODY_BYTES: usize = 6 * GATHERED_FRAME_BYTES;

pub fn send_body(stream: &mut SendStream<Bytes>, mut body: Bytes) -> Result<(), h2::Error> {
    for left in (2..=frames_for(body.len())).rev() {
        // Of equal sizes, since some servers take many tiny frames for an attack.
        stream.send_data(body.split_to(body.len() / left), false)?;
    }
    stream.send_data(body, true)
}

fn frames_for(bytes: usize) -> usize {
    if bytes <= GATHERED_BODY_BYTES { bytes.div_ceil(GATHERED_FRAME_BYTES) } else { 1 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_body_arrives_whole_in_frames_that_are_gathered() {
        let (near, far) = tokio::io::duplex(1 << 16);
        let (mut client, connection) = h2::client::handshake(near).await.unwrap();
        tokio::spawn(connection);
        let (requests, mut received) = tokio::sync::mpsc::unbounded_channel();
        tokio::spawn(async move {
            let mut server = h2::server::handshake(far).await.unwrap();
            while let Some(request) = server.accept().await {
                requests.send(request.unwrap()).unwrap();
            }
        });
        for expected in [&[1023][..], &[512, 512], &[1000, 1000, 1001], &[9000]] {
            let body = Bytes::from_iter((0..expected.iter().sum()).map(|at: usize| at as u8));
            let head = http::Request::post("http://127.0.0.1/").body(()).unwrap();
            let (_reply, mut stream) = client.send_request(head, false).unwrap();
            send_body(&mut stream, body.clone()).unwrap();
            let ((mut request, _respond), mut frames) = (received.recv().await.unwrap(), vec![]);
            while let Some(frame) = request.body_mut().data().await {
                frames.push(frame.unwrap());
            }
            assert_eq!(Vec::from_iter(frames.iter().map(Bytes::len)), expected);
            assert_eq!(frames.concat(), body);
        }
    }
}
