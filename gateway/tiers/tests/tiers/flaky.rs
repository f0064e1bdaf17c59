//! An object store in memory, one of whose calls can be made to go wrong.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use futures::stream::BoxStream;
use futures::{StreamExt, stream};
use object_store::memory::InMemory;
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore,
    PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};
use parking_lot::Mutex;
use tokio::sync::Notify;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    Refuse,
    /// A write lands, and its answer is an error.
    LoseAnswer,
    /// A write stores other bytes.
    Corrupt,
    /// The call waits for `resumed`. A write has landed by then.
    Stall,
}

#[derive(Debug, Default)]
pub struct Flaky {
    pub memory: InMemory,
    /// The fault, and how many calls succeed before it.
    pub planned: Mutex<Option<(Fault, u32)>>,
    pub stalled: Notify,
    pub resumed: Notify,
}

fn failure() -> Error {
    Error::Generic { store: "flaky", source: "a planned fault".into() }
}

impl Flaky {
    pub fn shared() -> Arc<Self> {
        Arc::default()
    }

    fn next_fault(&self) -> Option<Fault> {
        let mut planned = self.planned.lock();
        let (fault, calls) = planned.take()?;
        *planned = calls.checked_sub(1).map(|calls| (fault, calls));
        (calls == 0).then_some(fault)
    }

    async fn suffer(&self, fault: Option<Fault>) -> Result<()> {
        match fault {
            Some(Fault::Refuse | Fault::LoseAnswer) => return Err(failure()),
            Some(Fault::Stall) => {
                self.stalled.notify_one();
                self.resumed.notified().await;
            }
            Some(Fault::Corrupt) | None => {}
        }
        Ok(())
    }
}

impl fmt::Display for Flaky {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("flaky")
    }
}

#[async_trait]
impl ObjectStore for Flaky {
    async fn put_opts(&self, path: &Path, payload: PutPayload, options: PutOptions) -> Result<PutResult> {
        let fault = self.next_fault();
        let payload = match fault {
            Some(Fault::Refuse) => return Err(failure()),
            Some(Fault::Corrupt) => PutPayload::from(vec![0_u8; payload.content_length()]),
            _ => payload,
        };
        let written = self.memory.put_opts(path, payload, options).await;
        self.suffer(fault).await?;
        written
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        self.suffer(self.next_fault()).await?;
        self.memory.get_opts(path, options).await
    }

    fn delete_stream(&self, paths: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        match self.next_fault() {
            Some(_) => stream::iter([Err(failure())]).boxed(),
            None => self.memory.delete_stream(paths),
        }
    }

    async fn put_multipart_opts(&self, _: &Path, _: PutMultipartOptions) -> Result<Box<dyn MultipartUpload>> {
        unreachable!("a crash would leave the upload behind")
    }

    fn list(&self, _: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        unreachable!("tiers are never listed")
    }

    async fn list_with_delimiter(&self, _: Option<&Path>) -> Result<ListResult> {
        unreachable!("tiers are never listed")
    }

    async fn copy_opts(&self, _: &Path, _: &Path, _: CopyOptions) -> Result<()> {
        unreachable!("nothing is copied within a tier")
    }
}
