//! Holding a load's winning records against the table's rows, a range of keys at a time.
//!
//! Only the key and the cursor of the table's rows are read, and only from files whose bounds allow a match.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};

use arrow_array::builder::BinaryBuilder;
use arrow_array::{ArrayRef, BooleanArray, RecordBatch, UInt32Array};
use arrow_select::concat::concat_batches;
use arrow_select::take::take_record_batch;
use hashbrown::HashTable;
use nunatak_catalog::metadata::Snapshot;
use nunatak_files::rows::{self, Positions, Selection};
use nunatak_files::{DataFile, Metrics, Result};
use nunatak_maintenance::Settings;
use nunatak_maintenance::editing::{Bridge, Survey, open_all};
use nunatak_scan::KeyRanges;
use rayon::prelude::*;
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use super::delete_files::Struck;
use super::deleted_keys::DeletedKeys;
use super::encoding::{Encoder, Versions};
use super::plan::Key;
use super::{LoadSummary, unsupported, winners};

/// The keys are compared with a file's bounds in this many stretches, so that one stray key costs few files.
const STRETCHES: usize = 64;
/// Data files whose deletes are in memory together.
const FILES_AT_ONCE: usize = 64;
const WRITTEN_ROWS: usize = 8192;
/// The records of a step become one batch, whose offsets have 32 bits.
const MAX_STEP_BYTES: usize = 1 << 30;

/// What the table says about a record's key: it has a row that the record replaces, or something newer.
const REPLACES: u8 = 1;
const IS_BEATEN: u8 = 2;

pub struct Upsert<'a> {
    pub bridge: &'a Bridge,
    pub settings: &'a Settings,
    pub key: &'a Key,
    /// `None` if there are no rows to replace.
    pub head: Option<&'a Arc<Snapshot>>,
    pub deleted_keys: DeletedKeys<'a>,
    pub is_dry_run: bool,
    /// By path.
    pub struck: HashMap<String, Struck>,
    /// By input.
    pub summaries: Vec<LoadSummary>,
}

/// Records with distinct keys, in the order of those.
struct Wanted<'a> {
    versions: Versions<'a>,
    rows: HashTable<u32>,
    verdicts: Vec<AtomicU8>,
}

impl<'a> Wanted<'a> {
    fn new(records: &'a RecordBatch, key: &Key) -> Result<Self> {
        let (versions, count) = (winners::versions(records, key)?, records.num_rows());
        let (mut rows, mut bytes) = (HashTable::with_capacity(count), Vec::new());
        for row in 0..count {
            let rehash = |row: &u32| xxh3_64(versions.key(*row as usize, &mut Vec::new()));
            rows.insert_unique(xxh3_64(versions.key(row, &mut bytes)), row as u32, rehash);
        }
        Ok(Self { versions, rows, verdicts: (0..count).map(|_| AtomicU8::new(0)).collect() })
    }

    fn verdict(&self, row: usize) -> u8 {
        self.verdicts[row].load(Ordering::Relaxed)
    }

    /// As equality deletes would describe them, which is what bounds can be compared with.
    fn stretches(&self, id: i32) -> Vec<DataFile> {
        let (count, step) = (self.verdicts.len(), self.verdicts.len().div_ceil(STRETCHES));
        let bound =
            |row: usize| Vec::from_iter(self.versions.key[0].bound(row).map(|bound| (id, bound.into())));
        let stretch = |first: usize| DataFile {
            equality_ids: vec![id],
            record_count: 1,
            metrics: Metrics {
                null_value_counts: vec![(id, 0)],
                lower_bounds: bound(first),
                upper_bounds: bound((first + step).min(count) - 1),
                ..Metrics::default()
            },
            ..DataFile::default()
        };
        (0..count).step_by(step).map(stretch).collect()
    }

