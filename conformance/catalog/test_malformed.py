"""Bad input gets a 400 that names its cause, and changes nothing."""

import json
import re
import uuid

import pytest

from harness.commits import LightWriter
from harness.protocols import TABLES, Caller, object_at, outcome_of
from harness.warehouse import Warehouse

EVENTS_PATH = f"{TABLES}/events"
OVERSIZED = "x" * (17 * 1024 * 1024)


def schema(*fields):
    columns = [{"id": number, "name": name, "type": kind, "required": False} for number, name, kind in fields]
    return {"type": "struct", "schema-id": 0, "fields": columns}


def spec(source_id):
    return {
        "spec-id": 0,
        "fields": [{"source-id": source_id, "field-id": 1000, "name": "p", "transform": "identity"}],
    }


def nested(depth):
    kind = "int"
    for level in range(depth):
        kind = {"type": "list", "element-id": 10 + level, "element": kind, "element-required": False}
    return kind


def in_a_cycle(metadata):
    first, second = sorted(metadata["snapshots"], key=lambda each: each["sequence-number"])
    return {"snapshots": [first | {"parent-snapshot-id": second["snapshot-id"]}, second]}


# Each has a pattern for the message, and the fields to replace or a function that gives them.
BAD_METADATA = {
    "unknown format": ("format", {"format-version": 9}),
    "no schemas": ("schema", {"schemas": []}),
    "unknown schema": ("schema", {"current-schema-id": 99}),
    "unknown spec": ("spec", {"default-spec-id": 99}),
    "unknown sort order": ("order", {"default-sort-order-id": 99}),
    "unknown snapshot": ("snapshot", {"current-snapshot-id": 99, "refs": {}}),
    "ref to nothing": ("99", lambda old: {"refs": old["refs"] | {"a": {"type": "tag", "snapshot-id": 99}}}),
    "unknown source column": ("99", {"partition-specs": [spec(99)], "last-partition-id": 1000}),
    "field id used twice": ("id", {"schemas": [schema((1, "a", "int"), (1, "b", "int"))]}),
    "snapshot id used twice": ("snapshot", lambda old: {"snapshots": old["snapshots"] * 2}),
    "cyclic parents": ("cycl|ancestor", in_a_cycle),
}
BAD_UPDATES = {
    "unknown spec": ("spec", {"action": "set-default-spec", "spec-id": 99}),
    "unknown sort order": ("order", {"action": "set-default-sort-order", "sort-order-id": 99}),
    "unknown source column": ("99", {"action": "add-spec", "spec": spec(99)}),
    "field id used twice": (
        "id",
        {"action": "add-schema", "schema": schema((1, "a", "int"), (1, "b", "int"))},
    ),
    "name used twice": ("name", {"action": "add-schema", "schema": schema((1, "a", "int"), (2, "a", "int"))}),
    "too deep": ("nest|recursion", {"action": "add-schema", "schema": schema((1, "a", nested(200)))}),
    "oversized": ("large|exceed|MiB|bytes", {"action": "set-properties", "updates": {"a": OVERSIZED}}),
}


@pytest.fixture(scope="module")
def shared_root(server):
    return Caller(Warehouse(server))


@pytest.fixture
def root(shared_root):
    """Has a new table with two snapshots, which must be as it was when the test ends."""
    lake = shared_root.warehouse
    table = lake.create_table()
    for value in (1, 2):
        lake.rest.post(EVENTS_PATH, LightWriter(lake.server, table).append_request(value))
        table.refresh()
    yield shared_root
    after = lake.rest.get(EVENTS_PATH)["metadata-location"]
    lake.catalog.drop_table("sales.events")
    assert after == table.metadata_location


def assert_invalid(outcome, cause):
    assert outcome.verdict == "invalid"
    assert re.search(cause, outcome.message, re.IGNORECASE)


def point_at_text(root, protocol, text):
    location = root.rest.get(EVENTS_PATH)["metadata"]["location"] + f"/metadata/{uuid.uuid4()}.metadata.json"
    root.s3.put_object(**object_at(location), Body=text)
    return root.point_at(protocol, location)


@pytest.mark.parametrize("flaw", BAD_METADATA)
def test_a_metadata_file_that_contradicts_itself(root, protocol, flaw):
    cause, change = BAD_METADATA[flaw]
    metadata = root.rest.get(EVENTS_PATH)["metadata"]
    metadata |= change(metadata) if callable(change) else change
    assert_invalid(point_at_text(root, protocol, json.dumps(metadata)), cause)


def test_a_file_that_is_not_metadata(root, protocol):
    for text in (b"", b'{"format-version": 2', b"[]", b"\x1f\x8b torn gzip", b"[" * 100_000):
        assert_invalid(point_at_text(root, protocol, text), "metadata")


@pytest.mark.parametrize("flaw", BAD_UPDATES)
def test_a_bad_update(root, flaw):
    cause, update = BAD_UPDATES[flaw]
    body = {"requirements": [], "updates": [update]}
    assert_invalid(outcome_of(root.rest.send, "POST", EVENTS_PATH, body), cause)


def test_a_snapshot_that_is_its_own_parent(root):
    table = root.load("rest")
    request = LightWriter(root.server, table).append_request(3)
    snapshot = request["updates"][0]["snapshot"]
    snapshot["parent-snapshot-id"] = snapshot["snapshot-id"]
    assert_invalid(root.commit("rest", table, request), "cycl|ancestor|parent")


def test_an_oversized_request_to_s3_tables_or_glue(root):
    cause, _ = BAD_UPDATES["oversized"]
    address = root.warehouse.address()
    assert_invalid(outcome_of(root.s3tables.put_table_policy, **address, resourcePolicy=OVERSIZED), cause)
    table_input = {"Name": "events", "Parameters": {"a": OVERSIZED}}
    assert_invalid(outcome_of(root.glue.update_table, DatabaseName="sales", TableInput=table_input), cause)
