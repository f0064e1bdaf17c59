//! The tiers' back end. A write or a delete that fails, or that an outage interrupts, may have happened.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use object_store::memory::InMemory;
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore,
    ObjectStoreExt, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};

use super::world::{Fate, Power, World};

const FRAILTY: f64 = 2.0;

#[derive(Clone)]
pub struct SimulatedRemote {
    world: Arc<World>,
    memory: Arc<InMemory>,
}

fn failure() -> Error {
    Error::Generic { store: "simulated", source: "a simulated failure".into() }
}

impl SimulatedRemote {
    pub fn new(world: Arc<World>) -> Self {
        Self { world, memory: Arc::new(InMemory::new()) }
    }

    /// Of everything but the markers.
    pub async fn stored_bytes(&self) -> Result<u64> {
        let listed: Vec<ObjectMeta> = self.memory.list(None).try_collect().await?;
        let segments = listed.iter().filter(|object| object.location.filename() != Some("marker"));
        Ok(segments.map(|object| object.size).sum())
    }

    async fn step(&self, what: &str) -> Fate {
        self.world.gate.pass().await;
        self.world.step(what, FRAILTY)
    }

    async fn delete_one(self, path: Path) -> Result<Path> {
        let fate = self.step("tier delete").await;
        if fate == Fate::Done || (fate == Fate::Broken && self.world.dice.chance(0.5)) {
            self.memory.delete(&path).await?;
        }
        if fate == Fate::Done { Ok(path) } else { Err(failure()) }
    }
}

impl fmt::Display for SimulatedRemote {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("simulated")
    }
}

impl fmt::Debug for SimulatedRemote {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}

#[async_trait]
impl ObjectStore for SimulatedRemote {
    async fn put_opts(&self, path: &Path, payload: PutPayload, options: PutOptions) -> Result<PutResult> {
        let fate = self.step("tier write").await;
        let dice = &self.world.dice;
        match fate {
            Fate::Done => self.memory.put_opts(path, payload, options).await,
            Fate::Broken if self.world.power() != Power::Off && dice.chance(0.3) => {
                let other_bytes = PutPayload::from(vec![0_u8; payload.content_length()]);
                self.memory.put_opts(path, other_bytes, options).await
            }
            Fate::Broken if dice.chance(0.5) => {
                self.memory.put_opts(path, payload, options).await?;
                Err(failure())
            }
            Fate::Broken | Fate::Lost => Err(failure()),
        }
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        if self.step("tier read").await != Fate::Done {
            return Err(failure());
        }
        self.memory.get_opts(path, options).await
    }

    fn delete_stream(&self, paths: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        let remote = self.clone();
        paths.and_then(move |path| remote.clone().delete_one(path)).boxed()
    }

    async fn put_multipart_opts(&self, _: &Path, _: PutMultipartOptions) -> Result<Box<dyn MultipartUpload>> {
        unreachable!("an outage would leave the upload behind")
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
