//! A request's body, counted against the budget once it proves large, and ended if it only trickles.

use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use futures::future::BoxFuture;
use http_body::{Body, Frame, SizeHint};
use hyper::body::Incoming;
use nunatak_auth::AuthError;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Instant, Sleep, sleep_until};

use super::{Budget, UNCOUNTED_BYTES};

/// A batch being received, one being hashed and written, and the connection's buffer.
const STREAMED_BYTES: u64 = 2560 << 10;
/// The largest document that any route reads whole.
const DOCUMENT_BYTES: u64 = 16 << 20;
/// Each byte that arrives earns the client this much more time: at least 1,000 bytes a second.
const TIME_FOR_A_BYTE: Duration = Duration::from_millis(1);

/// Outlives the body, since a document stays in memory until its request is answered.
pub type Share = Arc<OnceLock<OwnedSemaphorePermit>>;

pub struct Upload {
    body: Incoming,
    received: u64,
    /// Until the share has been taken.
    taking: Option<(BoxFuture<'static, Option<OwnedSemaphorePermit>>, Share)>,
    stall: Duration,
    /// How much longer the server will wait. Only its waits for the client use this up.
    patience: Duration,
    waiting: Option<Pin<Box<Sleep>>>,
}

impl Upload {
    pub fn new(body: Incoming, budget: &Budget, is_streamed: bool) -> (Self, Option<Share>) {
        let (stated, stall) = (body.size_hint().upper().unwrap_or(u64::MAX), budget.limits.stall);
        let needed = stated.min(if is_streamed { STREAMED_BYTES } else { DOCUMENT_BYTES });
        let share = (stated > UNCOUNTED_BYTES).then(Share::default);
        let taking =
            share.clone().map(|share| (Box::pin(budget.take(needed, stall / 4)) as BoxFuture<_>, share));
        (Self { body, received: 0, taking, stall, patience: stall, waiting: None }, share)
    }
}

impl Body for Upload {
    type Data = Bytes;
    type Error = AuthError;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, AuthError>>> {
        let this = self.get_mut();
        if let Some((taking, share)) = this.taking.as_mut().filter(|_| this.received > UNCOUNTED_BYTES) {
            let is_taken =
                ready!(taking.as_mut().poll(context)).is_some_and(|permit| share.set(permit).is_ok());
            this.taking = None;
            if !is_taken {
                return Poll::Ready(Some(Err(AuthError::Overloaded)));
            }
        }
        let Poll::Ready(frame) = Pin::new(&mut this.body).poll_frame(context) else {
            let timer =
                this.waiting.get_or_insert_with(|| Box::pin(sleep_until(Instant::now() + this.patience)));
            return timer.as_mut().poll(context).map(|()| Some(Err(AuthError::BodyTimeout)));
        };
        if let Some(timer) = this.waiting.take() {
            this.patience = timer.deadline().saturating_duration_since(Instant::now());
        }
        let length = frame.iter().flatten().filter_map(Frame::data_ref).map(Bytes::len).sum::<usize>();
        this.received += length as u64;
        this.patience = this.stall.min(this.patience + TIME_FOR_A_BYTE * length as u32);
        Poll::Ready(
            frame.map(|frame| frame.map_err(|_| AuthError::IncompleteBody("the connection ended early"))),
        )
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
