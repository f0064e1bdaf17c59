"""Whether a copy has all of its source's history, and needs none of its files."""

from typing import Any

from maintenance import parquet
from maintenance.audit import audit_snapshot
from maintenance.manifests import DATA, POSITION_DELETES, Entry
from maintenance.metadata import Json
from maintenance.table import Table

OWN_FIELDS = {"table-uuid", "location", "metadata-log", "snapshots"}


def assert_same_history(source: Table, copy: Table) -> None:
    old, new = source.load(), copy.load()
    assert _without(new.json, OWN_FIELDS) == _without(old.json, OWN_FIELDS)
    assert list(new.snapshots) == list(old.snapshots)
    assert copy.missing() == set()
    for number, snapshot in new.snapshots.items():
        original = old.snapshots[number]
        assert _without(snapshot, {"manifest-list"}) == _without(original, {"manifest-list"})
        assert copy.rows(number) == source.rows(number)
        entries = copy.reader.files(snapshot)
        assert list(map(_numbers, entries)) == list(map(_numbers, source.reader.files(original)))
        audit_snapshot(copy.reader, new, snapshot)
        for entry in entries:
            assert entry.file["file_size_in_bytes"] == len(copy.reader.body(entry.path))
            if entry.content == POSITION_DELETES and entry.file["file_format"] == "PARQUET":
                _assert_sorted_within_bounds(copy, entry)
    assert all(path.startswith(f"{copy.location}/") for path in copy.reachable())


def _without(fields: Json, names: set[str]) -> Json:
    return {name: value for name, value in fields.items() if name not in names}


def _numbers(entry: Entry) -> tuple[Any, ...]:
    of_file = [entry.file.get(name) for name in ("content", "record_count", "first_row_id", "content_offset")]
    bounds = entry.metric("lower_bounds") if entry.content == DATA else None
    return (
        entry.status,
        entry.snapshot_id,
        entry.sequence,
        entry.file_sequence,
        entry.partition,
        of_file,
        bounds,
    )


def _assert_sorted_within_bounds(copy: Table, entry: Entry) -> None:
    rows = parquet.decode(copy.reader.body(entry.path), {})
    places = [(row[parquet.DELETED_PATH], row[parquet.DELETED_POSITION]) for row in rows]
    assert places == sorted(places)
    assert len(places) == entry.file["record_count"]
    bounds = [entry.metric(name)[parquet.DELETED_PATH].decode() for name in ("lower_bounds", "upper_bounds")]
    assert bounds == [places[0][0], places[-1][0]]
