"""Checks that what a snapshot says about its files is true, since engines skip files on its word."""

from maintenance.manifests import DATA, Entry
from maintenance.metadata import Json, Metadata
from maintenance.parquet import decode_bound
from maintenance.reader import Reader


def audit_snapshot(reader: Reader, metadata: Metadata, snapshot: Json) -> None:
    files = reader.files(snapshot)
    data = [entry for entry in files if entry.content == DATA]
    assert len({entry.path for entry in data}) == len(data), "a data file is listed twice"
    totals = {
        "total-data-files": len(data),
        "total-delete-files": len(files) - len(data),
        "total-records": sum(entry.file["record_count"] for entry in data),
    }
    assert {name: int(snapshot["summary"][name]) for name in totals} == totals

    for manifest in reader.manifests(snapshot):
        entries = reader.live_entries(manifest)
        assert manifest["manifest_length"] == len(reader.body(manifest["manifest_path"]))
        assert manifest["added_files_count"] + manifest["existing_files_count"] == len(entries)
        assert all(manifest["min_sequence_number"] <= entry.sequence for entry in entries)
    for entry in data:
        if entry.snapshot_id == snapshot["snapshot-id"]:
            _audit_file(reader, metadata, entry)


def _audit_file(reader: Reader, metadata: Metadata, entry: Entry) -> None:
    rows = reader.undeleted(metadata, entry)
    assert entry.file["file_size_in_bytes"] == len(reader.body(entry.path))
    assert entry.file["record_count"] == len(rows)
    assert {metadata.partition_of(entry.spec_id, row) for row in rows} == {entry.partition}
    nulls, lower, upper = (
        entry.metric(name) for name in ("null_value_counts", "lower_bounds", "upper_bounds")
    )
    for number, column in metadata.columns.items():
        values = [row[number] for row in rows if row[number] is not None]
        if number in nulls:
            assert nulls[number] == len(rows) - len(values), column
        if values and number in lower:
            assert decode_bound(column["type"], lower[number]) <= min(values), column
        if values and number in upper:
            assert decode_bound(column["type"], upper[number]) >= max(values), column
