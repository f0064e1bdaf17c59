//! What is stored: rows of the index, table metadata with a commit to it, manifest lists and manifests. The first byte
//! says which.

use bytes::Bytes;
use nunatak_catalog::metadata::{Schema, TableMetadata, Update, commit};
use nunatak_files::{
    DataFile, ListHeader, ManifestContent, ManifestEntry, ManifestFile, ManifestHeader, Metrics,
    PartitionValue, Status, normalize_partitions, read_manifest, read_manifest_list, relocate_manifest,
    relocate_manifest_list, write_manifest, write_manifest_list,
};
use nunatak_store::{Detail, Object, Summary};
use serde_json::{Value, json};

use super::SCHEMA;

const SPEC: &str = r#"[{"source-id":5,"field-id":1000,"name":"price","transform":"identity"}]"#;

fn row_of(object: &Object) -> Vec<u8> {
    [minicbor::to_vec(&object.summary).unwrap(), minicbor::to_vec(&object.detail).unwrap()].concat()
}

fn object_in(row: &[u8]) -> Option<Object> {
    let mut decoder = minicbor::Decoder::new(row);
    Some(Object { summary: decoder.decode::<Summary>().ok()?, detail: decoder.decode::<Detail>().ok()? })
}

fn index_row(row: &[u8]) -> Option<()> {
    let written = row_of(&object_in(row)?);
    assert_eq!(object_in(&written).as_ref().map(row_of), Some(written));
    Some(())
}

/// The updates follow a zero byte. Whatever a commit writes must load again.
fn table_metadata(input: &[u8]) -> Option<()> {
    let mut parts = input.splitn(2, |byte| *byte == 0);
    let table = TableMetadata::parse(parts.next()?).ok()?;
    TableMetadata::parse(&table.to_json()).unwrap();
    let updates: Vec<Update> = serde_json::from_slice(parts.next()?).ok()?;
    let changed = commit(Some((&table, "s3://b/t/0.json")), &[], &updates, 1_750_000_000_000).ok()??;
    TableMetadata::parse(&changed.to_json()).unwrap();
    Some(())
}

fn manifest_list(file: Bytes) -> Option<()> {
    let manifests = read_manifest_list(file.clone()).ok()?;
    let copy = relocate_manifest_list(file, &manifests).ok()?;
    assert_eq!(read_manifest_list(copy.into()).unwrap().len(), manifests.len());
    Some(())
}

fn written(entries: &[ManifestEntry]) -> Option<(Vec<u8>, ManifestFile)> {
    let schema = serde_json::from_str::<Schema>(SCHEMA).unwrap().to_iceberg().unwrap();
    let mut entries = entries.to_vec();
    normalize_partitions(&schema, SPEC, &mut entries).ok()?;
    let header = ManifestHeader {
        format_version: 2,
        content: ManifestContent::Data,
        schema_json: "{}",
        schema: &schema,
        spec_id: 0,
        spec_fields_json: SPEC,
        snapshot_id: 7,
        sequence_number: 1,
    };
    write_manifest(&header, "s3://b/t/m.avro", &entries).ok()
}

fn manifest(file: Bytes) -> Option<()> {
    let entries = read_manifest(file.clone(), &ManifestFile::default()).ok()?;
    relocate_manifest(file, &entries).ok()?;
    let (copy, listed) = written(&entries)?;
    assert_eq!(read_manifest(copy.into(), &listed).unwrap().len(), entries.len());
    Some(())
}

pub fn run(input: &[u8]) -> bool {
    let Some((kind, record)) = input.split_first() else { return false };
    let outcome = match kind % 4 {
        0 => index_row(record),
        1 => table_metadata(record),
        2 => manifest_list(Bytes::copy_from_slice(record)),
        _ => manifest(Bytes::copy_from_slice(record)),
    };
    outcome.is_some()
}

