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
const SLICE_BYTES: usize = 256 << 10;
/// Short, since the response is in memory while it waits.
const PATIENCE: Duration = Duration::from_secs(1);

/// Closes an HTTP/2 connection. Its client can stop reading one stream while the socket looks healthy.
pub type Hangup = Arc<Notify>;

pub struct Download {
    body: Body,
    unsent: Bytes,
    _share: OwnedSemaphorePermit,
    /// Whether it is the client that the body waits for.
    awaits_client: Option<watch::Sender<bool>>,
}

impl Download {
    /// The bytes that `body` keeps in memory, if they are enough to count.
    pub fn need(body: &Body) -> Option<u64> {
        Some(body.size_hint().exact().unwrap_or(STREAMED_BYTES)).filter(|bytes| *bytes > UNCOUNTED_BYTES)
    }

    /// `None` if the budget has no room.
    pub async fn wrap(body: Body, need: u64, budget: &Budget, hangup: Option<Hangup>) -> Option<Body> {
        let _share = budget.take(need, PATIENCE).await?;
        let awaits_client = hangup.map(|hangup| {
            let (sender, receiver) = watch::channel(true);
            tokio::spawn(watch_for_stall(receiver, budget.limits.stall, hangup));
            sender
        });
        Some(Body::http_body_unsync(Self { body, unsent: Bytes::new(), _share, awaits_client }))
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
        Poll::Ready(Some(Ok(self.unsent.split_to(self.unsent.len().min(SLICE_BYTES)))))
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
        if let Some(awaits_client) = &self.awaits_client {
            awaits_client.send_replace(slice.is_ready());
        }
        slice.map_ok(Frame::data)
    }

    fn size_hint(&self) -> SizeHint {
        let rest = self.body.size_hint().exact();
        rest.map_or_else(SizeHint::new, |rest| SizeHint::with_exact(rest + self.unsent.len() as u64))
    }
}
