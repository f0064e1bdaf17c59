//! A large response's body, counted against the budget for as long as it is being sent.

use std::error::Error;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http_body::{Body as _, Frame, SizeHint};
use nunatak_s3::Body;
use tokio::sync::{Notify, OwnedSemaphorePermit, watch};

use super::{Budget, UNCOUNTED_BYTES};

/// The pieces being read, and the one being sent.
const STREAMED_BYTES: u64 = 768 << 10;
/// An HTTP/2 connection can leave 200 responses unread, where HTTP/1.1 can leave one.
const UNCOUNTED_IN_HTTP2: u64 = 8 << 10;
const SLICE_BYTES: usize = 256 << 10;
/// Short, since the response is in memory while it waits.
const PATIENCE: Duration = Duration::from_secs(1);

/// Closes an HTTP/2 connection. Its client can stop reading one stream while the socket looks healthy.
pub type Hangup = Arc<Notify>;

pub struct Download {
    body: Body,
    unsent: Bytes,
    claim: Arc<Claim>,
}

/// Lasts until the last slice has been written. The connection drops a body as soon as it has queued that slice.
struct Claim {
    _share: OwnedSemaphorePermit,
    /// Whether it is the client that the body waits for.
    awaits_client: Option<watch::Sender<bool>>,
}

struct Slice {
    bytes: Bytes,
    _claim: Arc<Claim>,
}

impl AsRef<[u8]> for Slice {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Download {
    /// The bytes that `body` keeps in memory, if they are enough to count.
    pub fn need(body: &Body, is_http2: bool) -> Option<u64> {
        let uncounted = if is_http2 { UNCOUNTED_IN_HTTP2 } else { UNCOUNTED_BYTES };
        Some(body.size_hint().exact().unwrap_or(STREAMED_BYTES)).filter(|bytes| *bytes > uncounted)
    }

    /// `None` if the budget has no room.
    pub async fn wrap(body: Body, need: u64, budget: &Budget, hangup: Option<Hangup>) -> Option<Body> {
        let _share = budget.take(need, PATIENCE).await?;
        let awaits_client = hangup.map(|hangup| {
            let (sender, receiver) = watch::channel(true);
            tokio::spawn(watch_for_stall(receiver, budget.limits.stall, hangup));
            sender
        });
        let claim = Arc::new(Claim { _share, awaits_client });
        Some(Body::http_body_unsync(Self { body, unsent: Bytes::new(), claim }))
    }

    fn poll_slice(
        &mut self,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Bytes, Box<dyn Error + Send + Sync>>>> {
        if self.unsent.is_empty() {
            match ready!(Pin::new(&mut self.body).poll_frame(context)?) {
                Some(frame) => self.unsent = frame.into_data().unwrap_or_default(),
                None => return Poll::Ready(None),
            }
        }
        let bytes = self.unsent.split_to(self.unsent.len().min(SLICE_BYTES));
        Poll::Ready(Some(Ok(Bytes::from_owner(Slice { bytes, _claim: self.claim.clone() }))))
    }
}

async fn watch_for_stall(mut awaits_client: watch::Receiver<bool>, stall: Duration, hangup: Hangup) {
    loop {
        match tokio::time::timeout(stall, awaits_client.changed()).await {
            Ok(Err(_)) => return,
            Err(_) if *awaits_client.borrow() => return hangup.notify_one(),
            _ => {}
        }
    }
}

impl http_body::Body for Download {
    type Data = Bytes;
    type Error = Box<dyn Error + Send + Sync>;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Self::Error>>> {
        let slice = self.poll_slice(context);
        if let Some(awaits_client) = &self.claim.awaits_client {
            awaits_client.send_replace(slice.is_ready());
        }
        slice.map_ok(Frame::data)
    }

    fn size_hint(&self) -> SizeHint {
        let rest = self.body.size_hint().exact();
        rest.map_or_else(SizeHint::new, |rest| SizeHint::with_exact(rest + self.unsent.len() as u64))
    }
}
