//! Reaching a table's files from the threads that decode and encode rows.

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use nunatak_catalog::metadata::TableMetadata;
use nunatak_catalog::{Catalog, CatalogError, Result};
use nunatak_files::FileError;
use nunatak_files::rows::{Positions, RangeSource, Selection, SourceFile};
use nunatak_meta::Fence;
use nunatak_scan::Predicate;
use nunatak_store::{Object, StoreError};
use tokio::runtime::Handle;

use crate::Maintenance;
use crate::listed::Listed;

#[derive(Clone)]
pub struct Bridge {
    pub catalog: Arc<Catalog>,
    pub table: Arc<TableMetadata>,
    runtime: Handle,
    fence: Fence,
    threads: usize,
    is_stopping: Arc<AtomicBool>,
}

impl Bridge {
    pub fn new(maintenance: &Maintenance, table: &Arc<TableMetadata>) -> Self {
        Self {
            catalog: maintenance.catalog.clone(),
            table: table.clone(),
            runtime: Handle::current(),
            fence: Fence::current(),
            threads: maintenance.settings.threads,
            is_stopping: maintenance.is_stopping.clone(),
        }
    }

    /// Runs `work` in a pool of its own, whose threads give their memory back when it ends.
    pub async fn compute<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> Result<T> {
        let bridge = self.clone();
        let outcome = tokio::task::spawn_blocking(move || {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(bridge.threads);
            let pool = pool.thread_name(|_| "maintenance".into()).start_handler(|_| give_way_to_requests());
            pool.build().map(|pool| pool.install(|| work(&bridge)))
        });
        Ok(outcome
            .await
            .map_err(StoreError::from)?
            .map_err(|error| StoreError::Disk(io::Error::other(error)))?)
    }

    pub fn wait<T, E: Into<CatalogError>>(&self, step: impl Future<Output = Result<T, E>>) -> io::Result<T> {
        if self.is_stopping.load(Ordering::Relaxed) {
            return Err(io::Error::other("the server is stopping"));
        }
        self.runtime.block_on(self.fence.clone().around(step)).map_err(|error| io::Error::other(error.into()))
    }

    pub fn source(&self, object: Object) -> Arc<dyn RangeSource> {
        Arc::new(Source(self.clone(), object))
    }

    pub fn find(&self, path: &str) -> io::Result<Arc<dyn RangeSource>> {
        Ok(self.source(self.wait(self.catalog.files().find(path))?.object))
    }

    pub fn open(&self, file: &Listed) -> Result<SourceFile, FileError> {
        let unreadable = || FileError::Unsupported("it is encrypted, or not Parquet, Avro or ORC".into());
        Ok(SourceFile {
            format: file.format.ok_or_else(unreadable)?,
            source: self.find(&file.path)?,
            rows: Some(file.rows),
            constants: file.partition.constants(&self.table),
        })
    }

    pub fn select(&self, column_ids: &[i32]) -> Result<Selection, FileError> {
        let schemas = self.table.schemas_by_age().filter_map(|schema| schema.to_iceberg().ok());
        Selection::new(schemas, column_ids, &self.table.properties)
    }

    /// The rows of a file for which `predicate` is true, deleted ones included.
    pub fn matches(&self, file: &SourceFile, predicate: &Predicate) -> Result<Positions, FileError> {
        let test = |columns: &[_]| {
            predicate.rows(columns).map_err(|error| FileError::Unsupported(error.to_string()))
        };
        self.select(predicate.column_ids())?.find(file, test)
    }
}

/// On Linux a priority belongs to the thread. At this one it still gets a tenth of a busy core.
fn give_way_to_requests() {
    #[cfg(target_os = "linux")]
    let _ = rustix::process::setpriority_process(None, 10);
}

/// For an object that belongs to no table. It must be read off the async threads.
pub fn source_of(maintenance: &Maintenance, object: Object) -> Arc<dyn RangeSource> {
    Bridge::new(maintenance, &Arc::default()).source(object)
}

struct Source(Bridge, Object);

impl RangeSource for Source {
    fn size(&self) -> u64 {
        self.1.summary.size
    }

    fn read(&self, range: Range<u64>) -> io::Result<Bytes> {
        self.0.wait(self.0.catalog.store().read_bytes(&self.1, range))
    }
}
