"""What rules do in buckets with versions and locks."""

from datetime import UTC, datetime, timedelta

import pytest

from tiers.calls import BODY, FOREVER, enable_versioning, put, rule, set_rules
from tiers.expect import becomes
from wire.objects import read

NONCURRENT = {"NoncurrentDays": 1}


@pytest.fixture
def versioned(s3, bucket):
    enable_versioning(s3, bucket)
    return bucket


def versions(s3, bucket, field="VersionId"):
    return [each[field] for each in s3.list_object_versions(Bucket=bucket).get("Versions", [])]


def markers(s3, bucket):
    return [each["Key"] for each in s3.list_object_versions(Bucket=bucket).get("DeleteMarkers", [])]


def test_expiry_adds_a_marker_and_keeps_the_version(s3, versioned):
    version = put(s3, versioned, "key")["VersionId"]
    set_rules(s3, versioned, rule(Expiration={"Days": 1}))
    becomes(lambda: markers(s3, versioned), ["key"])
    assert read(s3, versioned, "key", VersionId=version) == BODY

    set_rules(s3, versioned, rule(Expiration={"Days": 1}, NoncurrentVersionExpiration=NONCURRENT))
    becomes(lambda: (versions(s3, versioned), markers(s3, versioned)), ([], []))


def test_expiry_replaces_the_null_version_while_versioning_is_suspended(s3, versioned):
    kept = put(s3, versioned, "key")["VersionId"]
    s3.put_bucket_versioning(Bucket=versioned, VersioningConfiguration={"Status": "Suspended"})
    put(s3, versioned, "key")
    set_rules(s3, versioned, rule(Expiration={"Days": 1}))
    becomes(lambda: (versions(s3, versioned), markers(s3, versioned)), ([kept], ["key"]))


def test_only_a_marker_with_nothing_behind_it_is_removed(s3, versioned):
    put(s3, versioned, "covers")
    set_rules(s3, versioned, rule(Expiration={"ExpiredObjectDeleteMarker": True}))
    for key in ("covers", "lone"):
        s3.delete_object(Bucket=versioned, Key=key)
    becomes(lambda: markers(s3, versioned), ["covers"])
    s3.delete_object(Bucket=versioned, Key="covers", VersionId=versions(s3, versioned)[0])
    becomes(lambda: markers(s3, versioned), [])


def test_the_newest_noncurrent_versions_are_spared(s3, versioned):
    set_rules(s3, versioned, rule(NoncurrentVersionExpiration=NONCURRENT | {"NewerNoncurrentVersions": 2}))
    written = [put(s3, versioned, "key", Body=b"x")["VersionId"] for _ in range(6)]
    becomes(lambda: versions(s3, versioned), written[:2:-1])
    written.append(put(s3, versioned, "key", Body=b"x")["VersionId"])
    becomes(lambda: versions(s3, versioned), written[:3:-1])


def test_noncurrent_days_count_from_the_next_version(s3, versioned):
    set_rules(s3, versioned, rule(NoncurrentVersionExpiration={"NoncurrentDays": 20}))
    put(s3, versioned, "old")
    put(s3, versioned, "timer")
    put(s3, versioned, "timer")
    becomes(lambda: versions(s3, versioned, "Key"), ["old", "timer"])
    replaced = datetime.now(UTC)
    put(s3, versioned, "old")
    becomes(lambda: versions(s3, versioned, "Key"), ["old", "timer"])
    assert datetime.now(UTC) - replaced >= timedelta(milliseconds=20 * 30)


def test_noncurrent_versions_transition_and_are_restored_by_id(server, s3, versioned):
    oldest, middle, _ = (put(s3, versioned, "key", Body=BODY + bytes([n]))["VersionId"] for n in range(3))
    transitions = [
        NONCURRENT | {"StorageClass": "STANDARD_IA"},
        NONCURRENT | {"StorageClass": "GLACIER", "NewerNoncurrentVersions": 1},
    ]
    set_rules(s3, versioned, rule(NoncurrentVersionTransitions=transitions))
    server.wait_for_spread(versioned, hot=1, infrequent=1, archive=1)
    assert versions(s3, versioned, "StorageClass") == ["STANDARD", "STANDARD_IA", "GLACIER"]
    assert read(s3, versioned, "key", VersionId=middle) == BODY + b"\1"
    names = {"Bucket": versioned, "Key": "key", "VersionId": oldest}
    s3.restore_object(**names, RestoreRequest={"Days": FOREVER})
    becomes(lambda: "expiry-date" in s3.head_object(**names)["Restore"], True)
    assert read(s3, versioned, "key", VersionId=oldest) == BODY + b"\0"


def test_a_locked_version_moves_and_is_deleted_only_when_the_lock_ends(server, s3, bucket):
    locked = server.new_bucket(f"{bucket}-locked", ObjectLockEnabledForBucket=True)
    now = datetime.now(UTC).replace(microsecond=0)
    brief, long = now + timedelta(seconds=3), now + timedelta(days=1)
    put(s3, locked, "brief", ObjectLockMode="COMPLIANCE", ObjectLockRetainUntilDate=brief)
    put(s3, locked, "long", ObjectLockMode="GOVERNANCE", ObjectLockRetainUntilDate=long)
    held = put(s3, locked, "held", ObjectLockLegalHoldStatus="ON")["VersionId"]
    put(s3, locked, "free")
    actions = {
        "Expiration": {"Days": 1},
        "NoncurrentVersionTransitions": [NONCURRENT | {"StorageClass": "STANDARD_IA"}],
        "NoncurrentVersionExpiration": NONCURRENT,
    }
    set_rules(s3, locked, rule(**actions))
    becomes(lambda: versions(s3, locked, "Key"), ["held", "long"])
    assert datetime.now(UTC) >= brief
    server.wait_for_spread(locked, infrequent=2)
    s3.put_object_legal_hold(Bucket=locked, Key="held", VersionId=held, LegalHold={"Status": "OFF"})
    becomes(lambda: versions(s3, locked, "Key"), ["long"])
