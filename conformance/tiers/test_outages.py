"""A tier that refuses, is silent or has lost its disk."""

import time
from concurrent.futures import ThreadPoolExecutor

from tiers.calls import BODY, classes, put
from tiers.expect import becomes, unavailable
from tiers.places import in_folder
from tiers.proxy import READ
from wire.objects import read


def test_a_tier_that_is_down_fails_only_its_own_reads_and_catches_up(start, proxy, remote):
    server = start(tiers={"infrequent": remote.settings})
    s3, bucket = server.s3, server.new_bucket()
    put(s3, bucket, "cold", "STANDARD_IA")
    put(s3, bucket, "deleted", "STANDARD_IA")
    server.wait_for_spread(bucket, infrequent=2)
    server.settle()

    proxy.go_down()
    with unavailable("the tier infrequent is unavailable"):
        read(s3, bucket, "cold")
    assert [tier["name"] for tier in server.report()["tiers"] if not tier["available"]] == ["infrequent"]
    assert "(unavailable)" in server.cli("tiers").stdout

    server.restart()
    s3.delete_object(Bucket=bucket, Key="deleted")
    written = {"hot": "STANDARD", "waits": "STANDARD_IA", "elsewhere": "GLACIER_IR"}
    for key, storage_class in written.items():
        put(s3, bucket, key, storage_class)
    server.wait_for_spread(bucket, hot=2, infrequent=1, archive_instant=1)
    assert all(read(s3, bucket, key) == BODY for key in written)
    assert classes(s3, bucket) == written | {"cold": "STANDARD_IA"}
    assert s3.head_object(Bucket=bucket, Key="cold")["ContentLength"] == len(BODY)
    assert server.report()["pending_moves"] == 1

    proxy.come_up()
    assert read(s3, bucket, "cold") == BODY
    server.wait_for_spread(bucket, hot=1, infrequent=2, archive_instant=1)
    becomes(lambda: len(remote.segments()), 2)
    assert server.figures("infrequent")["available"]


def test_a_silent_tier_gives_503_after_ten_seconds_and_holds_up_nothing_else(gateway, proxy):
    s3 = gateway.s3
    put(s3, "data", "cold", "STANDARD_IA")
    gateway.wait_for_spread("data", infrequent=1)
    gateway.settle()
    stall, began = proxy.stall(READ), time.monotonic()
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(read, s3, "data", "cold")
        stall.wait()
        put(s3, "data", "hot")
        assert read(s3, "data", "hot") == BODY
        assert not waiting.done()
        with unavailable("the tier infrequent"):
            waiting.result()
    assert 10 <= time.monotonic() - began < 30


def test_an_empty_mount_point_is_an_outage_and_is_not_written_to(start, tmp_path):
    disk, away = tmp_path / "disk", tmp_path / "away"
    server = start(tiers={"infrequent": in_folder(disk).settings})
    s3, bucket = server.s3, server.new_bucket()
    put(s3, bucket, "cold", "STANDARD_IA")
    server.wait_for_spread(bucket, infrequent=1)
    server.settle()

    disk.rename(away)
    disk.mkdir()
    with unavailable("the tier infrequent"):
        read(s3, bucket, "cold")
    put(s3, bucket, "waits", "STANDARD_IA")
    put(s3, bucket, "elsewhere", "GLACIER_IR")
    server.wait_for_spread(bucket, hot=1, infrequent=1, archive_instant=1)
    assert list(disk.iterdir()) == []

    away.replace(disk)
    assert read(s3, bucket, "cold") == BODY
    server.wait_for_spread(bucket, infrequent=2, archive_instant=1)
