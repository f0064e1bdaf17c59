//! The keys that upserts have deleted, each with its cursor, so that a late and older row does not revive one.
//!
//! They are in Parquet files, as hashes. Each snapshot that the server makes lists the files that hold for it, which
//! makes branches and rollbacks come out right. A table property repeats main's list, for when those have expired.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, BinaryArray, RecordBatch};
use iceberg::spec::{NestedField, PrimitiveType, Schema, Type};
use nunatak_catalog::metadata::Snapshot;
use nunatak_files::Result;
use nunatak_files::rows::{Format, Layout, SourceFile};
use nunatak_maintenance::Settings;
use nunatak_maintenance::editing::{Bridge, Partition, TableFiles};
use nunatak_store::KeySource;

use super::plan::Key;
use super::unsupported;

/// Beyond this number, the newest files are merged.
const LOOSE_FILES: usize = 4;

pub struct DeletedKeys<'a> {
    bridge: &'a Bridge,
    settings: &'a Settings,
    layout: Layout,
    /// The key and the cursor that the files are for.
    heading: String,
    earlier: Vec<String>,
    /// Everything that this load writes.
    pub files: TableFiles<'a>,
}

impl<'a> DeletedKeys<'a> {
    /// With another key or cursor, the table starts with none.
    pub fn new(
        bridge: &'a Bridge,
        settings: &'a Settings,
        encryption: Option<KeySource>,
        key: &Key,
        head: Option<&Snapshot>,
    ) -> Result<Self> {
        let field =
            |id, name| Arc::new(NestedField::required(id, name, Type::Primitive(PrimitiveType::Binary)));
        let schema = Schema::builder().with_fields([field(1, "key_hash"), field(2, "cursor")]).build();
        let layout = Layout::new(schema.map_err(unsupported)?, &BTreeMap::new(), false)?;
        let heading = format!("key {} cursor {}", key.text(), key.cursor.map_or(0, |cursor| cursor.id));
        let list = head.and_then(|head| bridge.table.deleted_keys_at(head));
        let list = list.filter(|list| list.lines().next() == Some(&heading));
        let earlier =
            list.into_iter().flat_map(|list| bridge.table.deleted_key_paths(list)).map(Into::into).collect();
        let mut files = TableFiles::new(bridge, encryption);
        files.partition = Some(Partition::default());
        Ok(Self { bridge, settings, layout, heading, earlier, files })
    }

    pub fn is_empty(&self) -> bool {
        self.earlier.is_empty()
    }

    fn open(&self, path: &str) -> Result<SourceFile> {
        Ok(SourceFile {
            source: self.bridge.find(path)?,
            format: Format::Parquet,
            rows: None,
            constants: Vec::new(),
        })
    }

    /// Passes the hash and the cursor of each key that earlier loads deleted.
    pub fn visit(&self, mut visit: impl FnMut(&[u8], &[u8])) -> Result<()> {
        for path in &self.earlier {
            for batch in self.layout.read(&self.open(path)?)? {
                let batch = batch?;
                let [hashes, cursors] = [0, 1].map(|column| batch.column(column).as_binary::<i32>());
                (0..batch.num_rows()).for_each(|row| visit(hashes.value(row), cursors.value(row)));
            }
        }
        Ok(())
    }

    pub fn add(&mut self, hashes: BinaryArray, cursors: BinaryArray) -> Result<()> {
        let columns: Vec<ArrayRef> = vec![Arc::new(hashes), Arc::new(cursors)];
        let batch = RecordBatch::try_new(Arc::new(arrow_schema::Schema::new(self.layout.fields())), columns);
        self.files.write(&self.layout, self.settings, i64::MAX, std::iter::once(batch.map_err(unsupported)))
    }

    /// The list for the load's snapshot.
    pub fn finish(&mut self) -> Result<String> {
        let mut paths = self.earlier.clone();
        paths.extend(self.files.written.iter().map(|file| file.path.clone()));
        if paths.len() > LOOSE_FILES && !self.files.written.is_empty() {
            let mut files = paths.iter().map(|path| self.open(path)).collect::<Result<Vec<_>>>()?;
            // A key is copied only when its file grows by half, so the work for each is logarithmic.
            let (mut merged, mut bytes) = (Vec::new(), 0);
            while let Some(file) = files.pop_if(|file| merged.len() < 2 || file.source.size() <= 2 * bytes) {
                bytes += file.source.size();
                merged.push(file);
            }
            let (layout, before) = (&self.layout, self.files.written.len());
            let batches = merged.iter().flat_map(|file| {
                layout.read(file).unwrap_or_else(|error| Box::new(std::iter::once(Err(error))))
            });
            self.files.write(layout, self.settings, i64::MAX, batches)?;
            paths.truncate(files.len());
            paths.extend(self.files.written[before..].iter().map(|file| file.path.clone()));
        }
        Ok([vec![self.heading.clone()], paths].concat().join("\n"))
    }
}
