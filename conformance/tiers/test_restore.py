"""RestoreObject and its states."""

import re
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime

import pytest

from tiers.calls import BODY, FOREVER, put, restore, wait_for_restore
from tiers.expect import becomes
from wire.expect import refused
from wire.objects import Upload, read


def restore_header(s3, bucket):
    return s3.head_object(Bucket=bucket, Key="key").get("Restore")


def expiry(s3, bucket):
    match = re.fullmatch(r'ongoing-request="false", expiry-date="(.*)"', restore_header(s3, bucket))
    return parsedate_to_datetime(match[1])


def listed_status(s3, bucket):
    [entry] = s3.list_objects_v2(Bucket=bucket, OptionalObjectAttributes=["RestoreStatus"])["Contents"]
    return entry.get("RestoreStatus")


@pytest.mark.parametrize("storage_class", ["GLACIER", "DEEP_ARCHIVE"])
def test_an_archived_object_is_neither_read_nor_copied(s3, bucket, storage_class):
    put(s3, bucket, "key", storage_class)
    assert s3.head_object(Bucket=bucket, Key="key")["ContentLength"] == len(BODY)
    with refused(403, "InvalidObjectState"):
        read(s3, bucket, "key")
    with refused(403, "InvalidObjectState"):
        s3.copy_object(Bucket=bucket, Key="copy", CopySource=f"{bucket}/key")
    with refused(403, "InvalidObjectState"):
        Upload(s3, bucket, "copy").add_copy(f"{bucket}/key")


def test_a_restore_goes_through_its_states_and_waits_for_its_tier(gateway, proxy):
    s3 = gateway.s3
    put(s3, "data", "key", "GLACIER")
    gateway.wait_for_spread("data", archive=1)
    assert (restore_header(s3, "data"), listed_status(s3, "data")) == (None, None)

    proxy.go_down()
    assert restore(s3, "data", "key", Days=10, GlacierJobParameters={"Tier": "Expedited"}) == 202
    becomes(lambda: gateway.figures("archive")["available"], False)
    assert restore_header(s3, "data") == 'ongoing-request="true"'
    assert listed_status(s3, "data") == {"IsRestoreInProgress": True}
    with refused(409, "RestoreAlreadyInProgress"):
        s3.restore_object(Bucket="data", Key="key", RestoreRequest={"Days": 1})
    with refused(403, "InvalidObjectState"):
        read(s3, "data", "key")

    proxy.come_up()
    wait_for_restore(s3, "data", "key")
    assert (read(s3, "data", "key"), gateway.spread("data")) == (BODY, {"hot": 1})
    assert s3.head_object(Bucket="data", Key="key")["StorageClass"] == "GLACIER"
    assert listed_status(s3, "data") == {
        "IsRestoreInProgress": False,
        "RestoreExpiryDate": expiry(s3, "data"),
    }
    assert "RestoreStatus" not in s3.list_objects_v2(Bucket="data")["Contents"][0]

    asked = datetime.now(UTC)
    assert restore(s3, "data", "key", Days=2) == 200
    until = expiry(s3, "data")
    assert asked + timedelta(days=2) <= until <= datetime.now(UTC) + timedelta(days=3)
    assert (until.hour, until.minute, until.second) == (0, 0, 0)


def test_a_restored_object_goes_back_when_its_days_end_and_its_copy_stays(server, s3, bucket):
    put(s3, bucket, "key", "DEEP_ARCHIVE")
    server.wait_for_spread(bucket, deep_archive=1)
    assert restore(s3, bucket, "key", Days=FOREVER) == 202
    wait_for_restore(s3, bucket, "key")
    s3.copy_object(Bucket=bucket, Key="copy", CopySource=f"{bucket}/key")
    assert restore(s3, bucket, "key", Days=1) == 200
    becomes(lambda: restore_header(s3, bucket), None)
    with refused(403, "InvalidObjectState"):
        read(s3, bucket, "key")
    assert read(s3, bucket, "copy") == BODY
    s3.delete_object(Bucket=bucket, Key="copy")
    server.wait_for_spread(bucket, deep_archive=1)


@pytest.mark.parametrize(
    ("storage_class", "wanted", "status", "code"),
    [
        ("STANDARD", {"Days": 1}, 403, "InvalidObjectState"),
        ("GLACIER_IR", {"Days": 1}, 403, "InvalidObjectState"),
        ("GLACIER", {}, 400, "InvalidArgument"),
        ("GLACIER", {"Days": 0}, 400, "InvalidArgument"),
        ("GLACIER", {"Days": 36_501}, 400, "InvalidArgument"),
        ("GLACIER", {"Type": "SELECT"}, 501, "NotImplemented"),
    ],
)
def test_a_bad_restore_is_refused(s3, bucket, storage_class, wanted, status, code):
    put(s3, bucket, "key", storage_class, Body=b"x")
    with refused(status, code):
        s3.restore_object(Bucket=bucket, Key="key", RestoreRequest=wanted)
    assert restore_header(s3, bucket) is None
