//! Copying the live rows of one group of files into new files of the table.

use std::io;
use std::sync::Arc;

use nunatak_catalog::Location;
use nunatak_files::rows::{self, Layout, Order, Outputs, Rewrite, Term, Written};
use nunatak_files::{DataFile, FileError};
use nunatak_store::{BodyWriter, KeySource};

use crate::Settings;
use crate::bridge::Bridge;
use crate::deletes::Deletes;
use crate::listed::Partition;
use crate::positions::open_all;
use crate::progress::Progress;
use crate::spill::Scratch;
use crate::survey::Input;

/// How the rows of a group are laid out.
#[derive(Clone, Default)]
pub struct Arrangement {
    pub order: Order,
    /// For the manifest, if `order` is one of the table's sort orders.
    pub sort_order_id: Option<i32>,
    /// The rows move to the table's current spec. Otherwise they stay in their partition.
    pub repartitions: bool,
}

/// Everything that a rewrite needs, for another thread.
#[derive(Clone)]
pub struct Task {
    pub layout: Arc<Layout>,
    pub deletes: Arc<Deletes>,
    pub settings: Settings,
    pub progress: Arc<Progress>,
    pub target: i64,
    pub arrangement: Arrangement,
    pub encryption: Option<KeySource>,
}

/// New files that hold the live rows of old ones.
#[derive(Default)]
pub struct Rewritten {
    pub inputs: Vec<Input>,
    pub spec_id: i32,
    pub outputs: Vec<DataFile>,
    /// Live rows that were left out on purpose.
    pub removed_rows: i64,
}

pub struct Attempt {
    pub rewritten: Rewritten,
    /// These are not among the inputs.
    pub refused: Vec<(String, FileError)>,
    /// Whether the outputs are of use. They are not if a file was refused halfway.
    pub is_whole: Result<bool, FileError>,
}

impl Task {
    pub fn attempt(&self, bridge: &Bridge, group: Vec<Input>) -> Attempt {
        let opened = open_all(bridge, &group, &self.deletes, self.settings.sort_bytes);
        let (mut inputs, mut files, mut removed, mut refused) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for (input, opened) in group.into_iter().zip(opened) {
            match opened {
                Ok(mut file) => {
                    removed.push(input.doomed.difference_len(&file.deleted) as i64);
                    file.deleted |= &input.doomed;
                    files.push(file);
                    inputs.push(input);
                }
                Err(error) => refused.push((input.file.path, error)),
            }
        }
        let partition = inputs.first().map(|input| input.file.partition.clone()).unwrap_or_default();
        let spec_id =
            if self.arrangement.repartitions { bridge.table.default_spec_id } else { partition.spec_id };
        let mut outputs = TableFiles { bridge, task: self, partition, written: Vec::new() };
        let is_whole = self.copy(bridge, &files, &mut outputs).map(|pass| {
            for (place, error) in pass.refused.into_iter().rev() {
                removed.remove(place);
                refused.push((inputs.remove(place).file.path, error));
            }
            pass.is_whole
        });
        let rewritten =
            Rewritten { inputs, spec_id, outputs: outputs.written, removed_rows: removed.iter().sum() };
        Attempt { rewritten, refused, is_whole }
    }

    fn copy(
        &self,
        bridge: &Bridge,
        files: &[rows::Input],
        outputs: &mut TableFiles<'_>,
    ) -> Result<rows::Pass, FileError> {
        let spec = bridge.table.spec(bridge.table.default_spec_id).filter(|_| self.arrangement.repartitions);
        let fields = spec.into_iter().flat_map(|spec| &spec.fields);
        let partition_by: Vec<_> = fields
            .map(|field| Term { source_id: field.source_id, transform: field.transform.clone() })
            .collect();
        let rewrite = Rewrite {
            layout: &self.layout,
            order: &self.arrangement.order,
            partition_by: &partition_by,
            target_bytes: self.target as usize,
            sort_bytes: self.settings.sort_bytes,
            spill: &Scratch::new(
                self.settings.scratch.clone(),
                bridge.catalog.env(),
                self.encryption.is_some(),
            ),
            progress: &|rows| self.progress.advance(rows),
        };
        rewrite.run(files, outputs)
    }
}

struct TableFiles<'a> {
    bridge: &'a Bridge,
    task: &'a Task,
    /// That of the inputs.
    partition: Partition,
    written: Vec<DataFile>,
}

struct Sink {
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
        let location = home.join(&format!("data/{}.parquet", catalog.new_uuid()));
        let writer = self.bridge.wait(catalog.files().writer(&location, self.task.encryption.as_ref()))?;
        Ok(Sink { bridge: self.bridge.clone(), location, writer })
    }

    fn finish(&mut self, Sink { location, writer, .. }: Sink, written: Written) -> io::Result<()> {
        let (Bridge { catalog, table, .. }, arrangement) = (self.bridge, &self.task.arrangement);
        self.bridge.wait(catalog.files().publish(&location, writer, None))?;
        let partition = match table.spec(table.default_spec_id).filter(|_| arrangement.repartitions) {
            Some(spec) => spec.fields.iter().map(|field| field.field_id).zip(written.partition).collect(),
            None => self.partition.values.clone(),
        };
        self.written.push(DataFile {
            path: location.to_string(),
            format: "PARQUET".into(),
            partition,
            record_count: written.rows,
            size: written.size,
            metrics: written.metrics,
            split_offsets: written.split_offsets,
            sort_order_id: arrangement.sort_order_id,
            ..DataFile::default()
        });
        Ok(())
    }
}
