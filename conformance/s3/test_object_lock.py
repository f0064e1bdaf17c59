from datetime import UTC, datetime, timedelta

import pytest

from harness.waiting import wait_until
from wire.expect import denied, refused, status_of
from wire.objects import put_in_parts, read

TOMORROW = datetime.now(UTC).replace(microsecond=0) + timedelta(days=1)
HOUR = timedelta(hours=1)
BYPASS = {"BypassGovernanceRetention": True}


@pytest.fixture
def locked(s3, bucket):
    s3.create_bucket(Bucket=f"{bucket}-locked", ObjectLockEnabledForBucket=True)
    return f"{bucket}-locked"


def put_version(s3, bucket, mode=None, until=TOMORROW, **arguments):
    if mode:
        arguments |= {"ObjectLockMode": mode, "ObjectLockRetainUntilDate": until}
    version = s3.put_object(Bucket=bucket, Key="key", Body=b"kept", **arguments)["VersionId"]
    return {"Bucket": bucket, "Key": "key", "VersionId": version}


def configure(s3, bucket, **default):
    configuration = {"ObjectLockEnabled": "Enabled"} | (
        {"Rule": {"DefaultRetention": default}} if default else {}
    )
    s3.put_object_lock_configuration(Bucket=bucket, ObjectLockConfiguration=configuration)
    return configuration


def test_a_locked_bucket_is_versioned_for_good(s3, locked):
    assert s3.get_bucket_versioning(Bucket=locked)["Status"] == "Enabled"
    with refused(409, "InvalidBucketState"):
        s3.put_bucket_versioning(Bucket=locked, VersioningConfiguration={"Status": "Suspended"})


def test_an_existing_bucket_can_be_locked_once_it_is_versioned(s3, bucket):
    with refused(404, "ObjectLockConfigurationNotFoundError"):
        s3.get_object_lock_configuration(Bucket=bucket)
    with refused(400, "InvalidRequest"):
        put_version(s3, bucket, "GOVERNANCE")
    with refused(409, "InvalidBucketState"):
        configure(s3, bucket)
    s3.put_bucket_versioning(Bucket=bucket, VersioningConfiguration={"Status": "Enabled"})
    configuration = configure(s3, bucket, Mode="GOVERNANCE", Years=1)
    assert s3.get_object_lock_configuration(Bucket=bucket)["ObjectLockConfiguration"] == configuration


@pytest.mark.parametrize(
    "default",
    [{"Days": 1, "Years": 1}, {"Days": 0}, {"Years": -1}, {"Days": 1, "Mode": "governance"}],
    ids=["days-and-years", "zero", "negative", "unknown-mode"],
)
def test_a_bad_default_retention_is_refused(s3, locked, default):
    with refused(400):
        configure(s3, locked, **{"Mode": "GOVERNANCE"} | default)


def test_the_default_retention_covers_every_kind_of_write(s3, locked):
    configure(s3, locked, Mode="COMPLIANCE", Days=1)
    put_version(s3, locked)
    put_in_parts(s3, locked, "parts", [b"x"])
    s3.copy_object(Bucket=locked, Key="copy", CopySource=f"{locked}/key")
    for key in ("key", "parts", "copy"):
        head = s3.head_object(Bucket=locked, Key=key)
        assert head["ObjectLockMode"] == "COMPLIANCE"
        assert abs(head["ObjectLockRetainUntilDate"] - TOMORROW) < 6 * HOUR
    assert s3.head_object(**put_version(s3, locked, "GOVERNANCE"))["ObjectLockMode"] == "GOVERNANCE"


@pytest.mark.parametrize(("mode", "with_bypass"), [("GOVERNANCE", 204), ("COMPLIANCE", 403)])
def test_a_retained_version_can_be_hidden_but_not_removed(s3, locked, mode, with_bypass):
    version = put_version(s3, locked, mode)
    assert s3.get_object_retention(**version)["Retention"] == {"Mode": mode, "RetainUntilDate": TOMORROW}
    with denied():
        s3.delete_object(**version)
    batch = s3.delete_objects(
        Bucket=locked, Delete={"Objects": [{"Key": "key", "VersionId": version["VersionId"]}]}
    )
    assert [each["Code"] for each in batch["Errors"]] == ["AccessDenied"]
    s3.put_object(Bucket=locked, Key="key", Body=b"newer")
    assert s3.delete_object(Bucket=locked, Key="key")["DeleteMarker"]
    assert read(s3, locked, "key", VersionId=version["VersionId"]) == b"kept"
    assert status_of(s3.delete_object, **version, **BYPASS) == with_bypass


@pytest.mark.parametrize(("mode", "with_bypass"), [("GOVERNANCE", 200), ("COMPLIANCE", 403)])
def test_retention_grows_freely_and_shrinks_only_by_bypass(s3, locked, mode, with_bypass):
    version = put_version(s3, locked, mode)
    s3.put_object_retention(**version, Retention={"Mode": mode, "RetainUntilDate": TOMORROW + HOUR})
    for weaker in ({"Mode": mode, "RetainUntilDate": TOMORROW}, {}):
        with denied():
            s3.put_object_retention(**version, Retention=weaker)
        assert status_of(s3.put_object_retention, **version, Retention=weaker, **BYPASS) == with_bypass


def test_compliance_never_becomes_governance(s3, locked):
    version = put_version(s3, locked, "COMPLIANCE")
    with denied():
        s3.put_object_retention(
            **version, Retention={"Mode": "GOVERNANCE", "RetainUntilDate": TOMORROW}, **BYPASS
        )


def test_retention_ends_at_its_date(s3, locked):
    until = datetime.now(UTC).replace(microsecond=0) + timedelta(seconds=3)
    version = put_version(s3, locked, "COMPLIANCE", until)
    wait_until(lambda: status_of(s3.delete_object, **version) == 204, "the end of the retention", timeout=30)
    assert datetime.now(UTC) >= until


@pytest.mark.parametrize(
    "arguments",
    [
        {"ObjectLockMode": "GOVERNANCE"},
        {"ObjectLockRetainUntilDate": TOMORROW},
        {"ObjectLockMode": "GOVERNANCE", "ObjectLockRetainUntilDate": TOMORROW - 48 * HOUR},
    ],
    ids=["no-date", "no-mode", "past"],
)
def test_a_retention_needs_a_mode_and_a_future_date(s3, locked, arguments):
    with refused(400, "InvalidArgument"):
        put_version(s3, locked, **arguments)


def test_a_legal_hold_yields_to_nothing_but_its_release(s3, locked):
    version = put_version(s3, locked, ObjectLockLegalHoldStatus="ON")
    assert s3.head_object(**version)["ObjectLockLegalHoldStatus"] == "ON"
    with refused(404, "NoSuchObjectLockConfiguration"):
        s3.get_object_retention(**version)
    with denied():
        s3.delete_object(**version, **BYPASS)
    s3.put_object_legal_hold(**version, LegalHold={"Status": "OFF"})
    assert s3.get_object_legal_hold(**version)["LegalHold"] == {"Status": "OFF"}
    assert status_of(s3.delete_object, **version) == 204


def test_a_copy_does_not_inherit_locks(s3, locked):
    source = put_version(s3, locked, "COMPLIANCE", ObjectLockLegalHoldStatus="ON")
    copy = s3.copy_object(Bucket=locked, Key="copy", CopySource=source)["VersionId"]
    assert status_of(s3.delete_object, Bucket=locked, Key="copy", VersionId=copy) == 204
