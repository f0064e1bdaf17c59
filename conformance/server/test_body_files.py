from http.client import IncompleteRead

import pytest

from harness.waiting import wait_until
from wire.client import RawClient
from wire.digests import checksum
from wire.objects import MIB, Upload, noise, read

BODY = noise(MIB)


@pytest.fixture
def server(new_server):
    server = new_server(config='[storage]\ngrace = "1s"')
    server.client("s3").create_bucket(Bucket="data")
    return server


@pytest.fixture
def s3(server):
    return server.client("s3")


@pytest.fixture
def raw(server):
    return RawClient(server.port, server.access_key, server.secret_key)


def body_files(server):
    return {path for path in (server.data_dir / "bodies").rglob("*") if path.is_file()}


def files_added_by(server, write):
    before = body_files(server)
    write()
    added = body_files(server) - before
    assert added
    return added


def wait_until_freed(files):
    wait_until(lambda: not any(path.exists() for path in files), "the files to be freed", timeout=30)


def outlast_a_collection(server, s3):
    """Returns once a body dropped now is gone, by when anything dropped earlier is gone too."""
    files = files_added_by(
        server, lambda: s3.put_object(Bucket="data", Key="sentinel", Body=noise(MIB, seed=9))
    )
    s3.delete_object(Bucket="data", Key="sentinel")
    wait_until_freed(files)


def test_every_way_of_dropping_a_body_gives_its_space_back(server, s3, raw):
    for key in ("deleted", "batch", "overwritten"):
        s3.put_object(Bucket="data", Key=key, Body=BODY)
    aborted, completed = Upload(s3, "data", "aborted"), Upload(s3, "data", "completed")
    aborted.add(BODY)
    completed.add(BODY, 1)
    completed.add(BODY, 2)
    assert body_files(server)

    s3.delete_object(Bucket="data", Key="deleted")
    s3.delete_objects(Bucket="data", Delete={"Objects": [{"Key": "batch"}]})
    s3.put_object(Bucket="data", Key="overwritten", Body=b"small")
    s3.abort_multipart_upload(**aborted.names)
    completed.add(b"small", 1)
    completed.parts = completed.parts[-1:]
    completed.complete()
    assert raw.call("PUT", "/data/refused", {"content-md5": checksum("MD5", b"")}, BODY).status == 400
    assert raw.call("PUT", "/data/overwritten", {"if-none-match": "*"}, BODY).status == 412
    with raw.connect() as connection:
        connection.write(raw.signed("PUT", "/data/cut", body=BODY).head() + BODY[:-1])
        connection.hang_up()
    wait_until(lambda: not body_files(server), "an empty bodies folder", timeout=30)


def test_a_crash_leaks_neither_a_deleted_body_nor_a_half_written_one(server, s3, raw):
    large = noise(24 * MIB)
    stored = files_added_by(server, lambda: s3.put_object(Bucket="data", Key="deleted", Body=BODY))
    with raw.connect() as connection:
        connection.write(raw.signed("PUT", "/data/cut", body=large).head() + large[:-1])
        wait_until(lambda: body_files(server) - stored, "the upload to reach the disk", timeout=30)
        s3.delete_object(Bucket="data", Key="deleted")
        server.kill()
    server.start()
    wait_until(lambda: not body_files(server), "an empty bodies folder", timeout=30)


def test_a_shared_body_lives_as_long_as_its_last_object(server, s3):
    files = files_added_by(server, lambda: s3.put_object(Bucket="data", Key="source", Body=BODY))
    s3.copy_object(Bucket="data", Key="copy", CopySource="data/source")
    assert body_files(server) == files
    s3.delete_object(Bucket="data", Key="source")
    outlast_a_collection(server, s3)
    assert read(s3, "data", "copy") == BODY
    s3.delete_object(Bucket="data", Key="copy")
    wait_until_freed(files)


def test_a_slow_reader_finishes_an_object_deleted_under_it(server, s3):
    parts, upload = [noise(8 * MIB, seed) for seed in range(4)], Upload(s3, "data", "key")
    for part in parts:
        upload.add(part)
    upload.complete()
    stream = s3.get_object(Bucket="data", Key="key")["Body"]
    start = stream.read(10)
    s3.delete_object(Bucket="data", Key="key")
    outlast_a_collection(server, server.client("s3"))
    assert start + stream.read() == b"".join(parts)


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def cut_short(path):
    path.write_bytes(path.read_bytes()[: MIB // 4])


@pytest.mark.parametrize(
    "damage", [flip_a_bit, cut_short, lambda path: path.unlink()], ids=["bit", "short", "gone"]
)
def test_a_damaged_body_is_never_served(server, s3, raw, damage):
    [path] = files_added_by(server, lambda: s3.put_object(Bucket="data", Key="key", Body=BODY))
    s3.put_object(Bucket="data", Key="sound", Body=noise(MIB, seed=1))
    server.stop()
    damage(path)
    server.start()
    for first, last in [(0, MIB - 1), (MIB // 2 - 10_000, MIB // 2 + 10_000)]:
        headers = {"range": f"bytes={first}-{last}"} if first else {}
        # Damage found after the status line is sent can only end the response early.
        try:
            assert raw.call("GET", "/data/key", headers).error == (500, "InternalError")
        except IncompleteRead as cut:
            assert BODY[first:].startswith(cut.partial)
        except ConnectionError:
            assert raw.call("HEAD", "/data/sound").status == 200
    assert read(server.client("s3"), "data", "sound") == noise(MIB, seed=1)