    /// Whether some record's first key column lies between the values of two rows. Reversed ends prove nothing.
    fn has_between(&self, values: &Encoder<'_>, ends: [usize; 2]) -> bool {
        let [least, greatest] = ends.map(|row| values.encoded(row));
        let (mut low, mut high) = (0, self.verdicts.len());
        while low < high {
            let middle = low.midpoint(high);
            if self.versions.key[0].encoded(middle) < least { low = middle + 1 } else { high = middle }
        }
        least > greatest || (low < self.verdicts.len() && self.versions.key[0].encoded(low) <= greatest)
    }

    /// The live rows of a file that a record replaces. `too_late` are the records that a delete has beaten.
    fn replaced_in(&self, file: &rows::Input, selection: &Selection, too_late: &[bool]) -> Result<Positions> {
        let may_hold =
            |extremes: &ArrayRef| Encoder::new(extremes).map_or(true, |ends| self.has_between(&ends, [0, 1]));
        selection.search(&file.file, may_hold, |first, columns, replaced| {
            let (key, cursor) = columns.split_at(self.versions.key.len());
            let stored = Versions::new(key.iter(), cursor.first())?;
            if stored.key[0].extreme_rows().is_some_and(|ends| !self.has_between(&stored.key[0], ends)) {
                return Ok(());
            }
            let (mut theirs, mut ours) = Default::default();
            for row in 0..key[0].len() {
                let bytes = stored.key(row, &mut theirs);
                let found = self
                    .rows
                    .find(xxh3_64(bytes), |record| self.versions.key(*record as usize, &mut ours) == bytes);
                let Some(record) = found.map(|record| *record as usize) else { continue };
                if too_late[record] || file.deleted.contains(first + row as u64) {
                    continue;
                }
                let wins = self.versions.cursor(record, &mut ours) >= stored.cursor(row, &mut theirs);
                self.verdicts[record].fetch_or(if wins { REPLACES } else { IS_BEATEN }, Ordering::Relaxed);
                if wins {
                    replaced.insert(first + row as u64);
                }
            }
            Ok(())
        })
    }
}

