import itertools
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPException

import pytest

from harness.waiting import wait_until
from wire.client import RawClient
from wire.objects import MIB, MIN_PART, Upload, keys, noise, read

WRITERS = 8


@pytest.fixture
def server(new_server):
    server = new_server()
    server.client("s3").create_bucket(Bucket="data")
    return server


@pytest.fixture
def raw(server):
    return RawClient(server.port, server.access_key, server.secret_key)


def is_accepting(raw):
    try:
        return raw.call_anonymously("GET", "/_nunatak/health").status == 200
    except ConnectionError:
        return False


def test_a_graceful_stop_finishes_an_upload_in_flight(server, raw):
    request = raw.signed("PUT", "/data/key", {"expect": "100-continue"}, noise(MIB))
    with raw.connect() as idle, raw.connect() as uploading, ThreadPoolExecutor(1) as pool:
        assert idle.exchange(raw.signed("GET", "/data")).status == 200
        uploading.write(request.head())
        assert uploading.next_status() == 100
        uploading.write(request.body[:1000])
        stopping = pool.submit(server.stop)
        wait_until(lambda: not is_accepting(raw), "new requests to be turned away", timeout=20)
        uploading.write(request.body[1000:])
        assert uploading.response("PUT").status == 200
        # The idle connection is still open, and must not hold the server up.
        stopping.result(timeout=20)
    server.start()
    assert read(server.client("s3"), "data", "key") == request.body


def body_of(key):
    return noise(200_000 if key.endswith(("0", "5")) else 3_000, seed=int(key.replace("-", "")))


def test_a_crash_under_load_loses_no_acknowledged_write(server, raw):
    kept, deleted = set(), set()

    def write_until_the_crash(prefix):
        for number in itertools.count():
            key = f"{prefix}-{number}"
            try:
                assert raw.call("PUT", f"/data/{key}", body=body_of(key)).status == 200
                if number % 3:
                    kept.add(key)
                else:
                    assert raw.call("DELETE", f"/data/{key}").status == 204
                    deleted.add(key)
            except (ConnectionError, HTTPException):
                return

    for crash in range(1, 4):
        with ThreadPoolExecutor(WRITERS) as pool:
            writers = pool.map(write_until_the_crash, [f"{crash}-{writer}" for writer in range(WRITERS)])
            try:
                wait_until(lambda enough=100 * crash: len(kept) >= enough, "enough writes", timeout=60)
            finally:
                server.kill()
            list(writers)
        server.start()

    listed = set(keys(server.client("s3"), "data"))
    assert (kept - listed, deleted & listed) == (set(), set())
    # A write that was never acknowledged may be there too, but only whole.
    assert [key for key in listed if raw.call("GET", f"/data/{key}").body != body_of(key)] == []


def test_an_unfinished_upload_and_the_buckets_settings_survive_a_crash(server):
    s3 = server.client("s3")
    s3.put_bucket_versioning(Bucket="data", VersioningConfiguration={"Status": "Enabled"})
    old = s3.put_object(Bucket="data", Key="key", Body=b"old")["VersionId"]
    upload = Upload(s3, "data", "key")
    upload.add(noise(MIN_PART))
    server.kill()
    server.start()
    upload.add(b"end")
    new = upload.complete()["VersionId"]
    assert [each["VersionId"] for each in s3.list_object_versions(Bucket="data")["Versions"]] == [new, old]
    assert read(s3, "data", "key") == noise(MIN_PART) + b"end"
