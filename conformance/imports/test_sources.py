"""Who may import a source, and what becomes of it."""

import uuid

import requests

from harness.table_contents import data_files
from harness.waiting import wait_until
from imports.landing import counts, parquet
from wire.expect import denied
from wire.policies import allow, arn, deny

TABLES = allow("s3tables:*")


def test_a_source_is_guarded_then_safe_to_delete_and_never_deleted(landing):
    landing.put_each(range(2))
    landing.put("cut.parquet", b"PAR1")
    landing.run()
    with denied():
        landing.s3.delete_object(Bucket=landing.bucket, Key="in/0.parquet")
    landing.lake.maintain()
    assert landing.states() == {"0.parquet": "imported", "1.parquet": "imported", "cut.parquet": "rejected"}
    landing.let_go()
    landing.lake.maintain()
    status = landing.status()
    assert [status[name] for name in ("imported", "rejected", "safe_to_delete")] == [0, 1, 2]
    assert landing.stored() == ["0.parquet", "1.parquet", "cut.parquet"]


def test_lists_come_in_pages(landing, lake):
    landing.put_each(range(5))
    landing.run()
    url = f"{lake.server.url}/_nunatak/v1/tables/{landing.name}/imports"
    paths, token = [], ""
    while token is not None:
        query = {"page_size": 2, "page_token": token}
        page = requests.get(url, params=query, headers=lake.rest.headers).json()
        assert len(page["sources"]) <= 2
        paths += [source["path"] for source in page["sources"]]
        token = page["next_page_token"]
    assert paths == [f"{landing.url}{n}.parquet" for n in range(5)]


def test_a_copy_is_the_same_bytes_under_the_tables_location(landing, lake):
    landing.put_each([1])
    landing.run("--copy")
    [path] = data_files(landing.table())
    assert path.startswith(landing.table().location())
    assert lake.s3.get_object(Bucket=lake.name, Key=lake.key_of(path))["Body"].read() == parquet([1])
    assert landing.states() == {"1.parquet": "safe_to_delete"}
    landing.s3.delete_object(Bucket=landing.bucket, Key="in/1.parquet")
    assert landing.rows() == [{"id": 1}]


def test_owned_sources_go_once_no_snapshot_reaches_them(landing):
    landing.put_each(range(2))
    landing.put("a.csv", b"id\n2\n")
    landing.put("cut.parquet", b"PAR1")
    landing.run("--take-ownership")
    landing.put("unowned", parquet([3]))
    landing.run()
    wait_until(lambda: "a.csv" not in landing.stored(), "the loaded source to go")
    assert landing.stored() == ["0.parquet", "1.parquet", "cut.parquet", "unowned"]
    landing.let_go()
    wait_until(lambda: landing.stored() == ["cut.parquet", "unowned"], "the compacted sources to go")
    assert landing.ids() == [0, 1, 2, 3]


def test_ownership_deletes_only_the_version_that_went_in(landing):
    landing.s3.put_bucket_versioning(Bucket=landing.bucket, VersioningConfiguration={"Status": "Enabled"})
    landing.put("f", parquet([1]))
    landing.put("f", parquet([2]))
    landing.run("--copy", "--take-ownership")
    wait_until(lambda: landing.states() == {"f": "deleted"}, "the source to go")
    assert landing.s3.get_object(Bucket=landing.bucket, Key="in/f")["Body"].read() == parquet([1])
    assert counts(landing.run()) == {"skipped": 1}
    assert landing.ids() == [2]


def test_a_source_with_a_column_that_the_table_lacks_is_not_owned(landing, lake):
    lake.create_table()
    landing.put("narrow", parquet([1]))
    landing.put("wide", parquet([2], more=[0]))
    summary = landing.run("--copy", "--take-ownership", "--rewrite-rejected")
    assert (counts(summary), summary["ignored_columns"]) == ({"imported": 1, "rewritten": 1}, ["more"])
    wait_until(lambda: landing.states()["narrow"] == "deleted", "the whole source to go")
    assert landing.stored() == ["wide"]


def test_a_mount_is_imported_in_place_copied_and_polled(landing, tmp_path):
    (tmp_path / "0.parquet").write_bytes(parquet([0]))
    mount = f"mount-{uuid.uuid4().hex[:12]}"
    landing.server.cli("mount", "add", mount, tmp_path.as_uri())
    source = f"s3://{mount}/"
    assert "read-only" in landing.refusal("--take-ownership", source=source)
    landing.run(source=source)
    assert data_files(landing.table()) == {f"{source}0.parquet"}

    landing.run("--copy", "--watch", source=source)
    (tmp_path / ".part").write_bytes(parquet([1]))
    (tmp_path / ".part").rename(tmp_path / "1.parquet")
    landing.wait_for([0, 1])
    (tmp_path / "1.parquet").unlink()
    assert landing.rows() == [{"id": 0}, {"id": 1}]
    landing.server.cli("import", "--unwatch", landing.name)


def test_the_caller_must_list_read_and_for_ownership_delete(landing, add_user):
    landing.put_each(range(2))
    listing, reading = allow("s3:ListBucket", arn(landing.bucket)), allow("s3:GetObject")
    assert "may not list" in landing.refusal(user=add_user(TABLES, reading))
    partial = add_user(TABLES, listing, reading, deny("s3:GetObject", arn(f"{landing.bucket}/in/1.parquet")))
    assert "may not read" in landing.refusal(user=partial)
    assert "not allowed" in landing.refusal(user=add_user(listing, reading))
    reader = add_user(TABLES, listing, reading)
    assert "may not delete" in landing.refusal("--take-ownership", user=reader)
    assert not landing.has_table()
    assert counts(landing.run(user=reader)) == {"imported": 2}
