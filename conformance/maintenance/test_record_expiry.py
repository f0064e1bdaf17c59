"""Record expiration, through the S3 Tables calls."""

import time

import pytest

from harness.waiting import wait_until
from maintenance.audit import audit_snapshot
from maintenance.table import Table
from wire.expect import refused

COLUMN = "nunatak.record-expiration.column"
TICKS_A_DAY = {
    "date": 1,
    "timestamp": 86_400 * 10**6,
    "timestamptz": 86_400 * 10**6,
    "timestamp_ns": 86_400 * 10**9,
}


def ago(days, kind="timestamptz"):
    return int((time.time() / 86_400 - days) * TICKS_A_DAY[kind])


def create(lake, version=2, properties=None, **times):
    columns = {"id": "long"} | (times or {"at": "timestamptz"})
    table = Table.create(lake, columns=columns, version=version, properties=properties)
    lake.configure("icebergCompaction", status="disabled")
    return table


def arn(lake):
    return {"tableArn": lake.s3tables.get_table(**lake.address())["tableARN"]}


def expire_after(lake, days, status="enabled"):
    value = {"status": status, "settings": {"days": days}}
    lake.s3tables.put_table_record_expiration_configuration(**arn(lake), value=value)


def configuration(lake):
    return lake.s3tables.get_table_record_expiration_configuration(**arn(lake))["configuration"]


def job_status(lake):
    return lake.s3tables.get_table_record_expiration_job_status(**arn(lake))


def test_the_configuration_and_status_follow_the_calls(lake):
    table = create(lake)
    table.append([{"id": 1, "at": ago(40)}, {"id": 2, "at": ago(50)}])
    [entry] = table.files()
    assert (configuration(lake)["status"], job_status(lake)["status"]) == ("disabled", "Disabled")

    expire_after(lake, 30, "disabled")
    assert table.maintain()["record_expiry"]["status"] == "Disabled"
    expire_after(lake, 30)
    assert configuration(lake) == {"status": "enabled", "settings": {"days": 30}}
    assert job_status(lake)["status"] == "NotYetRun"
    assert table.command("maintain", "--dry-run")["record_expiry"]["message"].startswith("would")
    assert table.ids() == [1, 2]

    table.maintain()
    status = job_status(lake)
    assert (status["status"], "lastRunTimestamp" in status, table.ids()) == ("Successful", True, [])
    size = entry.file["file_size_in_bytes"]
    assert status["metrics"] == {"deletedDataFiles": 1, "deletedRecords": 2, "removedFilesSize": size}


@pytest.mark.parametrize(
    ("kind", "version"), [("date", 2), ("timestamp", 2), ("timestamptz", 3), ("timestamp_ns", 3)]
)
def test_old_rows_go_and_young_and_timeless_ones_stay(lake, kind, version):
    table = create(lake, version, at=kind)
    old, young = ago(32, kind), ago(28, kind)
    table.append_ids(1, at=young)
    [untouched] = table.files()
    table.append([{"id": 2, "at": old}, {"id": 3, "at": young}])
    table.append([{"id": 4, "at": old}, {"id": 5, "at": None}])
    last = table.append([{"id": 6, "at": old}, {"id": 7, "at": young}], metrics=False)
    expire_after(lake, 30)
    table.maintain()

    assert (table.ids(), table.ids(last)) == ([1, 3, 5, 7], [1, 2, 3, 4, 5, 6, 7])
    assert untouched.path in {entry.path for entry in table.files()}
    metadata = table.load()
    assert metadata.head()["summary"]["operation"] in ("delete", "overwrite")
    audit_snapshot(table.reader, metadata, metadata.head())
    table.maintain()
    assert table.load().refs == metadata.refs


def test_a_file_whose_bounds_are_old_is_dropped_unread(lake):
    table = create(lake)
    table.append_ids(1, at=ago(1))
    [young] = table.files()
    change = table.change()
    change.append([{"id": 2, "at": ago(40)}])
    table.store.put(change.added[0].path, bytes(change.added[0].file["file_size_in_bytes"]))
    assert table.send(change.request())
    expire_after(lake, 30)
    table.maintain()
    assert [entry.path for entry in table.files()] == [young.path]


def test_deleted_rows_do_not_return_from_a_rewritten_file(lake, version):
    table = create(lake, version)
    table.append([{"id": value, "at": ago(40 if value == 1 else 1)} for value in (1, 2, 3, 4)])
    table.append([{"id": value, "at": ago(40)} for value in (5, 6)])
    table.delete_positions(2, 5)
    table.delete_keys({"id": 3})
    expire_after(lake, 30)
    table.maintain()
    assert table.ids() == [4]
    assert table.query("SELECT id FROM {table}") == [(4,)]
    live = {entry.path for entry in table.data_files()}
    vectors = [entry for entry in table.delete_files() if entry.file.get("content_offset")]
    assert {entry.file["referenced_data_file"] for entry in vectors} <= live


@pytest.mark.parametrize(
    ("properties", "kept"), [({}, [1]), ({COLUMN: "made"}, [2])], ids=["partition", "property"]
)
def test_the_column_is_the_propertys_or_else_the_partitions(lake, properties, kept):
    table = create(lake, properties=properties, made="timestamptz", seen="timestamptz")
    table.partition_by(seen="day")
    table.append([{"id": 1, "made": ago(40), "seen": ago(1)}, {"id": 2, "made": ago(1), "seen": ago(40)}])
    expire_after(lake, 30)
    table.maintain()
    assert table.ids() == kept


@pytest.mark.parametrize(
    ("columns", "properties"),
    [
        ({"kind": "string"}, {}),
        ({"made": "date", "seen": "timestamp"}, {}),
        ({"at": "date"}, {COLUMN: "absent"}),
        ({"at": "date"}, {COLUMN: "id"}),
    ],
    ids=["no time", "two times", "no such column", "not a time"],
)
def test_without_one_clear_time_column_it_cannot_be_enabled(lake, columns, properties):
    create(lake, properties=properties, **columns)
    with pytest.raises(lake.s3tables.exceptions.BadRequestException, match="column"):
        expire_after(lake, 30)
    assert configuration(lake)["status"] == "disabled"


def test_bad_days_and_a_missing_table_are_refused(lake):
    create(lake)
    put = lake.server.client("s3tables", parameter_validation=False).put_table_record_expiration_configuration
    for value in ({"settings": {"days": 0}}, {"settings": {"days": -1}}, {}):
        with refused(400, "BadRequestException"):
            put(**arn(lake), value={"status": "enabled"} | value)
    address = arn(lake)
    lake.catalog.drop_table("sales.events")
    with refused(404, "NotFoundException"):
        put(**address, value={"status": "enabled", "settings": {"days": 1}})


def test_the_longest_period_expires_nothing(lake):
    table = create(lake, 3, at="timestamp_ns")
    table.append_ids(1, at=-(2**62))
    expire_after(lake, 2**31 - 1)
    assert (table.maintain()["record_expiry"]["status"], table.ids()) == ("Successful", [1])


def test_a_row_goes_unasked_when_it_comes_of_age(lake_with):
    lake = lake_with(quiet="50ms", day=0.25)
    table = create(lake)
    started = time.monotonic()
    table.append([{"id": 1, "at": ago(0)}, {"id": 2, "at": ago(-1)}])
    expire_after(lake, 4)
    wait_until(lambda: table.ids() == [2], "the row to expire", timeout=20, interval=0.05)
    assert time.monotonic() - started >= 1
