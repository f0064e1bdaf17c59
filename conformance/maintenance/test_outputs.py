"""Compaction follows the table's write properties, and merges manifests."""

import random
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import duckdb
import pytest

from harness.waiting import wait_until
from maintenance import parquet
from maintenance.audit import audit_snapshot
from maintenance.table import Table

MIB = 2**20
KIND = 2


def compacted(lake, properties, name="events"):
    table = Table.create(lake, name, properties=properties)
    for first in (0, 1000):
        table.append(
            [
                {"id": value, "kind": f"a rather long kind, number {value}"}
                for value in range(first, first + 1000)
            ]
        )
    table.maintain()
    assert table.ids() == list(range(2000))
    [entry] = table.files()
    return entry, table.store.get(entry.path)


@pytest.mark.parametrize("codec", ["uncompressed", "snappy", "gzip", "zstd", "brotli", "lz4"])
def test_the_codec_is_the_tables(lake, codec):
    _, body = compacted(lake, {"write.parquet.compression-codec": codec})
    assert parquet.open_file(body).metadata.row_group(0).column(0).compression.lower().startswith(codec)


def test_the_output_is_parquet_whatever_the_default_format(lake):
    entry, body = compacted(lake, {"write.format.default": "orc"})
    assert (entry.file["file_format"].lower(), body[:4]) == ("parquet", b"PAR1")


def test_a_bloom_filter_is_written_where_asked_and_grows_with_its_precision(lake, tmp_path):
    sizes, file = [], str(tmp_path / "file.parquet")
    for name, fpp in (("loose", "0.2"), ("tight", "0.0001")):
        prefix = "write.parquet.bloom-filter"
        _, body = compacted(
            lake, {f"{prefix}-enabled.column.id": "true", f"{prefix}-fpp.column.id": fpp}, name
        )
        (tmp_path / "file.parquet").write_bytes(body)
        with duckdb.connect() as duck:
            lengths = duck.execute("SELECT bloom_filter_length FROM parquet_metadata(?)", [file]).fetchall()
            probe = "SELECT bloom_filter_excludes FROM parquet_bloom_probe(?, 'id', 1500)"
            assert duck.execute(probe, [file]).fetchall() == [(False,)]
        [(of_id,), (of_kind,)] = lengths
        assert of_kind is None
        sizes.append(of_id)
    assert sizes[0] < sizes[1]


@pytest.mark.parametrize(
    ("mode", "count", "bounds"),
    [
        ("none", None, (None, None)),
        ("counts", 2000, (None, None)),
        ("truncate(4)", 2000, (b"a ra", b"a rb")),
        ("full", 2000, (b"a rather long kind, number 0", b"a rather long kind, number 999")),
    ],
)
def test_a_columns_metrics_mode_beats_the_default(lake, mode, count, bounds):
    modes = {"write.metadata.metrics.default": "counts", "write.metadata.metrics.column.kind": mode}
    entry, _ = compacted(lake, modes)
    assert entry.metric("value_counts").get(KIND) == count
    assert (entry.metric("lower_bounds").get(KIND), entry.metric("upper_bounds").get(KIND)) == bounds
    assert entry.metric("lower_bounds").keys() <= {KIND}


@pytest.mark.parametrize(
    ("setting", "prop", "target"),
    [(None, None, 512 * MIB), (None, MIB, MIB), (512, MIB, MIB), (1, 64 * MIB, MIB), (64, MIB, 64 * MIB)],
)
def test_the_target_size_is_a_changed_setting_or_else_the_property(lake, setting, prop, target):
    properties = {"write.target-file-size-bytes": str(prop)} if prop else {}
    table, noise = (
        Table.create(lake, columns={"id": "long", "noise": "binary"}, properties=properties),
        random.Random(1),
    )
    if setting:
        lake.configure("icebergCompaction", targetFileSizeMB=setting)
    for file in range(12):
        table.append([{"id": file * 50 + row, "noise": noise.randbytes(5000)} for row in range(50)])
    table.maintain()

    sizes = [entry.file["file_size_in_bytes"] for entry in table.files()]
    assert len(sizes) in ([3, 4] if target == MIB else [1])
    assert max(sizes) <= 1.25 * target
    assert table.ids() == list(range(600))
    settled = table.load().refs
    table.maintain()
    assert table.load().refs == settled


def fragment(table, kinds):
    """Each file has a partition and a manifest to itself."""
    for kind in kinds:
        table.append_ids(kind, kind=str(kind))


def manifest_count(table):
    return len(table.reader.manifests(table.load().head()))


def test_five_small_manifests_are_merged_on_request_and_their_entries_keep_their_numbers(lake, version):
    def entries():
        return {
            (each.path, each.snapshot_id, each.sequence, each.file_sequence, each.file.get("first_row_id"))
            for each in table.files()
        }

    table = Table.create(lake, version=version)
    table.partition_by(kind="identity")
    fragment(table, range(4))
    table.maintain()
    assert manifest_count(table) == table.command("show")["manifests"] == 4

    fragment(table, [4])
    before = entries()
    table.maintain()
    assert (manifest_count(table), entries()) == (1, before)
    assert table.load().head()["summary"]["operation"] == "replace"
    audit_snapshot(table.reader, table.load(), table.load().head())
    assert table.query("SELECT id FROM {table} WHERE kind = '3'") == [(3,)]


def test_twenty_small_manifests_are_merged_unasked_and_nineteen_are_not(lake_with):
    lake = lake_with(quiet="50ms")
    nineteen, twenty = Table.create(lake, "nineteen"), Table.create(lake, "twenty")
    for table, count in ((nineteen, 19), (twenty, 20)):
        table.partition_by(kind="identity")
        fragment(table, range(count))
    wait_until(lambda: manifest_count(twenty) == 1, "the manifests to be merged", timeout=20)
    assert twenty.ids() == list(range(20))
    assert manifest_count(nineteen) == 19


def test_one_run_takes_more_files_than_one_commit_does(lake):
    table = Table.create(lake)
    change = table.change()
    change.append([{"id": 1}])
    [first] = change.added
    body = table.store.get(first.path)
    paths = [f"{first.path}.{number}" for number in range(2100)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda path: table.store.put(path, body), paths))
    change.added += [replace(first, file=first.file | {"file_path": path}) for path in paths]
    assert table.send(change.request())
    table.maintain()
    assert len(table.files()) <= 2
    assert table.ids() == [1] * 2101
