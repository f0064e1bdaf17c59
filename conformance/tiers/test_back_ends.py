"""The same round trip on each kind of place."""

import re

import pytest

from tiers.calls import put
from tiers.places import in_folder, on_azurite, on_minio
from tiers.proxy import READ
from wire.objects import MIB, noise, read

FRAME = 64 * 1024
INDEX = 516
# Two segments, of which the first is half compressible.
BODY = noise(4 * MIB) + bytes(4 * MIB) + noise(MIB + 17)
RANGES = [(0, 0), (FRAME - 1, FRAME), (8 * MIB - 10, 8 * MIB + 10), (len(BODY) - 5, len(BODY) - 1)]


@pytest.fixture(params=["default", "folder", "minio", "azurite"])
def place(request, tmp_path):
    return {
        "default": lambda: None,
        "folder": lambda: in_folder(tmp_path / "disk"),
        "minio": lambda: on_minio(request.getfixturevalue("minio")),
        "azurite": lambda: on_azurite(request.getfixturevalue("azurite")),
    }[request.param]()


def test_bytes_age_down_are_read_there_come_back_and_leave_nothing(place, start):
    tiers = {"archive_instant_after_days": 30_000, "infrequent": place.settings if place else {}}
    server = start(day="10ms", tiers=tiers)
    s3, bucket, place = server.s3, server.new_bucket(), place or server.own_folders
    put(s3, bucket, "ages", "INTELLIGENT_TIERING", Body=BODY)
    put(s3, bucket, "stays", "STANDARD_IA", Body=BODY)
    server.wait_for_spread(bucket, infrequent=2)
    server.set_day("24h")
    server.settle()

    segments = place.segments()
    assert sorted(name[-2:] for name in segments) == [".0", ".0", ".1", ".1"]
    assert all(re.search(r"nunatak-\w+/infrequent/\w\w/\w+\.\d$", name) for name in segments)
    assert 10 * MIB < sum(segments.values()) == server.figures("infrequent")["stored_bytes"] < 11 * MIB
    assert [name for name in server.local_copies() if "/infrequent/" not in name] == []

    for first, last in RANGES:
        assert read(s3, bucket, "stays", Range=f"bytes={first}-{last}") == BODY[first : last + 1]
    assert read(s3, bucket, "stays") == BODY
    assert read(s3, bucket, "ages", Range="bytes=5-9") == BODY[5:10]
    server.wait_for_spread(bucket, hot=1, infrequent=1)
    assert read(s3, bucket, "ages") == BODY

    s3.delete_objects(Bucket=bucket, Delete={"Objects": [{"Key": "ages"}, {"Key": "stays"}]})
    server.wait_for_no_copies(place)


def test_a_range_read_fetches_the_index_and_the_frames_that_it_touches(gateway, proxy):
    body = noise(9 * MIB)
    put(gateway.s3, "data", "key", "STANDARD_IA", Body=body)
    gateway.wait_for_spread("data", infrequent=1)
    gateway.settle()
    for first, length, frames in [(3 * FRAME + 1, 100, 1), (20 * FRAME - 1, 2, 2), (MIB, MIB, 16)]:
        proxy.log.clear()
        got = read(gateway.s3, "data", "key", Range=f"bytes={first}-{first + length - 1}")
        assert got == body[first : first + length]
        assert length <= sum(proxy.replies(READ)) <= INDEX + frames * (FRAME + 32)

    proxy.log.clear()
    gateway.s3.head_object(Bucket="data", Key="key")
    gateway.s3.list_objects_v2(Bucket="data")
    assert proxy.log == []
