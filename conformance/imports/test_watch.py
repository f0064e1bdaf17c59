"""A watch takes each new file once, for as long as its table and its author's rights last."""

import gzip
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.waiting import wait_until
from imports.landing import counts, parquet
from wire.policies import allow, policy

TABLES, FILES = allow("s3tables:*"), allow(["s3:ListBucket", "s3:GetObject"])


def watch_states(landing):
    return [watch["state"] for watch in landing.status()["watches"]]


def test_the_first_file_creates_the_table_and_every_kind_of_write_is_seen(landing):
    s3, bucket = landing.s3, landing.bucket
    summary = landing.run("--watch")
    assert summary["watching"] and not summary["created"] and watch_states(landing) == ["waiting"]
    landing.put_each([0])
    landing.wait_for([0])

    s3.put_object(Bucket=bucket, Key="outside", Body=parquet([1]))
    s3.copy_object(Bucket=bucket, Key="in/copied", CopySource={"Bucket": bucket, "Key": "outside"})
    upload = {"Bucket": bucket, "Key": "in/parts"}
    upload["UploadId"] = s3.create_multipart_upload(**upload)["UploadId"]
    etag = s3.upload_part(**upload, PartNumber=1, Body=parquet([2]))["ETag"]
    s3.complete_multipart_upload(**upload, MultipartUpload={"Parts": [{"PartNumber": 1, "ETag": etag}]})
    landing.put("_temporary/f", parquet([99]))
    landing.put("cut.parquet", b"PAR1")
    landing.put("rows.json.gz", gzip.compress(b'{"id": 3}\n'))
    landing.put("rows.csv.gz", gzip.compress(b"id\n4\n"))
    landing.wait_for(range(5))
    assert (landing.rejected(), watch_states(landing)) == ({"cut.parquet": "damaged"}, ["watching"])

    landing.put("rows.csv.gz", gzip.compress(b"id\n5\n"))
    wait_until(lambda: landing.rejected().get("rows.csv.gz") == "overwritten", "the report")
    assert landing.ids() == list(range(5))


def test_each_file_goes_in_once_across_kills(own_landing):
    landing = own_landing
    landing.run("--watch")
    for start in range(0, 60, 20):
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda n: landing.put_each([n]), range(start, start + 19)))
        landing.put(f"{start}.csv", f"id\n{start + 19}\n".encode())
        landing.server.kill()
        landing.server.start()
    landing.wait_for(range(60))
    assert counts(landing.run()) == {"skipped": 60}


def test_a_watch_follows_a_rename_and_ends_with_a_drop(landing, lake):
    landing.put_each([0])
    landing.run("--watch")
    lake.catalog.rename_table("sales.events", "sales.renamed")
    landing.put_each([1])
    landing.wait_for([0, 1], "renamed")
    assert not landing.has_table()

    lake.catalog.drop_table("sales.renamed")
    lake.create_table("renamed")
    assert lake.server.cli_json("import", "--status", lake.full_name("renamed"))["watches"] == []
    # A second watch of the folder shows when the first would have acted.
    landing.run("--watch")
    landing.put_each([2])
    landing.wait_for([0, 1, 2])
    assert not landing.table("renamed").snapshots()


def test_watching_again_replaces_the_rule_and_unwatching_ends_it(landing):
    landing.put_each([0])
    landing.run("--watch")
    landing.run("--watch", "--copy")
    assert watch_states(landing) == ["watching"]
    assert landing.server.cli_json("import", "--unwatch", landing.name) == {"unwatched": [landing.url]}
    landing.put_each([1])
    assert counts(landing.run()) == {"imported": 1, "skipped": 1}
    assert "has no watch" in landing.command("--unwatch", landing.name).stderr


@pytest.mark.parametrize(
    ("left", "cause"), [([TABLES], "may not list"), ([FILES], "not allowed"), (None, "no longer exists")]
)
def test_a_watch_stops_when_its_author_loses_a_right(landing, add_user, tmp_path, left, cause):
    user = add_user(TABLES, FILES)
    landing.run("--watch", user=user)
    landing.put_each([0])
    landing.wait_for([0])
    if left is None:
        landing.server.cli("user", "remove", user.name)
    else:
        (tmp_path / "less.json").write_text(policy(*left))
        landing.server.cli("user", "policy", user.name, tmp_path / "less.json")
    landing.put_each([1])
    wait_until(lambda: watch_states(landing) == ["stopped"], "the watch to stop")
    assert cause in landing.status()["watches"][0]["error"]
    assert landing.ids() == [0]
