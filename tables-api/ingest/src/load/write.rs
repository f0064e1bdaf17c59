//! Turning a load's records into files.

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::Schema;
use nunatak_catalog::metadata::Snapshot;
use nunatak_files::rows::{Layout, sorted_by};
use nunatak_files::{DataFile, Result};
use nunatak_formats::Batch;
use nunatak_maintenance::Settings;
use nunatak_maintenance::editing::{Bridge, Scratch, TableFiles};
use nunatak_store::KeySource;

use super::delete_files::DeleteFiles;
use super::deleted_keys::DeletedKeys;
use super::inputs::Batches;
use super::plan::Key;
use super::upsert::Upsert;
use super::winners::{Winners, records};
use super::{LoadSummary, carried, unsupported};

pub struct Writing {
    pub layout: Layout,
    pub settings: Settings,
    pub encryption: Option<KeySource>,
    pub target_bytes: i64,
    pub key: Option<Key>,
    /// The snapshot whose rows the records replace.
    pub head: Option<Arc<Snapshot>>,
    pub is_dry_run: bool,
}

#[derive(Default)]
pub struct Written {
    spec_id: i32,
    data: Vec<DataFile>,
    pub deletes: DeleteFiles,
    /// The list of files of deleted keys, for a load with a key.
    pub deleted_keys: Option<String>,
    key_files: Vec<DataFile>,
    /// By input.
    pub summaries: Vec<LoadSummary>,
}

impl Written {
    pub fn has_files(&self) -> bool {
        self.data.len() + self.deletes.added.len() + self.key_files.len() > 0
    }

    pub fn added(&self) -> Vec<(i32, DataFile)> {
        self.data
            .iter()
            .map(|file| (self.spec_id, file.clone()))
            .chain(self.deletes.added.iter().cloned())
            .collect()
    }

    /// A commit has no use for the files of deleted keys that the load itself has merged.
    pub fn unused(&self, is_committed: bool) -> Vec<String> {
        let is_listed = |file: &&DataFile| self.deleted_keys.iter().any(|list| list.contains(&file.path));
        let named =
            self.data.iter().chain(self.deletes.added.iter().map(|(_, file)| file)).filter(|_| !is_committed);
        let keys = self.key_files.iter().filter(|file| !is_committed || !is_listed(file));
        named.chain(keys).map(|file| file.path.clone()).collect()
    }
}

impl Writing {
    /// After a failure too, the result names every file that was written.
    pub fn run(&self, bridge: &Bridge, inputs: Vec<Batches>) -> (Written, Result<()>) {
        let summaries = vec![LoadSummary::default(); inputs.len()];
        let mut written = Written { spec_id: bridge.table.default_spec_id, summaries, ..Written::default() };
        let (mut files, mut counts) =
            (TableFiles::new(bridge, self.encryption.clone()), vec![0; inputs.len()]);
        let batches = inputs
            .into_iter()
            .enumerate()
            .flat_map(|(input, batches)| batches.map(move |batch| Ok((input, batch.map_err(carried)?))));
        let batches = batches.inspect(|batch: &Result<(usize, Batch)>| {
            batch.iter().for_each(|(input, batch)| counts[*input] += batch.rows.num_rows() as u64);
        });
        let outcome = match &self.key {
            None => self.store(&mut files, batches.map(|batch| Ok(batch?.1.rows))),
            Some(key) => {
                let records = batches.map(|batch| batch.and_then(|(input, batch)| records(batch, input)));
                self.upsert(bridge, key, records, &mut files, &mut written)
            }
        };
        for (summary, records) in written.summaries.iter_mut().zip(counts) {
            summary.records = records;
            summary.inserted = if self.key.is_none() { records } else { summary.inserted };
            summary.stale = records.saturating_sub(summary.inserted + summary.updated + summary.deleted);
        }
        written.data = files.written;
        (written, outcome)
    }

    fn upsert(
        &self,
        bridge: &Bridge,
        key: &Key,
        records: impl Iterator<Item = Result<RecordBatch>>,
        files: &mut TableFiles<'_>,
        written: &mut Written,
    ) -> Result<()> {
        let (settings, head) = (&self.settings, self.head.as_ref());
        let scratch = Scratch::new(&settings.scratch, bridge.catalog.env(), self.encryption.is_some());
        let sorted = sorted_by(&self.layout, &key.ids(), records, &scratch, settings.sort_bytes)?;
        let mut upsert = Upsert {
            deleted_keys: DeletedKeys::new(
                bridge,
                settings,
                self.encryption.clone(),
                key,
                head.map(|head| &**head),
            )?,
            bridge,
            settings,
            key,
            head,
            is_dry_run: self.is_dry_run,
            struck: Default::default(),
            summaries: std::mem::take(&mut written.summaries),
        };
        let list = self
            .store(files, upsert.rows(Winners::new(sorted, key)))
            .and_then(|()| upsert.deleted_keys.finish());
        (written.summaries, written.key_files) = (upsert.summaries, upsert.deleted_keys.files.written);
        written.deleted_keys = Some(list?);
        if self.is_dry_run {
            Ok(())
        } else {
            written.deletes.write(bridge, self.encryption.as_ref(), upsert.struck)
        }
    }

    fn store(
        &self,
        files: &mut TableFiles<'_>,
        rows: impl Iterator<Item = Result<RecordBatch>> + Send,
    ) -> Result<()> {
        let schema = Arc::new(Schema::new(self.layout.fields()));
        let mut rows =
            rows.map(|rows| RecordBatch::try_new(schema.clone(), rows?.into_parts().1).map_err(unsupported));
        if self.is_dry_run {
            return rows.try_for_each(|rows| rows.map(drop));
        }
        files.write(&self.layout, &self.settings, self.target_bytes, rows)
    }
}
