//! New data files, written as objects in the table's location.

use std::io;

use arrow_array::RecordBatch;
use nunatak_catalog::Location;
use nunatak_files::rows::{Layout, Order, Outputs, Rewrite, Term, Written};
use nunatak_files::{DataFile, FileError};
use nunatak_store::{BodyWriter, KeySource};

use crate::Settings;
use crate::bridge::Bridge;
use crate::keying::runs;
use crate::listed::Partition;
use crate::spill::Scratch;

pub struct TableFiles<'a> {
    pub bridge: &'a Bridge,
    pub encryption: Option<KeySource>,
    /// That of every row. Without one, the rows are split by the table's current spec.
    pub partition: Option<Partition>,
    pub sort_order_id: Option<i32>,
    /// The caller discards these unless it commits them, after a failure too.
    pub written: Vec<DataFile>,
    /// The run and the mark in the names of keyed files. Each write sets it from its layout.
    pub keyed_as: Option<(String, String)>,
}

impl<'a> TableFiles<'a> {
    pub fn new(bridge: &'a Bridge, encryption: Option<KeySource>) -> Self {
        Self { bridge, encryption, partition: None, sort_order_id: None, written: Vec::new(), keyed_as: None }
    }

    pub(crate) fn begin(&mut self, layout: &Layout) {
        self.keyed_as =
            layout.key_mark().map(|mark| (self.bridge.catalog.new_uuid().to_string(), mark.into()));
    }

    pub(crate) fn partition_by(&self) -> Vec<Term> {
        let table = &self.bridge.table;
        let spec = table.spec(table.default_spec_id).filter(|_| self.partition.is_none());
        let fields = spec.into_iter().flat_map(|spec| &spec.fields);
        fields.map(|field| Term { source_id: field.source_id, transform: field.transform.clone() }).collect()
    }

    /// Writes rows that are new to the table. Sorting them, other than by a key, is left to compaction.
    pub fn write(
        &mut self,
        layout: &Layout,
        settings: &Settings,
        target_bytes: i64,
        rows: impl Iterator<Item = Result<RecordBatch, FileError>> + Send,
    ) -> Result<(), FileError> {
        self.begin(layout);
        let rewrite = Rewrite {
            layout,
            order: &Order::AsWritten,
            partition_by: &self.partition_by(),
            target_bytes: target_bytes as usize,
            sort_bytes: settings.sort_bytes,
            spill: &Scratch::new(&settings.scratch, self.bridge.catalog.env(), self.encryption.is_some()),
            progress: &|_| {},
        };
        rewrite.write(rows, self)
    }
}

pub struct Sink {
    bridge: Bridge,
    location: Location,
    writer: BodyWriter,
}

impl io::Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.bridge.wait(self.writer.write(bytes)).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Outputs for TableFiles<'_> {
    type File = Sink;

    fn create(&mut self) -> io::Result<Sink> {
        let Bridge { catalog, table, .. } = self.bridge;
        let home = Location::parse(&table.location).map_err(io::Error::other)?;
        let name = match &self.keyed_as {
            Some((run, mark)) => runs::file_name(run, self.written.len(), mark),
            None => format!("{}.parquet", catalog.new_uuid()),
        };
        let location = home.join(&format!("data/{name}"));
        let writer = self.bridge.wait(catalog.files().writer(&location, self.encryption.as_ref()))?;
        Ok(Sink { bridge: self.bridge.clone(), location, writer })
    }

    fn finish(&mut self, Sink { location, writer, .. }: Sink, written: Written) -> io::Result<()> {
        let Bridge { catalog, table, .. } = self.bridge;
        self.bridge.wait(catalog.files().publish(&location, writer, None))?;
        let partition = match &self.partition {
            Some(partition) => partition.values.clone(),
            None => {
                let fields = table.spec(table.default_spec_id).into_iter().flat_map(|spec| &spec.fields);
                fields.map(|field| field.field_id).zip(written.partition).collect()
            }
        };
        self.written.push(DataFile {
            path: location.to_string(),
            format: "PARQUET".into(),
            partition,
            record_count: written.rows,
            size: written.size,
            metrics: written.metrics,
            split_offsets: written.split_offsets,
            // Keyed rows follow the table's order only within each key.
            sort_order_id: self.sort_order_id.filter(|_| self.keyed_as.is_none()),
            ..DataFile::default()
        });
        Ok(())
    }
}
