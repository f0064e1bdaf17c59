//! Writing and reading a table's files as an engine does, past the catalog's caches and its idea of reach.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, Int64Array, RecordBatch};
use arrow_schema::{DataType, Field, Schema};
use bytes::Bytes;
use nunatak_catalog::metadata::{MAIN_BRANCH, Requirement, Snapshot, SnapshotRef, TableMetadata, Update};
use nunatak_catalog::{Catalog, Change, Location, SnapshotFiles, Unrestricted};
use nunatak_files::rows::{Format, Positions, SourceFile, read_position_deletes, read_vector};
use nunatak_files::{
    DataFile, FileContent, ManifestContent, ManifestEntry, ManifestFile, Status, read_manifest,
    read_manifest_list,
};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::arrow::{ArrowWriter, PARQUET_FIELD_ID_META_KEY};
use parquet::file::metadata::KeyValue;
use serde_json::json;

use super::models::Rows;

/// `padding` makes the file that much larger.
pub fn parquet_of(rows: &[(i64, i64)], padding: usize) -> Result<Vec<u8>> {
    let field = |name: &str, id: &str| {
        let metadata = HashMap::from([(PARQUET_FIELD_ID_META_KEY.to_owned(), id.to_owned())]);
        Field::new(name, DataType::Int64, true).with_metadata(metadata)
    };
    let schema = Arc::new(Schema::new(vec![field("id", "1"), field("value", "2")]));
    let ids: ArrayRef = Arc::new(Int64Array::from_iter_values(rows.iter().map(|row| row.0)));
    let values: ArrayRef = Arc::new(Int64Array::from_iter_values(rows.iter().map(|row| row.1)));
    let mut writer = ArrowWriter::try_new(Vec::<u8>::new(), schema.clone(), None)?;
    writer.write(&RecordBatch::try_new(schema, vec![ids, values])?)?;
    writer.append_key_value_metadata(KeyValue::new("padding".to_owned(), " ".repeat(padding)));
    Ok(writer.into_inner()?)
}

/// Stores the files of an `append` or an `overwrite` that adds one data file, and gives its commit.
pub async fn stage(
    catalog: &Catalog,
    table: &TableMetadata,
    operation: &str,
    data: &[u8],
    record_count: usize,
) -> Result<Change> {
    let location = Location::parse(&table.location)?.join(&format!("data/{}.parquet", catalog.new_uuid()));
    catalog.files().write(&location, data, None, None).await?;
    let (snapshot_id, parent_id) = ((catalog.env().random_u64() >> 1) as i64, table.current_snapshot_id());
    let mut written = Vec::new();
    let mut files = SnapshotFiles::encrypted(catalog, table, snapshot_id, None, &mut written);
    let sequence_number = files.sequence_number;
    let entry = ManifestEntry {
        status: Status::Added,
        snapshot_id,
        sequence_number,
        file_sequence_number: Some(sequence_number),
        file: DataFile {
            path: location.to_string(),
            format: "PARQUET".into(),
            record_count: record_count as i64,
            size: data.len() as i64,
            ..DataFile::default()
        },
    };
    let mut listed = files.manifests(ManifestContent::Data, table.default_spec_id, &[entry]).await?;
    if operation == "append"
        && let Some(parent) = table.current_snapshot()
    {
        listed.extend(manifests(catalog, parent).await?);
    }
    let (list, row_ids) = files.list(parent_id, listed).await?;
    let mut snapshot = json!({
        "snapshot-id": snapshot_id,
        "parent-snapshot-id": parent_id,
        "sequence-number": sequence_number,
        "timestamp-ms": catalog.env().now(),
        "manifest-list": list,
        "schema-id": table.current_schema_id,
        "summary": { "operation": operation },
    });
    if table.format_version >= 3 {
        snapshot["first-row-id"] = json!(table.next_row_id);
        snapshot["added-rows"] = json!(row_ids);
    }
    let snapshot: Snapshot = serde_json::from_value(snapshot)?;
    let unmoved = Requirement::RefSnapshotId { ref_name: MAIN_BRANCH.into(), snapshot_id: parent_id };
    let updates = vec![
        Update::AddSnapshot { snapshot: Arc::new(snapshot) },
        Update::SetSnapshotRef { ref_name: MAIN_BRANCH.into(), reference: SnapshotRef::branch(snapshot_id) },
    ];
    Ok(Change::new(vec![unmoved], updates, Arc::new(Unrestricted)))
}