impl Upsert<'_> {
    /// The rows to write. Everything else about the outcome is in `self` once they have been taken.
    pub fn rows(
        &mut self,
        mut winners: impl Iterator<Item = Result<RecordBatch>> + Send,
    ) -> impl Iterator<Item = Result<RecordBatch>> + Send {
        let steps = std::iter::from_fn(move || self.step(&mut winners).transpose());
        steps.flat_map(|step| match step {
            Ok(batches) => batches.into_iter().map(Ok).collect(),
            Err(error) => vec![Err(error)],
        })
    }

    fn step(
        &mut self,
        winners: impl Iterator<Item = Result<RecordBatch>>,
    ) -> Result<Option<Vec<RecordBatch>>> {
        let (mut batches, mut bytes) = (Vec::new(), 0);
        for batch in winners {
            let batch = batches.push_mut(batch?);
            bytes += batch.get_array_memory_size();
            if bytes >= MAX_STEP_BYTES.min(self.settings.sort_bytes / 2) && batch.num_rows() > 0 {
                break;
            }
        }
        let Some(schema) = batches.first().map(RecordBatch::schema) else { return Ok(None) };
        let records = concat_batches(&schema, &std::mem::take(&mut batches)).map_err(unsupported)?;
        let wanted = Wanted::new(&records, self.key)?;
        let too_late = self.beaten_by_deletes(&wanted)?;
        self.strike(&wanted, &too_late)?;
        let kept = self.count(&records, &wanted, &too_late)?;
        for start in (0..records.num_rows()).step_by(WRITTEN_ROWS) {
            let count = WRITTEN_ROWS.min(records.num_rows() - start);
            let rows = records.slice(start, count).project(&Vec::from_iter(0..records.num_columns() - 2));
            // A copy, since a slice would count as the whole towards the writer's memory.
            let kept = UInt32Array::from_iter_values(kept.values().slice(start, count).set_indices_u32());
            batches.push(take_record_batch(&rows.map_err(unsupported)?, &kept).map_err(unsupported)?);
        }
        Ok(Some(batches))
    }

    fn beaten_by_deletes(&self, wanted: &Wanted<'_>) -> Result<Vec<bool>> {
        let (mut beaten, mut bytes) = (vec![false; wanted.verdicts.len()], Vec::new());
        if self.deleted_keys.is_empty() {
            return Ok(beaten);
        }
        let hash = |row| (xxh3_128(wanted.versions.key(row, &mut bytes)).to_be_bytes(), row);
        let by_hash: hashbrown::HashMap<[u8; 16], usize> = (0..beaten.len()).map(hash).collect();
        self.deleted_keys.visit(|hash, cursor| {
            if let Some(row) = by_hash.get(hash) {
                beaten[*row] |= cursor > wanted.versions.cursor(*row, &mut bytes);
            }
        })?;
        Ok(beaten)
    }

    fn strike(&mut self, wanted: &Wanted<'_>, too_late: &[bool]) -> Result<()> {
        let Some(head) = self.head.filter(|_| !too_late.is_empty()) else { return Ok(()) };
        let (bridge, ranges) = (self.bridge, KeyRanges::new(&self.bridge.table));
        let stretches = wanted.stretches(self.key.columns[0].id);
        let survey = bridge.wait(Survey::read(bridge, head, |_, entry, _| {
            stretches.iter().any(|keys| ranges.may_overlap(keys, &entry.file))
        }))?;
        if let Some(path) = survey.repeated.first() {
            return Err(unsupported(format!(
                "the table lists {path} twice, so its rows cannot be told apart"
            )));
        }
        let selection = bridge
            .select(&[self.key.ids(), Vec::from_iter(self.key.cursor.map(|cursor| cursor.id))].concat())?;
        for inputs in survey.inputs.chunks(FILES_AT_ONCE) {
            let opened = open_all(bridge, inputs, &survey.deletes, self.settings.sort_bytes).into_par_iter();
            let found: Vec<Result<_>> = opened
                .with_max_len(1)
                .map(|file| {
                    file.and_then(|file| Ok((wanted.replaced_in(&file, &selection, too_late)?, file.deleted)))
                })
                .collect();
            for (input, found) in inputs.iter().zip(found) {
                let (replaced, positions) = found.map_err(|error| error.within(&input.file.path))?;
                if !replaced.is_empty() {
                    let struck = self.struck.entry(input.file.path.clone());
                    struck.or_insert_with(|| Struck { input: input.clone(), positions }).positions |=
                        replaced;
                }
            }
        }
        Ok(())
    }

    /// Counts the records and remembers the deletes. Returns which become rows.
    fn count(
        &mut self,
        records: &RecordBatch,
        wanted: &Wanted<'_>,
        too_late: &[bool],
    ) -> Result<BooleanArray> {
        let (mut hashes, mut cursors, mut bytes) = (BinaryBuilder::new(), BinaryBuilder::new(), Vec::new());
        let mut kept = vec![false; records.num_rows()];
        for (row, (is_delete, input)) in
            winners::deletes(records).iter().zip(winners::inputs(records)).enumerate()
        {
            if too_late[row] || wanted.verdict(row) & IS_BEATEN != 0 {
                continue;
            }
            let summary = &mut self.summaries[*input as usize];
            match (is_delete, wanted.verdict(row) == REPLACES) {
                (false, false) => summary.inserted += 1,
                (false, true) => summary.updated += 1,
                (true, had_row) => summary.deleted += u64::from(had_row),
            }
            kept[row] = !is_delete;
            if is_delete && self.key.cursor.is_some() && !self.is_dry_run {
                hashes.append_value(xxh3_128(wanted.versions.key(row, &mut bytes)).to_be_bytes());
                cursors.append_value(wanted.versions.cursor(row, &mut bytes));
            }
        }
        self.deleted_keys.add(hashes.finish(), cursors.finish())?;
        Ok(kept.into())
    }
}
