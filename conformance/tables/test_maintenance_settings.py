"""Maintenance configuration and job status in the S3 Tables API."""

from datetime import UTC, datetime, timedelta

import pytest

from harness.table_contents import append_each
from harness.warehouse import Warehouse

COMPACTION = "icebergCompaction"
EXPIRY = "icebergSnapshotManagement"
ORPHANS = "icebergUnreferencedFileRemoval"


def configuration(lake):
    return lake.s3tables.get_table_maintenance_configuration(**lake.address())["configuration"]


def test_maintenance_is_on_with_awss_defaults(lake):
    lake.create_table()
    jobs = configuration(lake)
    assert jobs[COMPACTION]["status"] == jobs[EXPIRY]["status"] == "enabled"
    assert jobs[COMPACTION]["settings"][COMPACTION]["targetFileSizeMB"] == 512
    assert jobs[EXPIRY]["settings"][EXPIRY] == {"minSnapshotsToKeep": 1, "maxSnapshotAgeHours": 120}


def test_settings_survive_a_commit_and_a_crash(new_server):
    lake = Warehouse(new_server())
    table = lake.create_table()
    lake.configure(COMPACTION, targetFileSizeMB=64)
    lake.configure(EXPIRY, status="disabled", minSnapshotsToKeep=3, maxSnapshotAgeHours=7)
    append_each(table, [1])
    lake.server.kill()
    lake.server.start()

    jobs = configuration(lake)
    assert jobs[COMPACTION]["settings"][COMPACTION]["targetFileSizeMB"] == 64
    assert jobs[EXPIRY] == {
        "status": "disabled",
        "settings": {EXPIRY: {"minSnapshotsToKeep": 3, "maxSnapshotAgeHours": 7}},
    }


@pytest.mark.parametrize(
    ("job", "value"),
    [
        (COMPACTION, {"status": "paused"}),
        (COMPACTION, {"status": "enabled", "settings": {EXPIRY: {"minSnapshotsToKeep": 2}}}),
        ("icebergPolishing", {"status": "enabled"}),
    ],
    ids=["unknown status", "another job's settings", "unknown job"],
)
def test_invalid_settings_are_refused(lake, job, value):
    lake.create_table()
    before = configuration(lake)
    with pytest.raises(lake.s3tables.exceptions.BadRequestException):
        lake.s3tables.put_table_maintenance_configuration(**lake.address(), type=job, value=value)
    assert configuration(lake) == before


def test_a_table_bucket_keeps_its_own_settings(lake):
    def orphan_removal():
        reply = lake.s3tables.get_table_bucket_maintenance_configuration(tableBucketARN=lake.arn)
        return reply["configuration"][ORPHANS]

    defaults = {"unreferencedDays": 3, "nonCurrentDays": 10}
    assert orphan_removal() == {"status": "enabled", "settings": {ORPHANS: defaults}}
    value = {"status": "disabled", "settings": {ORPHANS: {"unreferencedDays": 4, "nonCurrentDays": 2}}}
    lake.s3tables.put_table_bucket_maintenance_configuration(
        tableBucketARN=lake.arn, type=ORPHANS, value=value
    )
    assert orphan_removal() == value


def test_job_status_follows_the_jobs(lake):
    table = lake.create_table()
    assert lake.job_status(COMPACTION) == {"status": "Not_Yet_Run"}

    append_each(table, [1, 2])
    lake.maintain()
    for job in (COMPACTION, EXPIRY, ORPHANS):
        status = lake.job_status(job)
        assert status["status"] == "Successful"
        assert abs(status["lastRunTimestamp"] - datetime.now(UTC)) < timedelta(minutes=5)

    lake.configure(COMPACTION, status="disabled")
    assert lake.job_status(COMPACTION)["status"] == "Disabled"


def test_a_missing_table_has_no_settings_or_status(lake):
    for call in (
        configuration,
        lambda lake: lake.job_status(COMPACTION),
        lambda lake: lake.configure(EXPIRY),
    ):
        with pytest.raises(lake.s3tables.exceptions.NotFoundException):
            call(lake)
