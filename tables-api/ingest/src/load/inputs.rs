//! The inputs that share a commit.

use std::sync::Arc;

use nunatak_catalog::FileRights;
use nunatak_catalog::metadata::TableMetadata;
use nunatak_formats::{Batch, Inference, Options, RowError};
use nunatak_store::{Bucket, Object};

use super::Job;

/// The decoded rows of a group, which are all in memory.
const GROUP_BYTES: usize = 16 << 20;

pub type Batches = Box<dyn Iterator<Item = Result<Batch, RowError>> + Send>;

/// What becomes of the first few of some jobs.
#[derive(Default)]
pub struct Inputs {
    pub accepted: Vec<Batches>,
    /// For each of those jobs, why it is not among the accepted.
    pub refusals: Vec<Option<String>>,
}

impl Inputs {
    pub fn streamed(batches: Batches) -> Self {
        let mut inputs = Self::default();
        inputs.accept(batches);
        inputs
    }

    /// Reads the first job's rows, and those of the jobs after it for as long as they need no other schema and
    /// there is room. `None` if there is no room for the first.
    pub fn gathered(
        jobs: &[Job],
        first: Batches,
        options: &Options,
        table: &TableMetadata,
    ) -> Result<Option<Self>, RowError> {
        let (schema, mut room) = (table.current_schema(), GROUP_BYTES);
        let Some(first) = decode(first, &mut room)? else { return Ok(None) };
        let mut inputs = Self::streamed(first);
        for job in &jobs[1..] {
            let rows = nunatak_formats::open(job.source.clone(), options, Some(table), Inference::Sample);
            let decoded = rows.and_then(|rows| {
                let fits = rows.schema.as_ref() == Some(schema);
                if fits { decode(rows.batches, &mut room) } else { Ok(None) }
            });
            match decoded {
                Ok(Some(batches)) => inputs.accept(batches),
                Err(RowError::Invalid(cause)) => inputs.refusals.push(Some(cause)),
                _ => break,
            }
        }
        Ok(Some(inputs))
    }

    fn accept(&mut self, batches: Batches) {
        self.accepted.push(batches);
        self.refusals.push(None);
    }
}

/// The same batches in memory, so that none can fail any more. `None` if there is no room.
fn decode(batches: Batches, room: &mut usize) -> Result<Option<Batches>, RowError> {
    let mut decoded = Vec::new();
    for batch in batches {
        let batch = batch?;
        let Some(left) = room.checked_sub(batch.rows.get_array_memory_size()) else { return Ok(None) };
        *room = left;
        decoded.push(batch);
    }
    Ok(Some(Box::new(decoded.into_iter().map(Ok::<Batch, RowError>))))
}

/// What every sender may do, so that none borrows another's rights by sharing its commit.
pub fn common_rights(jobs: &[Job]) -> Arc<dyn FileRights> {
    Arc::new(Common(jobs.iter().map(|job| job.rights.clone()).collect()))
}

struct Common(Vec<Arc<dyn FileRights>>);

impl FileRights for Common {
    fn may_read(&self, bucket: &Bucket, key: &str, object: &Object) -> bool {
        self.0.iter().all(|rights| rights.may_read(bucket, key, object))
    }

    fn may_own(&self, bucket: &Bucket, prefix: &str) -> bool {
        self.0.iter().all(|rights| rights.may_own(bucket, prefix))
    }
}