pub async fn fetch(catalog: &Catalog, path: &str) -> Result<Bytes> {
    let object = catalog.files().find(path).await?.object;
    catalog.store().read_bytes(&object, 0..object.summary.size).await.with_context(|| path.to_owned())
}

async fn manifests(catalog: &Catalog, snapshot: &Snapshot) -> Result<Vec<ManifestFile>> {
    let list = snapshot.manifest_list.as_deref().context("a snapshot has no manifest list")?;
    Ok(read_manifest_list(fetch(catalog, list).await?)?)
}

async fn live_files(catalog: &Catalog, manifest: &ManifestFile) -> Result<Vec<DataFile>> {
    let entries = read_manifest(fetch(catalog, &manifest.path).await?, manifest)?;
    Ok(entries.into_iter().filter(ManifestEntry::is_live).map(|entry| entry.file).collect())
}

/// Reads every file of every snapshot, and gives their paths.
pub async fn read_all(catalog: &Catalog, table: &TableMetadata) -> Result<BTreeSet<String>> {
    let mut paths = BTreeSet::new();
    for snapshot in &table.snapshots {
        paths.extend(snapshot.manifest_list.clone());
        for manifest in manifests(catalog, snapshot).await? {
            if !paths.insert(manifest.path.clone()) {
                continue;
            }
            for file in live_files(catalog, &manifest).await? {
                if paths.insert(file.path.clone()) {
                    let size = fetch(catalog, &file.path).await?.len() as i64;
                    ensure!(size == file.size, "{} has {size} bytes, not {}", file.path, file.size);
                }
            }
        }
    }
    Ok(paths)
}

/// Of the current snapshot, with its deletes applied.
pub async fn rows(catalog: &Catalog, table: &TableMetadata) -> Result<Rows> {
    let Some(snapshot) = table.current_snapshot() else { return Ok(Rows::new()) };
    let (mut data, mut deleted) = (Vec::new(), HashMap::<String, Positions>::new());
    for manifest in manifests(catalog, snapshot).await? {
        for file in live_files(catalog, &manifest).await? {
            let bytes = fetch(catalog, &file.path).await?;
            if file.content == FileContent::Data {
                data.push((file.path, bytes));
                continue;
            }
            for (target, positions) in deletes_in(&file, bytes)? {
                *deleted.entry(target).or_default() |= positions;
            }
        }
    }
    let mut found = Rows::new();
    for (path, bytes) in data {
        let gone = deleted.get(&path).cloned().unwrap_or_default();
        let numbered = (0_u64..).zip(rows_in(bytes)?);
        found.extend(numbered.filter(|(position, _)| !gone.contains(*position)).map(|(_, row)| row));
    }
    found.sort_unstable();
    Ok(found)
}

fn deletes_in(file: &DataFile, bytes: Bytes) -> Result<HashMap<String, Positions>> {
    if let (Some(target), Some(offset), Some(size)) =
        (&file.referenced_data_file, file.content_offset, file.content_size)
    {
        return Ok(HashMap::from([(target.clone(), read_vector(&bytes, offset, size)?)]));
    }
    let source =
        SourceFile { source: Arc::new(bytes), format: Format::Parquet, rows: None, constants: Vec::new() };
    Ok(read_position_deletes(&source, |_| true)?)
}

fn rows_in(bytes: Bytes) -> Result<Rows> {
    let mut found = Rows::new();
    for batch in ParquetRecordBatchReaderBuilder::try_new(bytes)?.build()? {
        let batch = batch?;
        let column = |name: &str| -> Result<Vec<i64>> {
            let column = batch.column_by_name(name).context("a column is missing")?;
            column.as_primitive::<Int64Type>().iter().collect::<Option<Vec<i64>>>().context("a value is null")
        };
        found.extend(column("id")?.into_iter().zip(column("value")?));
    }
    Ok(found)
}
