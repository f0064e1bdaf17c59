//! `100 Continue` for requests with an empty body.
//!
//! hyper sends it when a body is first read, so never for an empty one. botocore then takes the final response
//! for an early one and misreads the next response on that connection.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll, ready};

use http_body::Body;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

const CONTINUE: &[u8] = b"HTTP/1.1 100 Continue\r\n\r\n";

/// How many bytes of the line are still to be sent before the next response.
#[derive(Clone, Default)]
pub struct Owed(Arc<AtomicUsize>);

impl Owed {
    pub fn note(&self, request: &http::Request<impl Body>) {
        let expects = request
            .headers()
            .get(http::header::EXPECT)
            .is_some_and(|value| value.as_bytes().eq_ignore_ascii_case(b"100-continue"));
        if expects && request.version() == http::Version::HTTP_11 && request.body().is_end_stream() {
            self.0.store(CONTINUE.len(), Relaxed);
        }
    }
}

pub struct EmptyContinue<S> {
    stream: S,
    owed: Owed,
}

impl<S: AsyncWrite + Unpin> EmptyContinue<S> {
    pub fn wrap(stream: S) -> (Self, Owed) {
        let owed = Owed::default();
        (Self { stream, owed: owed.clone() }, owed)
    }

    /// `next` is what hyper is about to write. The line goes only before the start of a response.
    fn poll_pay(&mut self, context: &mut Context<'_>, next: &[u8]) -> Poll<io::Result<()>> {
        while let left @ 1.. = self.owed.0.load(Relaxed)
            && next.starts_with(b"HTTP/1.1 ")
        {
            match ready!(Pin::new(&mut self.stream).poll_write(context, &CONTINUE[CONTINUE.len() - left..]))?
            {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                sent => self.owed.0.store(left - sent, Relaxed),
            }
        }
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for EmptyContinue<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for EmptyContinue<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        ready!(self.poll_pay(context, bytes))?;
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        ready!(self.poll_pay(context, slices.first().map_or(&[], |slice| slice)))?;
        Pin::new(&mut self.stream).poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
