"""Creating, loading, renaming and dropping tables."""

import json

import pyarrow as pa
import pytest
import requests
from pyiceberg.partitioning import PartitionField, PartitionSpec
from pyiceberg.table.sorting import SortField, SortOrder
from pyiceberg.transforms import BucketTransform, IdentityTransform

from harness.catalog import error_of
from harness.table_contents import append, append_each, ids_of, reachable_files
from harness.waiting import wait_until
from harness.warehouse import EVENTS

TABLES = "namespaces/sales/tables"
CREATE_EVENTS = {"name": "events", "schema": EVENTS.model_dump()}
BY_ID_BUCKET = PartitionSpec(PartitionField(1, 1000, BucketTransform(16), "id_bucket"))


def rename_request(source, destination):
    return {
        "source": {"namespace": [source[0]], "name": source[1]},
        "destination": {"namespace": [destination[0]], "name": destination[1]},
    }


def test_a_new_table_has_a_metadata_file_in_its_own_location(lake):
    created = lake.rest.post(TABLES, CREATE_EVENTS)
    metadata = created["metadata"]
    assert metadata["format-version"] == 2
    assert metadata["location"] == f"s3://{lake.name}/{metadata['table-uuid']}"
    assert created["metadata-location"].startswith(metadata["location"] + "/metadata/")

    stored = lake.s3.get_object(Bucket=lake.name, Key=lake.key_of(created["metadata-location"]))
    assert json.load(stored["Body"]) == metadata == lake.rest.get(f"{TABLES}/events")["metadata"]


def test_an_empty_table_has_no_current_snapshot(lake):
    metadata = lake.rest.post(TABLES, CREATE_EVENTS)["metadata"]
    assert metadata.get("current-snapshot-id") in (None, -1)
    assert not metadata.get("refs")
    assert ids_of(lake.catalog.load_table("sales.events")) == []


def test_partitioning_order_and_properties_are_kept(lake):
    order = SortOrder(SortField(2, IdentityTransform()))
    lake.create_table(partition_spec=BY_ID_BUCKET, sort_order=order, properties={"owner": "finance"})
    table = lake.catalog.load_table("sales.events")
    assert table.schema() == EVENTS
    assert table.spec() == BY_ID_BUCKET
    assert table.sort_order().fields == order.fields
    assert table.properties["owner"] == "finance"


def test_tables_are_paged(lake):
    for name in "abc":
        lake.create_table(name)
    first = lake.rest.get(f"{TABLES}?pageSize=2&pageToken=")
    second = lake.rest.get(f"{TABLES}?pageSize=2&pageToken={first['next-page-token']}")
    assert [[item["name"] for item in page["identifiers"]] for page in (first, second)] == [["a", "b"], ["c"]]
    assert not second.get("next-page-token")


def test_a_staged_table_appears_only_when_committed(lake):
    staged = lake.catalog.create_table_transaction("sales.events", EVENTS, partition_spec=BY_ID_BUCKET)
    staged.append(pa.Table.from_pylist([{"id": 34, "kind": "a"}], EVENTS.as_arrow()))
    assert not lake.catalog.table_exists("sales.events")

    staged.commit_transaction()
    table = lake.catalog.load_table("sales.events")
    assert table.metadata.table_uuid == staged.table_metadata.table_uuid
    assert table.spec() == BY_ID_BUCKET
    assert ids_of(table, row_filter="id = 34") == [34]


def create_by_commit(lake, location):
    """The commit that ends a staged creation, with ids that a fresh numbering would not give."""
    fields = [
        {"id": 7, "name": "id", "type": "long", "required": False},
        {"id": 3, "name": "kind", "type": "string", "required": False},
    ]
    partition = {"source-id": 7, "field-id": 1004, "name": "id_bucket", "transform": "bucket[16]"}
    updates = [
        {"action": "upgrade-format-version", "format-version": 2},
        {"action": "add-schema", "schema": {"type": "struct", "schema-id": 0, "fields": fields}},
        {"action": "set-current-schema", "schema-id": -1},
        {"action": "add-spec", "spec": {"spec-id": 0, "fields": [partition]}},
        {"action": "set-default-spec", "spec-id": -1},
        {"action": "add-sort-order", "sort-order": {"order-id": 0, "fields": []}},
        {"action": "set-default-sort-order", "sort-order-id": -1},
        {"action": "set-location", "location": location},
    ]
    commit = {"requirements": [{"type": "assert-create"}], "updates": updates}
    return lake.rest.send("POST", f"{TABLES}/events", commit)


