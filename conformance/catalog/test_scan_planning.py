"""The server's plans, against those that PyIceberg makes for itself."""

from datetime import datetime, timedelta
from decimal import Decimal

import pyarrow as pa
import pytest
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.transforms import BucketTransform, DayTransform, TruncateTransform

from harness.catalog import catalog_properties, error_of
from harness.commits import LightWriter
from harness.protocols import TABLES
from harness.table_contents import append, append_each, data_files, ids_of, snapshot_ids
from harness.warehouse import Warehouse
from wire.policies import allow

EVENTS_PATH = f"{TABLES}/events"
COLUMNS = pa.schema(
    {
        "id": pa.int64(),
        "kind": pa.string(),
        "at": pa.timestamp("us"),
        "score": pa.float64(),
        "price": pa.decimal128(9, 2),
    }
)
FILTERS = [
    "id = 7",
    "id < 3",
    "id <= 4",
    "id > 9",
    "id >= 100",
    "id in (1, 10)",
    "not (id < 8)",
    "id < 2 or id > 10",
    "kind = 'apple'",
    "kind != 'apple'",
    "kind not in ('apple', 'apricot')",
    "kind like 'be%'",
    "kind is null",
    "kind is not null and id > 3",
    "at >= '2040-01-03T00:00:00'",
    "at < '2040-01-01T12:00:00'",
    "score is nan",
    "score < 2.5",
    "price < 2.50",
]


def row(number):
    return {
        "id": number,
        "kind": ["apple", "apricot", "berry", None][number % 4],
        "at": datetime(2040, 1, 1) + timedelta(hours=7 * number),
        "score": float("nan") if number == 5 else float(number),
        "price": Decimal(number),
    }


def planned_by_server(lake):
    properties = catalog_properties(lake.server, lake.name) | {"scan-planning-mode": "server"}
    catalog = RestCatalog("planning", **properties)
    assert catalog.supports_server_side_planning()
    return catalog.load_table("sales.events")


@pytest.fixture(scope="module")
def twins(server):
    """One table with files of three partition specs, as planned by the client and by the server."""
    lake = Warehouse(server)
    table = lake.create_table(schema=COLUMNS)
    lake.configure("icebergCompaction", status="disabled")
    append(table, [row(number) for number in range(3)])
    table.update_spec().add_identity("kind").add_field("at", DayTransform(), "day").commit()
    append(table, [row(number) for number in range(3, 8)])
    with table.update_spec() as spec:
        spec.remove_field("kind").remove_field("day")
        spec.add_field("id", BucketTransform(4), "shard").add_field("kind", TruncateTransform(2), "initials")
    append(table, [row(number) for number in range(8, 13)])
    table.delete("id = 12")
    return table, planned_by_server(lake)


@pytest.mark.parametrize("row_filter", FILTERS)
def test_a_filter_selects_the_same_files(twins, row_filter):
    local, remote = twins
    assert data_files(remote, row_filter=row_filter) == data_files(local, row_filter=row_filter)


def test_a_plan_is_enough_to_read_the_rows(twins):
    _, remote = twins
    assert ids_of(remote) == list(range(12))
    assert ids_of(remote, row_filter="KIND = 'berry'", case_sensitive=False) == [2, 6, 10]


def test_a_file_that_may_hold_nan_is_kept_for_engines_that_sort_nan_last(twins):
    local, remote = twins
    holding_nan = data_files(local, row_filter="id = 5")
    assert data_files(remote, row_filter="score > 8.5") >= holding_nan
    assert ids_of(remote, row_filter="score > 8.5") == [9, 10, 11]


def test_an_earlier_snapshot_is_planned(twins):
    local, remote = twins
    for snapshot_id in snapshot_ids(local):
        assert data_files(remote, snapshot_id=snapshot_id) == data_files(local, snapshot_id=snapshot_id)


def test_a_task_carries_the_deletes_that_apply_to_it(lake, rest):
    table = lake.create_table()
    assert ids_of(planned_by_server(lake)) == []
    append_each(table, [1, 2])
    [target] = data_files(table, row_filter="id = 1")
    writer = LightWriter(lake.server, table)
    rest.post(EVENTS_PATH, writer.request(writer.position_delete(target)))
    remote = planned_by_server(lake)
    assert [task.file.file_path for task in remote.scan().plan_files() if task.delete_files] == [target]
    assert ids_of(remote) == [2]


def test_an_incremental_plan_has_only_the_files_added_in_its_range(lake, rest):
    table = lake.create_table()
    first, second, _ = append_each(table, [1, 2, 3])
    plan = rest.post(f"{EVENTS_PATH}/plan", {"start-snapshot-id": first, "end-snapshot-id": second})
    planned = {task["data-file"]["file-path"] for task in plan["file-scan-tasks"]}
    assert planned == data_files(table, row_filter="id = 2")


def test_a_plan_is_fetched_again_and_cancelled_by_its_id(lake, rest):
    append_each(lake.create_table(), [1])
    plan = rest.post(f"{EVENTS_PATH}/plan", {})
    path = f"{EVENTS_PATH}/plan/{plan['plan-id']}"
    assert rest.get(path)["file-scan-tasks"] == plan["file-scan-tasks"]
    assert rest.send("DELETE", path).status_code == 204


def test_planning_errors(lake, rest, add_caller):
    append_each(lake.create_table(), [1])
    for body in (
        {"filter": {"type": "eq", "term": "missing", "value": 1}},
        {"filter": {"type": "eq", "term": "id", "value": "seven"}},
        {"filter": {"type": "resembles", "term": "id", "value": 1}},
        {"snapshot-id": 9},
    ):
        assert error_of(rest.send("POST", f"{EVENTS_PATH}/plan", body))[0] == 400, body
    assert error_of(rest.send("GET", f"{EVENTS_PATH}/plan/made-up")) == (404, "NoSuchPlanIdException")
    reply = rest.send("POST", f"{EVENTS_PATH}/tasks", {"plan-task": "made-up"})
    assert error_of(reply) == (404, "NoSuchPlanTaskException")
    outsider = add_caller(allow("s3tables:GetTableBucket"))
    assert outsider.rest.send("POST", f"{EVENTS_PATH}/plan", {}).status_code == 403
