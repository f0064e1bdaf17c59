"""Aging by the time since the last read."""

import time

import pytest

from harness.waiting import wait_until
from tiers.calls import BODY, archiving, put, restore, set_archiving, wait_for_restore
from tiers.server import POLL, TIERS
from wire.expect import refused
from wire.objects import Upload, read

AGES = "INTELLIGENT_TIERING"
DAY = 0.03
THRESHOLD = 128 * 1024
BOTH = [{"AccessTier": "ARCHIVE_ACCESS", "Days": 90}, {"AccessTier": "DEEP_ARCHIVE_ACCESS", "Days": 180}]


def days_until(server, bucket, key, tier, since):
    """Until the object is seen on that tier or a colder one. A slow machine can only make it more."""
    colder = TIERS[TIERS.index(tier) :]
    wait_until(lambda: server.tier_of(bucket, key) in colder, f"{key} on {tier}", interval=POLL)
    return (time.time() - since) / DAY


def test_objects_go_down_at_30_and_90_days_and_further_if_opted_in(server, s3, bucket):
    tag = {"Key": "keep", "Value": "long"}
    set_archiving(s3, bucket, archiving("prefix", Filter={"Prefix": "archive/"}))
    set_archiving(s3, bucket, archiving("tag", Filter={"Tag": tag}, Tierings=BOTH))
    set_archiving(s3, bucket, archiving("off", Status="Disabled"))
    put(s3, bucket, "standard")
    put(s3, bucket, "small", AGES, Body=BODY[: THRESHOLD - 1])
    written = time.time()
    put(s3, bucket, "plain", AGES, Body=BODY[:THRESHOLD])
    put(s3, bucket, "archive/key", AGES)
    put(s3, bucket, "tagged", AGES, Tagging="keep=long")
    assert days_until(server, bucket, "plain", "infrequent", written) >= 30
    assert days_until(server, bucket, "plain", "archive_instant", written) >= 90
    assert days_until(server, bucket, "tagged", "deep_archive", written) >= 180
    server.wait_for_spread(bucket, hot=2, archive_instant=1, archive=1, deep_archive=1)
    heads = [s3.head_object(Bucket=bucket, Key=key) for key in ("plain", "archive/key", "tagged")]
    assert [head.get("ArchiveStatus") for head in heads] == [None, "ARCHIVE_ACCESS", "DEEP_ARCHIVE_ACCESS"]
    assert {head["StorageClass"] for head in heads} == {AGES}


def test_an_object_ages_from_its_last_read(start):
    server = start()
    put(server.s3, server.new_bucket(), "key", AGES)
    time.sleep(15 * DAY)
    server.set_day(f"{DAY * 1000:g}ms")
    last_read = time.time()
    assert read(server.s3, "data", "key") == BODY
    # A stop stores the reads, and so ends any race between this one and the first deadline.
    server.restart()
    assert days_until(server, "data", "key", "infrequent", last_read) >= 30


def test_only_gets_and_copies_are_reads(start):
    server = start(day="10ms", tiers={"infrequent_after_days": 1, "archive_instant_after_days": 2})
    s3, bucket = server.s3, server.new_bucket()
    reads = ["got", "copied", "part"]
    for key in ["untouched", *reads]:
        put(s3, bucket, key, AGES)
    server.wait_for_spread(bucket, archive_instant=4)
    server.set_day("24h")

    names = {"Bucket": bucket, "Key": "untouched"}
    s3.head_object(**names)
    s3.list_objects_v2(Bucket=bucket)
    s3.put_object_tagging(**names, Tagging={"TagSet": [{"Key": "a", "Value": "b"}]})
    s3.get_object_tagging(**names)
    s3.get_object_attributes(**names, ObjectAttributes=["ETag"])
    assert read(s3, bucket, "got") == BODY
    s3.copy_object(Bucket=bucket, Key="copy", CopySource=f"{bucket}/copied")
    Upload(s3, bucket, "upload").add_copy(f"{bucket}/part")
    # A copy brings the bytes that it shares back by itself, perhaps before the read is stored.
    for key in reads:
        server.wait_for_tier(bucket, key, "hot")
    server.wait_for_spread(bucket, hot=4, archive_instant=1)
    server.kill()
    server.start()
    assert [server.tier_of(bucket, key) for key in reads] == ["hot"] * 3
    assert server.tier_of(bucket, "untouched") == "archive_instant"


def test_an_archived_object_is_restored_for_good_and_ages_again(start):
    server = start(day="2ms")
    s3, bucket = server.s3, server.new_bucket()
    set_archiving(s3, bucket, archiving())
    put(s3, bucket, "key", AGES)
    server.wait_for_spread(bucket, archive=1)
    server.set_day("24h")
    with refused(403, "InvalidObjectState"):
        read(s3, bucket, "key")
    with refused(400, "InvalidArgument"):
        s3.restore_object(Bucket=bucket, Key="key", RestoreRequest={"Days": 1})
    assert restore(s3, bucket, "key") == 202
    wait_for_restore(s3, bucket, "key")
    assert not {"Restore", "ArchiveStatus"} & s3.head_object(Bucket=bucket, Key="key").keys()
    assert (server.spread(bucket), read(s3, bucket, "key")) == ({"hot": 1}, BODY)
    server.set_day("2ms")
    server.wait_for_spread(bucket, archive=1)


def test_configurations_are_stored_listed_and_deleted(s3, bucket):
    tags = [{"Key": "a", "Value": "1"}, {"Key": "b", "Value": "2"}]
    first, second = (
        archiving("a"),
        archiving("b", Filter={"And": {"Prefix": "p", "Tags": tags}}, Tierings=BOTH),
    )
    set_archiving(s3, bucket, first)
    set_archiving(s3, bucket, second)
    got = s3.get_bucket_intelligent_tiering_configuration(Bucket=bucket, Id="b")
    assert got["IntelligentTieringConfiguration"] == second
    s3.delete_bucket_intelligent_tiering_configuration(Bucket=bucket, Id="b")
    listed = s3.list_bucket_intelligent_tiering_configurations(Bucket=bucket)
    assert listed["IntelligentTieringConfigurationList"] == [first]
    with refused(404, "NoSuchConfiguration"):
        s3.get_bucket_intelligent_tiering_configuration(Bucket=bucket, Id="b")


@pytest.mark.parametrize(
    "fields",
    [
        {"Tierings": [{"AccessTier": "ARCHIVE_ACCESS", "Days": 89}]},
        {"Tierings": [{"AccessTier": "ARCHIVE_ACCESS", "Days": 731}]},
        {"Tierings": [{"AccessTier": "DEEP_ARCHIVE_ACCESS", "Days": 179}]},
        {"Tierings": [BOTH[0], BOTH[0]]},
        {"Id": "another"},
    ],
)
def test_a_bad_configuration_is_refused(s3, bucket, fields):
    with refused(400, "InvalidArgument"):
        s3.put_bucket_intelligent_tiering_configuration(
            Bucket=bucket, Id="archive", IntelligentTieringConfiguration=archiving(**fields)
        )


def test_a_bucket_has_at_most_100_configurations(s3, bucket):
    for number in range(100):
        set_archiving(s3, bucket, archiving(str(number)))
    with refused(400, "TooManyConfigurations"):
        set_archiving(s3, bucket, archiving("one more"))