def test_committing_a_staged_table_renumbers_no_id(lake):
    staged = lake.rest.post(TABLES, CREATE_EVENTS | {"stage-create": True})
    assert staged.get("metadata-location") is None
    assert create_by_commit(lake, staged["metadata"]["location"]).status_code == 200

    table = lake.catalog.load_table("sales.events")
    assert [field.field_id for field in table.schema().fields] == [7, 3]
    assert [(field.source_id, field.field_id) for field in table.spec().fields] == [(7, 1004)]
    assert (table.metadata.last_column_id, table.metadata.last_partition_id) == (7, 1004)


def test_a_staged_table_loses_to_one_created_meanwhile(lake):
    staged = lake.rest.post(TABLES, CREATE_EVENTS | {"stage-create": True})
    winner = lake.create_table()
    assert error_of(create_by_commit(lake, staged["metadata"]["location"]))[0] == 409
    assert lake.catalog.load_table("sales.events").metadata_location == winner.metadata_location


@pytest.mark.parametrize("staged", [False, True])
def test_a_table_cannot_be_created_twice(lake, staged):
    lake.create_table()
    reply = lake.rest.send("POST", TABLES, CREATE_EVENTS | {"stage-create": staged})
    assert error_of(reply) == (409, "AlreadyExistsException")


@pytest.mark.parametrize(
    "change",
    [
        {"name": ""},
        {"schema": None},
        {"schema": {"type": "struct", "fields": [{"id": 1, "name": "a", "type": "blob", "required": False}]}},
        {"partition-spec": {"fields": [{"source-id": 9, "name": "p", "transform": "identity"}]}},
        {"partition-spec": {"fields": [{"source-id": 2, "name": "p", "transform": "day"}]}},
        {"properties": {"format-version": "9"}},
    ],
    ids=["no name", "no schema", "unknown type", "unknown column", "day of a string", "unknown format"],
)
def test_an_invalid_table_is_a_bad_request(lake, change):
    assert error_of(lake.rest.send("POST", TABLES, CREATE_EVENTS | change)) == (400, "BadRequestException")
    assert lake.catalog.list_tables("sales") == []


def test_broken_json_is_a_bad_request(rest):
    reply = requests.post(f"{rest.base_url}/{TABLES}", data='{"name": ', headers=rest.headers)
    assert error_of(reply) == (400, "BadRequestException")


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("GET", f"{TABLES}/absent", None),
        ("DELETE", f"{TABLES}/absent", None),
        ("POST", f"{TABLES}/absent", {"requirements": [], "updates": []}),
        ("POST", "tables/rename", rename_request(("sales", "absent"), ("sales", "other"))),
        # Java asks this first for `sales.events.snapshots`, and gives up on NoSuchNamespaceException.
        ("GET", "namespaces/sales%1Fevents/tables/snapshots", None),
    ],
)
def test_a_missing_table_is_not_found(rest, method, path, body):
    assert error_of(rest.send(method, path, body)) == (404, "NoSuchTableException")


def test_a_renamed_table_keeps_its_files_and_takes_commits(lake):
    before = lake.create_table()
    append_each(before, [1])
    lake.catalog.create_namespace("archive")
    after = lake.catalog.rename_table("sales.events", "archive.old_events")
    assert after.metadata_location == before.metadata_location
    assert not lake.catalog.table_exists("sales.events")

    append_each(after, [2])
    assert ids_of(after) == [1, 2]


@pytest.mark.parametrize(
    ("destination", "error"),
    [
        (("sales", "taken"), (409, "AlreadyExistsException")),
        (("absent", "t"), (404, "NoSuchNamespaceException")),
    ],
)
def test_a_refused_rename_changes_nothing(lake, destination, error):
    lake.create_table()
    lake.create_table("taken")
    reply = lake.rest.send("POST", "tables/rename", rename_request(("sales", "events"), destination))
    assert error_of(reply) == error
    assert lake.catalog.list_tables("sales") == [("sales", "events"), ("sales", "taken")]


def test_purge_removes_the_tables_files_and_drop_does_not(lake):
    dropped, purged, kept = (lake.create_table(name) for name in ("dropped", "purged", "kept"))
    for table in (dropped, purged, kept):
        append(table, [{"id": 1}])
    files_of_dropped = reachable_files(dropped)

    lake.catalog.drop_table("sales.dropped")
    lake.catalog.purge_table("sales.purged")
    assert lake.catalog.list_tables("sales") == [("sales", "kept")]
    lake.end_grace("purged")
    wait_until(lambda: not lake.stored_files(purged), "the purge")
    assert files_of_dropped <= lake.stored_files(dropped)
    assert ids_of(kept) == [1]


def test_a_purged_name_can_be_used_again_at_once(lake):
    old = lake.create_table()
    append_each(old, [1])
    lake.catalog.purge_table("sales.events")
    new = lake.create_table()
    append_each(new, [2])
    lake.end_grace()
    wait_until(lambda: not lake.stored_files(old), "the purge")
    assert ids_of(new) == [2]
