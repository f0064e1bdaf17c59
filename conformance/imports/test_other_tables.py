"""A folder that holds a table is never read as plain files."""

import json

import pytest

from harness.table_contents import append_each, data_files
from imports.landing import counts, parquet

PROTOCOL = {"protocol": {"minReaderVersion": 1, "minWriterVersion": 2}}
FIELDS = [{"name": "id", "type": "long"}, {"name": "zip", "type": "string"}]


def metadata(**configuration):
    schema = json.dumps({"type": "struct", "fields": FIELDS})
    return {"metaData": {"schemaString": schema, "partitionColumns": ["zip"], "configuration": configuration}}


def add(path, zip_code="1", **more):
    return {"add": {"path": path, "partitionValues": {"zip": zip_code}, "dataChange": True, **more}}


def commit(landing, version, *actions):
    landing.put(f"t/_delta_log/{version:020}.json", "\n".join(map(json.dumps, actions)).encode())


def test_a_delta_table_is_imported_by_its_live_files(landing):
    for number, key in enumerate(["x/gone", "x/a b", "y/null", "x/uncommitted", "x/later"]):
        landing.put(f"t/{key}", parquet([number]))
    commit(landing, 0, PROTOCOL, metadata(), add("x/gone"), add("x/a%20b", "10115"))
    commit(landing, 1, {"commitInfo": {}}, {"remove": {"path": "x/gone"}}, add("y/null", None))
    assert "Delta table" in landing.refusal()
    assert "Delta table" in landing.refusal("--watch", source=f"{landing.url}t/")
    assert counts(landing.run(source=f"{landing.url}t/x/")) == {"imported": 1}
    assert counts(landing.run(source=f"{landing.url}t")) == {"imported": 1, "skipped": 1}
    assert landing.rows() == [{"id": 1, "zip": "10115"}, {"id": 2, "zip": None}]

    commit(landing, 2, {"remove": {"path": "y/null"}}, add("x/later"))
    assert "has removed" in landing.refusal(source=f"{landing.url}t/")
    assert landing.ids() == [1, 2]


@pytest.mark.parametrize(
    ("version", "actions", "cause"),
    [
        (10, [metadata(), add("f")], "needs a checkpoint"),
        (0, [metadata(), add("f", deletionVector={"cardinality": 1})], "deletion vectors"),
        (0, [metadata(**{"delta.columnMapping.mode": "name"}), add("f")], "column mapping"),
        (0, [metadata(), {"protocol": {"minReaderVersion": 3, "readerFeatures": ["new"]}}], "reader feature"),
        (0, [metadata(), add("s3://elsewhere/f")], "outside its folder"),
    ],
)
def test_a_delta_table_that_needs_more_than_its_file_list_is_refused(landing, version, actions, cause):
    landing.put("t/f", parquet([1]))
    commit(landing, version, PROTOCOL, *actions)
    assert cause in landing.refusal(source=f"{landing.url}t/")
    assert not landing.has_table()


@pytest.mark.parametrize(
    ("markers", "cause"),
    [
        ([".hoodie/hoodie.properties"], "Hudi"),
        (["metadata/v9.metadata.json", "metadata/v10.metadata.json"], "t/metadata/v10.metadata.json"),
    ],
)
def test_hudi_and_iceberg_are_refused_from_above_at_and_below(landing, markers, cause):
    landing.put("t/data/f", parquet([1]))
    for marker in markers:
        landing.put(f"t/{marker}", b"{}")
    for source in ["", "t/", "t/data/", "t/data/f"]:
        assert cause in landing.refusal(source=landing.url + source)
    assert not landing.has_table()


def test_the_files_of_a_table_of_this_server_are_refused(landing, lake):
    for name in ("events", "other"):
        table = lake.create_table(name)
        append_each(table, [1])
        [path] = data_files(table)
        for source in (f"{table.location()}/data/", path):
            assert lake.full_name(name) in landing.refusal(source=source)
    assert "Iceberg table" in landing.refusal(source=f"s3://{lake.name}/")
    assert landing.ids() == [1]


def test_an_iceberg_table_is_adopted_by_its_metadata_file(landing, lake):
    table = lake.create_table("old", location=f"{landing.url}t")
    append_each(table, [1, 2])
    lake.catalog.drop_table(table.name())
    source = table.metadata_location
    assert source in landing.refusal()
    assert "as it is" in landing.refusal("--copy", source=source)
    assert landing.run("--dry-run", source=source)["created"] and not landing.has_table()

    summary = landing.run(source=source)
    assert (counts(summary), summary["rows"], summary["created"]) == ({"imported": 2}, 2, True)
    assert not landing.run(source=source)["created"]
    assert (landing.ids(), landing.table().metadata_location) == ([1, 2], source)
