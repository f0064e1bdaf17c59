"""The limit of the hot tier."""

import time

from tiers.calls import BODY, classes, put
from wire.objects import Upload, read

# Recency is exact to a 24th of this day, which is 10 ms.
DAY = "240ms"


def test_the_least_recently_read_leave_a_full_hot_tier_and_a_read_brings_them_back(start):
    server = start(day=DAY, tiers={"hot_capacity": 10 * len(BODY)})
    s3, bucket = server.s3, server.new_bucket()
    names = [f"{number:02}" for number in range(11)]
    for key in names[:10]:
        put(s3, bucket, key)
    Upload(s3, bucket, "unfinished").add(BODY)
    time.sleep(0.05)
    read(s3, bucket, "00")
    s3.head_object(Bucket=bucket, Key="01")
    # A stop stores the reads.
    server.restart()
    assert server.spread(bucket) == {"hot": 10}

    put(s3, bucket, "10")
    server.wait_for_spread(bucket, hot=9, infrequent=2)
    assert [key for key in names if server.tier_of(bucket, key) != "hot"] == ["01", "02"]
    assert set(classes(s3, bucket).values()) == {"STANDARD"}
    assert server.report()["hot_capacity"] == 10 * len(BODY)

    assert read(s3, bucket, "01") == BODY
    server.wait_for_spread(bucket, hot=10, infrequent=1)


def test_a_write_larger_than_the_limit_is_taken_and_leaves_the_disk(start, remote):
    server = start(tiers={"hot_capacity": "100KB", "infrequent": remote.settings})
    put(server.s3, server.new_bucket(), "key")
    server.wait_for_spread("data", infrequent=1)
    server.wait_for_no_copies()
    assert read(server.s3, "data", "key") == BODY
