//! Copying the rows of a group of files into one, on a blocking thread.

use std::collections::HashSet;
use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use nunatak_catalog::StoredFile;
use nunatak_files::FileError;
use nunatak_files::parquet_rewrite::{Layout, RangeSource, Rewriter, Written};
use nunatak_store::{BodyWriter, Store};
use tokio::runtime::Handle;

/// What a rewrite needs to reach the store from its thread.
#[derive(Clone)]
pub struct Bridge {
    pub runtime: Handle,
    pub store: Arc<Store>,
    pub is_stopping: Arc<AtomicBool>,
}

impl Bridge {
    fn wait<T>(&self, step: impl Future<Output = nunatak_store::Result<T>>) -> io::Result<T> {
        if self.is_stopping.load(Ordering::Relaxed) {
            return Err(io::Error::other("the server is stopping"));
        }
        self.runtime.block_on(step).map_err(io::Error::other)
    }
}

struct Source(Bridge, StoredFile);

impl RangeSource for Source {
    fn size(&self) -> u64 {
        self.1.object.summary.size
    }

    fn read(&self, range: Range<u64>) -> io::Result<Bytes> {
        self.0.wait(self.0.store.read_bytes(&self.1.object, range))
    }
}

struct Sink(Bridge, BodyWriter);

impl io::Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.wait(self.1.write(bytes)).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub struct Copied {
    pub writer: BodyWriter,
    pub written: Written,
}

/// The outcome of one pass over a group. Files are named by their position in it.
#[derive(Default)]
pub struct Pass {
    pub refused: Vec<(usize, FileError)>,
    /// Holds the rows of every file that was not refused. `None` if a file was refused halfway through.
    pub copied: Option<Copied>,
}

/// `files` come with the number of rows that their manifests state. `constants` are the identity partition's columns.
pub fn rewrite(
    bridge: &Bridge,
    layout: &Layout,
    constants: &HashSet<i32>,
    files: Vec<(StoredFile, i64)>,
    writer: BodyWriter,
) -> Result<Pass, FileError> {
    let (mut rewriter, mut pass, mut rows) =
        (Rewriter::new(layout, Sink(bridge.clone(), writer))?, Pass::default(), 0);
    for (position, (file, stated)) in files.into_iter().enumerate() {
        let wrong_count =
            |found| FileError::Malformed(format!("it has {found} rows, and its manifest says {stated}"));
        let input = layout.open(Arc::new(Source(bridge.clone(), file)), constants);
        let input = match input
            .and_then(|input| if input.rows() == stated { Ok(input) } else { Err(wrong_count(input.rows())) })
        {
            Ok(input) => input,
            Err(error) => {
                pass.refused.push((position, error));
                continue;
            }
        };
        match rewriter
            .append(input)
            .and_then(|copied| if copied == stated { Ok(()) } else { Err(wrong_count(copied)) })
        {
            Ok(()) => rows += stated,
            Err(error) => {
                pass.refused.push((position, error));
                return Ok(pass);
            }
        }
    }
    let (Sink(_, writer), written) = rewriter.finish()?;
    if written.rows != rows {
        return Err(FileError::Malformed(format!("{rows} rows went in and {} came out", written.rows)));
    }
    Ok(Pass { copied: Some(Copied { writer, written }), ..pass })
}
