//! Data, delete and statistics files. Those that name other files are rewritten, and the rest stream through.

use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use nunatak_catalog::delete_target;
use nunatak_files::rows::{
    Format, SourceFile, read_position_deletes, relocate_position_deletes, relocate_vectors,
};
use nunatak_files::{DELETED_PATH_ID, DELETED_POSITION_ID, DataFile, FileContent, FileError, Metrics};

use super::Copier;
use crate::error::{Result, decoding};
use crate::paths::Paths;

const FILES_AT_ONCE: usize = 16;
/// What the position deletes and vectors that are being rewritten may hold together.
pub const REWRITE_MIB: u32 = 256;
const PUFFIN: &str = "PUFFIN";

/// The first and the last of some paths, if there are any.
pub type PathRange = Option<(String, String)>;

pub struct Content {
    pub local: String,
    /// As the source describes it.
    pub file: DataFile,
    /// Its size, if the table states one.
    pub stated: Option<i64>,
}

impl Content {
    pub fn of(file: &DataFile, paths: &Paths) -> Self {
        let DataFile { content, record_count, size, .. } = *file;
        let (local, path, format) = (paths.of_file(file), file.path.clone(), file.format.clone());
        let file = DataFile { content, path, format, record_count, size, ..DataFile::default() };
        Self { local, file, stated: Some(size) }
    }
}

fn rewrite_deletes(file: &DataFile, bytes: Bytes, paths: &Paths) -> Result<Vec<u8>, FileError> {
    if file.format == PUFFIN {
        return relocate_vectors(&bytes, |path| paths.of_data(path));
    }
    let unknown = || FileError::Unsupported(format!("position deletes in the format {}", file.format));
    let (format, rows) = (Format::named(&file.format).ok_or_else(unknown)?, Some(file.record_count));
    let opened = SourceFile { source: Arc::new(bytes), format, rows, constants: Vec::new() };
    relocate_position_deletes(&opened, |path| paths.of_data(path))
}

fn read_range(bytes: Bytes) -> Result<PathRange, FileError> {
    let file =
        SourceFile { source: Arc::new(bytes), format: Format::Parquet, rows: None, constants: Vec::new() };
    let named = read_position_deletes(&file, |_| true)?;
    Ok(named.keys().min().cloned().zip(named.keys().max().cloned()))
}

/// The metrics of rewritten position deletes: they have the same rows, in two columns.
fn rewritten_metrics(old: &Metrics, range: PathRange) -> Metrics {
    let counts = |counts: &[(i32, i64)]| -> Vec<(i32, i64)> {
        counts.iter().filter(|(id, _)| [DELETED_PATH_ID, DELETED_POSITION_ID].contains(id)).copied().collect()
    };
    let bounds = |bounds: &[(i32, Bytes)], path: Option<String>| -> Vec<(i32, Bytes)> {
        let position = bounds.iter().filter(|(id, _)| *id == DELETED_POSITION_ID).cloned();
        position.chain(path.map(|path| (DELETED_PATH_ID, Bytes::from(path)))).collect()
    };
    let (first, last) = range.unzip();
    Metrics {
        value_counts: counts(&old.value_counts),
        null_value_counts: counts(&old.null_value_counts),
        lower_bounds: bounds(&old.lower_bounds, first),
        upper_bounds: bounds(&old.upper_bounds, last),
        ..Metrics::default()
    }
}

impl Copier<'_> {
    pub(super) async fn copy_contents(&self, mut contents: Vec<Content>) -> Result<()> {
        contents.sort_unstable_by(|one, other| one.local.cmp(&other.local));
        contents.dedup_by(|one, other| one.local == other.local);
        let locals: Vec<String> = contents.iter().map(|content| content.local.clone()).collect();
        self.ends.look_ahead(locals).await?;
        let copies = stream::iter(contents).map(|content| self.copy_content(content));
        copies.buffer_unordered(FILES_AT_ONCE).try_collect().await
    }

    async fn copy_content(&self, Content { local, file, stated }: Content) -> Result<()> {
        let path = file.path.clone();
        if file.content != FileContent::PositionDeletes {
            return self.ends.carry(&path, &local, stated).await;
        }
        if self.ends.size_of(&local).await?.is_some()
            || self.ends.only_counts(&local, file.size.max(0) as u64)
        {
            return Ok(());
        }
        let mib = (file.size >> 20).clamp(1, i64::from(REWRITE_MIB)) as u32;
        let _memory = self.rewrites.acquire_many(mib).await;
        let (bytes, paths) = (self.ends.read_original(&path, stated).await?, self.paths.clone());
        let fetched = bytes.len() as u64;
        let written = decoding(&path, move || rewrite_deletes(&file, bytes, &paths)).await?;
        self.ends.write(&local, written, fetched).await.map(drop)
    }

    /// Makes an entry describe the copy of its file.
    pub(super) async fn relocate(&self, file: &mut DataFile) -> Result<()> {
        file.path = self.paths.of_file(file);
        if file.content != FileContent::PositionDeletes {
            return Ok(());
        }
        let target = delete_target(file).map(|target| self.paths.of_data(&target));
        // The file of a deleted entry need not have been copied.
        let size = self.ends.size_of(&file.path).await?;
        file.size = size.unwrap_or(file.size);
        file.referenced_data_file = file.referenced_data_file.as_deref().map(|path| self.paths.of_data(path));
        let range = match target {
            _ if file.format == PUFFIN => None,
            Some(target) => Some((target.clone(), target)),
            None if size.is_some() => self.range_of(&file.path).await?,
            None => None,
        };
        file.metrics = rewritten_metrics(&file.metrics, range);
        if file.format != PUFFIN {
            file.format = "PARQUET".into();
            file.split_offsets.clear();
        }
        Ok(())
    }

    /// From the copy, which an earlier run may have written.
    async fn range_of(&self, local: &str) -> Result<PathRange> {
        let known = self.ranges.lock().get(local).cloned();
        if let Some(range) = known {
            return Ok(range);
        }
        let _memory = self.rewrites.acquire_many(REWRITE_MIB / 4).await;
        let bytes = self.ends.read_copy(local).await?;
        let range = decoding(local, move || read_range(bytes)).await?;
        self.ranges.lock().insert(local.into(), range.clone());
        Ok(range)
    }
}
