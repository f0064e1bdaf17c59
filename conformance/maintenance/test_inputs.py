"""What compaction can read: codecs, types, absent columns and older partition specs."""

import pyarrow as pa
import pytest

from maintenance import parquet
from maintenance.audit import audit_snapshot
from maintenance.table import EVENTS, ID, Table

NO_NAMES = b"\x01\x00\x00"
"""A variant's metadata with an empty dictionary."""
POINT = bytes.fromhex("0101000000000000000000f03f0000000000000040")


def compact(table, files=1):
    """Returns the columns of the first file as they are stored."""
    before = table.rows()
    table.maintain()
    assert (table.rows(), len(table.data_files())) == (before, files)
    audit_snapshot(table.reader, table.load(), table.load().head())
    return parquet.open_file(table.store.get(table.data_files()[0].path)).read()


def test_every_codec_is_read(lake):
    table = Table.create(lake)
    for value, codec in enumerate(["none", "snappy", "gzip", "zstd", "brotli", "lz4"]):
        table.append([{"id": value, "kind": codec * 50}], compression=codec)
    assert compact(table).num_rows == 6


def test_an_absent_column_takes_the_identity_partitions_value(lake, version):
    table = Table.create(lake, version=version)
    table.partition_by(kind="identity")
    for value in (1, 2):
        table.append([{"id": value, "kind": "ice"}], columns=[table.load().columns[ID]])
    table.partition_by()
    assert compact(table)["kind"].to_pylist() == ["ice", "ice"]


def test_a_file_without_ids_is_read_by_the_name_mapping_and_its_deletes_apply(lake, version):
    mapping = '[{"field-id": 1, "names": ["id"]}, {"field-id": 2, "names": ["label", "kind"]}]'
    table = Table.create(lake, version=version, properties={"schema.name-mapping.default": mapping})
    table.append([{"id": 1, "kind": "a"}, {"id": 2, "kind": "b"}], field_ids=False)
    table.alter_column("kind", name="label")
    table.delete_keys({"label": "a"})
    assert compact(table).to_pylist()[0].items() >= {"id": 2, "label": "b"}.items()


def test_an_absent_column_takes_its_initial_default_and_a_stored_null_stays(lake):
    table = Table.create(lake, version=3)
    table.append_ids(1)
    table.add_column("rank", "int", default=7)
    table.alter_column("rank", **{"write-default": 8})
    table.append_ids(2, rank=None)
    assert compact(table).sort_by("id")["rank"].to_pylist() == [7, None]


@pytest.mark.parametrize("kind", ["timestamp_ns", "timestamptz_ns"])
def test_nanoseconds_are_kept(lake, kind):
    table = Table.create(lake, columns={"id": "long", "at": kind}, version=3)
    for value, at in enumerate([-1, None, 1_700_000_000_123_456_789]):
        table.append_ids(value, at=at)
    assert compact(table).schema.field("at").type == parquet.ARROW_TYPES[kind]


def test_a_variant_is_copied_byte_for_byte(lake):
    table = Table.create(lake, columns={"id": "long", "payload": "variant"}, version=3)
    table.append_ids(1, payload={"metadata": NO_NAMES, "value": b"\x0c\x2a"})
    table.append_ids(2, payload=None)
    table.append_ids(3, payload={"metadata": NO_NAMES, "value": b"\x00"})
    assert compact(table).num_rows == 3


def assert_left_alone(table, reason):
    before = table.load().refs
    report = table.maintain()["compaction"]
    assert (report["status"], table.load().refs) == ("Successful", before)
    assert "left alone" in report["message"]
    assert reason in report["message"]
    assert reason in table.lake.job_status("icebergCompaction")["failureMessage"]


def test_a_shredded_variant_is_left_alone_and_reported(lake):
    table = Table.create(lake, columns={"id": "long", "payload": "variant"}, version=3)
    shredded = pa.struct([parquet.VARIANT[0], ("value", pa.binary()), ("typed_value", pa.int64())])
    key, payload = table.load().schema()["fields"]
    for value in (1, 2):
        row = {"id": value, "payload": {"metadata": NO_NAMES, "typed_value": value}}
        table.append([row], columns=[key, payload | {"type": shredded}])
    assert_left_alone(table, "shredded")


@pytest.mark.parametrize("kind", ["geometry", "geography"])
def test_a_spatial_table_is_left_alone_and_reported(lake, kind):
    table = Table.create(lake, columns={"id": "long", "place": kind}, version=3)
    table.append_each([1, 2], place=POINT)
    assert_left_alone(table, kind)


def evolved_table(lake, version=2):
    """Two files of spec 1, in one partition."""
    table = Table.create(lake, columns=EVENTS | {"region": "string"}, version=version)
    table.partition_by(region="identity")
    for first in (1, 4):
        rows = [
            {"id": first + step, "kind": kind, "region": "north"}
            for step, kind in enumerate(["a", "b", None])
        ]
        table.append(rows)
    table.partition_by(kind="identity")
    return table


def test_files_of_an_older_spec_move_to_the_current_one(lake, version):
    table = evolved_table(lake, version)
    table.delete_positions(1)
    compact(table, files=3)
    assert {(entry.spec_id, *entry.partition) for entry in table.files()} == {(2, "a"), (2, "b"), (2, None)}
    assert table.query("SELECT id FROM {table} WHERE kind = 'b' ORDER BY id") == [(2,), (5,)]


def test_files_move_when_their_specs_column_has_been_dropped(lake):
    table = evolved_table(lake)
    table.drop_column("region")
    assert compact(table, files=3).column_names == ["id", "kind"]


@pytest.mark.parametrize(
    "mark_as_keyed",
    [
        lambda table: table.set_columns(table.load().schema()["fields"], identifiers=[ID]),
        lambda table: table.delete_keys({"id": 1}),
    ],
    ids=["identifier fields", "equality deletes"],
)
def test_files_keep_their_spec_where_a_writer_may_delete_by_key(lake, mark_as_keyed):
    table = evolved_table(lake)
    mark_as_keyed(table)
    compact(table)
    assert [(entry.spec_id, *entry.partition) for entry in table.files()] == [(1, "north")]
