//! A response's body, which is whole or comes in pieces.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use futures_lite::stream::{BoxedLocal, Stream, StreamExt};
use hyper::body::{Frame, SizeHint};

pub enum Body {
    Whole(Bytes),
    /// An error breaks the response off, so that the client cannot take it for complete.
    Pieces(BoxedLocal<io::Result<Bytes>>),
}

impl Body {
    /// A piece may be empty, to show that the work goes on.
    pub fn of_pieces(pieces: impl Stream<Item = io::Result<Bytes>> + 'static) -> Body {
        Body::Pieces(pieces.boxed_local())
    }

    pub(super) fn on_each_piece(self, note: impl Fn() + 'static) -> Body {
        let Body::Pieces(pieces) = self else { return self };
        let pieces = pieces.inspect(move |_| note());
        Body::of_pieces(pieces.filter(|piece| !piece.as_ref().is_ok_and(Bytes::is_empty)))
    }
}

impl Default for Body {
    fn default() -> Body {
        Body::Whole(Bytes::new())
    }
}

impl<T: Into<Bytes>> From<T> for Body {
    fn from(bytes: T) -> Body {
        Body::Whole(bytes.into())
    }
}

impl hyper::body::Body for Body {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        match self.get_mut() {
            Body::Whole(bytes) if bytes.is_empty() => Poll::Ready(None),
            Body::Whole(bytes) => Poll::Ready(Some(Ok(Frame::data(std::mem::take(bytes))))),
            Body::Pieces(pieces) => pieces.poll_next(context).map_ok(Frame::data),
        }
    }

    fn is_end_stream(&self) -> bool {
        matches!(self, Body::Whole(bytes) if bytes.is_empty())
    }

    fn size_hint(&self) -> SizeHint {
        match self {
            Body::Whole(bytes) => SizeHint::with_exact(bytes.len() as u64),
            Body::Pieces(_) => SizeHint::default(),
        }
    }
}
