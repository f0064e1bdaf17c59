//! Looking into a table: its first rows, and how its files are spread over sizes and partitions.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use nunatak_catalog::metadata::Snapshot;
use nunatak_catalog::{CatalogError, Loaded, Result};
use nunatak_files::rows::Preview;
use nunatak_scan::describe_partition;
use nunatak_store::{Object, StoreError};
use serde::Serialize;
use serde_json::{Value, json};

use crate::Maintenance;
use crate::bridge::{Bridge, source_of};
use crate::listed::Partition;
use crate::plan::{is_small, target_bytes};
use crate::positions::open_all;
use crate::survey::Survey;

const MAX_SAMPLED_FILES: usize = 100;
const MAX_LISTED_PARTITIONS: usize = 500;

/// The files that a table's first rows are to come from.
pub struct Sample {
    bridge: Bridge,
    /// `None` for a table without a snapshot.
    survey: Option<Survey>,
    schema_id: Option<i32>,
    limit: usize,
}

impl Sample {
    pub const MAX_ROWS: usize = Preview::MAX_ROWS;

    pub fn paths(&self) -> Vec<String> {
        self.survey.iter().flat_map(|survey| &survey.inputs).map(|input| input.file.path.clone()).collect()
    }
}

#[derive(Default, Serialize)]
struct Amount {
    files: u64,
    small_files: u64,
    files_with_deletes: u64,
    records: i64,
    bytes: i64,
}

impl Maintenance {
    /// Of the current snapshot in the current schema, or else of `chosen` in the schema that it had.
    pub async fn choose_sample(
        &self,
        table: &Loaded,
        chosen: Option<&Arc<Snapshot>>,
        limit: usize,
    ) -> Result<Sample> {
        let (bridge, schema_id) =
            (Bridge::new(self, &table.metadata), chosen.and_then(|snapshot| snapshot.schema_id));
        let Some(snapshot) = chosen.or(table.metadata.current_snapshot()) else {
            return Ok(Sample { bridge, survey: None, schema_id, limit });
        };
        let _looking = self.looking.acquire().await;
        let (mut files, mut sure_rows) = (0, 0_i64);
        let survey = Survey::read(&bridge, snapshot, |_, entry, deletes| {
            let is_wanted = files < MAX_SAMPLED_FILES && sure_rows < limit as i64;
            if is_wanted {
                files += 1;
                // How many rows a file's deletes leave is known only once they are read.
                if deletes.all().next().is_none() {
                    sure_rows = sure_rows.saturating_add(entry.file.record_count);
                }
            }
            is_wanted
        })
        .await?;
        Ok(Sample { bridge, survey: Some(survey), schema_id, limit })
    }

    /// Deleted rows are left out.
    pub async fn read_sample(&self, sample: Sample) -> Result<Value> {
        let Sample { bridge, survey, schema_id, limit } = sample;
        let (_looking, key_bytes) = (self.looking.acquire().await, self.settings.sort_bytes);
        let read = move |bridge: &Bridge| -> Result<Value> {
            let table = &bridge.table;
            let schema = schema_id.and_then(|id| table.schema(id)).unwrap_or(table.current_schema());
            let schema = schema.to_iceberg().map_err(|error| CatalogError::Invalid(error.to_string()))?;
            let mut inputs = survey.iter().flat_map(|survey| {
                survey.inputs.chunks(1).flat_map(move |one| open_all(bridge, one, &survey.deletes, key_bytes))
            });
            Ok(Preview::of_table(&schema, &table.properties, &mut inputs, limit)?)
        };
        bridge.compute(read).await?
    }

    /// The first rows of a Parquet file, which need not belong to a table.
    pub async fn preview(&self, object: Object, limit: usize) -> Result<Value> {
        let (_looking, source) = (self.looking.acquire().await, source_of(self, object));
        let preview = tokio::task::spawn_blocking(move || Preview::of_parquet(source, limit)).await;
        Ok(preview.map_err(StoreError::from)??)
    }

    /// The current snapshot's data files by size, in powers of two, and the partitions that have the most of them.
    pub async fn spread(&self, loaded: &Loaded) -> Result<Value> {
        let table = &loaded.metadata;
        let target = target_bytes(&loaded.table.maintenance.compaction, table);
        let (mut sizes, mut partitions) =
            (BTreeMap::<u32, Amount>::new(), BTreeMap::<Partition, Amount>::new());
        if let Some(snapshot) = table.current_snapshot() {
            let _looking = self.looking.acquire().await;
            Survey::read(&Bridge::new(self, table), snapshot, |spec_id, entry, deletes| {
                let (size, partition) = (entry.file.size, Partition::of(spec_id, entry));
                for amount in
                    [sizes.entry(size.max(1).ilog2()).or_default(), partitions.entry(partition).or_default()]
                {
                    amount.files += 1;
                    amount.small_files += u64::from(is_small(size, target));
                    amount.files_with_deletes += u64::from(deletes.all().next().is_some());
                    amount.records = amount.records.saturating_add(entry.file.record_count);
                    amount.bytes = amount.bytes.saturating_add(size);
                }
                false
            })
            .await?;
        }
        let sizes: Vec<_> =
            sizes.iter().map(|(power, amount)| with(amount, "from_bytes", json!(1_u64 << *power))).collect();
        let (count, mut listed) = (partitions.len(), Vec::new());
        let mut partitions: Vec<_> = partitions.into_iter().collect();
        partitions.sort_by_key(|(_, amount)| Reverse(amount.files));
        for (partition, amount) in partitions.into_iter().take(MAX_LISTED_PARTITIONS) {
            let values = partition.values.into_iter().map(|(_, value)| value).collect();
            listed.push(with(&amount, "fields", describe_partition(table, partition.spec_id, values)?));
        }
        Ok(json!({ "target_bytes": target, "sizes": sizes, "partition_count": count, "partitions": listed }))
    }
}

fn with(amount: &Amount, name: &str, value: Value) -> Value {
    let mut described = json!(amount);
    described[name] = value;
    described
}