/// A file of one deflated block, without the compression, which would hide its values from a fuzzer.
fn inflated(file: &[u8]) -> Vec<u8> {
    let sync = &file[file.len() - 16..];
    let header = &file[..file.windows(16).position(|bytes| bytes == sync).unwrap() + 16];
    let codec = header.windows(8).position(|bytes| bytes == b"\x0edeflate").unwrap();
    // The block has a count of one byte, and a size.
    let sized = &file[header.len() + 1..];
    let deflated = &sized[sized.iter().position(|byte| *byte < 0x80).unwrap() + 1..];
    let mut block = Vec::new();
    std::io::copy(&mut flate2::bufread::DeflateDecoder::new(deflated), &mut block).unwrap();
    let counts = [file[header.len()], (block.len() << 1) as u8 | 0x80, (block.len() >> 6) as u8];
    let parts: [&[u8]; 6] = [&header[..codec], b"\x08null", &header[codec + 8..], &counts, &block, sync];
    parts.concat()
}

fn metadata_and_commit(version: u8, is_sequenced: bool) -> Vec<u8> {
    let [schema, fields] = [SCHEMA, SPEC].map(|text| serde_json::from_str::<Value>(text).unwrap());
    let snapshot = |id: i64| {
        json!({"snapshot-id": id, "sequence-number": if is_sequenced { id } else { 0 }, "first-row-id": 0,
               "added-rows": 0, "timestamp-ms": 1_750_000_000_000i64, "manifest-list": "s3://b/t/l.avro",
               "summary": {"operation": "append"}})
    };
    let table = json!({
        "format-version": version, "table-uuid": "00112233-4455-6677-8899-aabbccddeeff", "location": "s3://b/t",
        "last-sequence-number": 1, "last-updated-ms": 1, "last-column-id": 10, "next-row-id": 0,
        "schemas": [schema], "current-schema-id": 0, "partition-specs": [{"spec-id": 0, "fields": fields}],
        "default-spec-id": 0, "snapshots": [snapshot(1)], "current-snapshot-id": 1,
    });
    let order =
        json!({"source-id": 1, "transform": "bucket[4]", "direction": "asc", "null-order": "nulls-last"});
    let updates = json!([
        {"action": "add-snapshot", "snapshot": snapshot(2)},
        {"action": "set-snapshot-ref", "ref-name": "main", "type": "branch", "snapshot-id": 2},
        {"action": "remove-snapshots", "snapshot-ids": [1]},
        {"action": "add-schema", "schema": schema},
        {"action": "add-spec", "spec": {"spec-id": 1, "fields": fields}},
        {"action": "add-sort-order", "sort-order": {"order-id": 1, "fields": [order]}},
        {"action": "set-properties", "updates": {"a": "b"}},
    ]);
    format!("{table}\0{updates}").into_bytes()
}

pub fn seeds() -> Vec<Vec<u8>> {
    let mut object = Object::default();
    object.summary.etag = "d41d8cd98f00b204e9800998ecf8427e".into();
    object.detail.attributes.tags.insert("team".into(), "ice".into());

    let bound = Bytes::from_static(&[5; 8]);
    let file = DataFile {
        path: "s3://b/t/d.parquet".into(),
        format: "PARQUET".into(),
        partition: vec![(1000, PartitionValue::Bytes(Bytes::from_static(&[0, 0, 4, 226])))],
        record_count: 10,
        metrics: Metrics {
            value_counts: vec![(1, 10)],
            lower_bounds: vec![(1, bound)],
            ..Metrics::default()
        },
        split_offsets: vec![4],
        ..DataFile::default()
    };
    let entry = ManifestEntry {
        status: Status::Added,
        snapshot_id: 7,
        sequence_number: 1,
        file_sequence_number: Some(1),
        file,
    };
    let (manifest, listed) = written(&[entry.clone(), entry]).unwrap();
    let header = ListHeader {
        format_version: 2,
        snapshot_id: 7,
        parent_snapshot_id: None,
        sequence_number: 1,
        first_row_id: None,
    };
    let list = write_manifest_list(&header, &[listed]).unwrap();

    let mut seeds = vec![(0, row_of(&object)), (2, inflated(&list)), (3, inflated(&manifest)), (3, manifest)];
    let formats = [(1, false), (1, true), (2, true), (3, true)];
    seeds.extend(formats.map(|(version, is_sequenced)| (1, metadata_and_commit(version, is_sequenced))));
    seeds.into_iter().map(|(kind, record)| [vec![kind], record].concat()).collect()
}
