"""Every file goes in once, however often and by whatever spelling it is imported."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.table_contents import data_files
from harness.waiting import wait_until
from imports.landing import counts, parquet

MARKERS = ["_SUCCESS", "_temporary/0/a.parquet", ".a.parquet", ".hidden/a", "a.parquet.crc", "d_$folder$"]


def test_files_are_registered_where_they_are_and_markers_are_not(landing):
    landing.put_each(range(3))
    for key in MARKERS:
        landing.put(key, parquet([99]))
    landing.put("empty.parquet", b"")
    landing.s3.put_object(Bucket=landing.bucket, Key="inner/9.parquet", Body=parquet([9]))

    summary = landing.run(source=landing.url.rstrip("/"))
    assert counts(summary) == {"imported": 3}
    assert (summary["rows"], summary["created"], summary["ignored"]) == (3, True, 7)
    assert data_files(landing.table()) == {f"{landing.url}{n}.parquet" for n in range(3)}
    assert landing.rows() == [{"id": 0}, {"id": 1}, {"id": 2}]


def test_no_spelling_and_no_compaction_lets_a_file_in_twice(landing):
    landing.put_each(range(3))
    landing.run()
    landing.let_go()
    landing.put_each([3])
    assert counts(landing.run(source=landing.url.replace("s3:", "s3a:"))) == {"imported": 1, "skipped": 3}
    assert counts(landing.run(source=f"s3://{landing.bucket}")) == {"skipped": 4}
    assert counts(landing.run(source=f"s3://{landing.bucket}//in//")) == {"skipped": 4}
    assert counts(landing.run(source=f"{landing.url}1.parquet")) == {"skipped": 1}
    assert landing.ids() == [0, 1, 2, 3]


def test_keys_that_engines_cannot_open_are_copied(landing):
    in_place = ["a b+c.parquet", "100%.parquet", "a%20b.parquet", "a/b.parquet", "é.parquet"]
    for number, key in enumerate([*in_place, "a//b.parquet", "why?.parquet", "no#1.parquet"]):
        landing.put(key, parquet([number]))
    assert counts(landing.run()) == {"imported": 8}
    assert counts(landing.run()) == {"skipped": 8}
    outside = {path for path in data_files(landing.table()) if path.startswith(landing.url)}
    assert outside == {landing.url + key for key in in_place}
    assert [row["id"] for row in landing.rows()] == list(range(8))


def test_concurrent_imports_share_the_files_and_create_one_table(landing):
    landing.put_each(range(20))
    with ThreadPoolExecutor(4) as pool:
        summaries = list(pool.map(lambda _: landing.run(), range(4)))
    assert [sum(summary[name] for summary in summaries) for name in ("imported", "created")] == [20, 1]
    assert landing.ids() == list(range(20))


def test_a_killed_import_is_resumed(own_landing):
    landing = own_landing
    # So wide a table takes small batches, so the kill may fall between two.
    body = parquet([1], **{f"c{n}": [n] for n in range(800)})
    landing.put("0", body)
    source = {"Bucket": landing.bucket, "Key": "in/0"}
    with ThreadPoolExecutor(8) as pool:
        copy = landing.s3.copy_object
        list(pool.map(lambda n: copy(Bucket=landing.bucket, Key=f"in/{n}", CopySource=source), range(1, 600)))
        interrupted = pool.submit(landing.command, landing.url, landing.name)
        wait_until(lambda: landing.has_table() and landing.table().snapshots(), "a batch", interval=0.01)
        landing.server.kill()
        interrupted.result()
    landing.server.start()
    summary = landing.run()
    assert summary["imported"] + summary["skipped"] == 600 and summary["skipped"] > 0
    assert landing.table().current_snapshot().summary["total-records"] == "600"


def test_a_file_that_another_writer_added_is_not_added_again(landing, lake):
    landing.put_each(range(3))
    lake.create_table()
    # Vended keys open a file only once the table has it.
    keys = {"s3.access-key-id": lake.server.access_key, "s3.secret-access-key": lake.server.secret_key}
    table = landing.table()
    table.io = type(table.io)({"s3.endpoint": lake.server.url, "s3.region": "us-east-1"} | keys)
    table.add_files([f"{landing.url}1.parquet"])
    assert counts(landing.run()) == {"imported": 2, "skipped": 1}
    landing.let_go()
    assert counts(landing.run()) == {"skipped": 3}
    assert landing.ids() == [0, 1, 2]


def test_an_overwritten_source_is_reported_and_not_added(landing):
    landing.put_each(range(2))
    landing.run()
    landing.let_go()
    landing.put("1.parquet", parquet([7]))
    assert landing.states() == {"0.parquet": "safe_to_delete", "1.parquet": "rejected"}
    assert counts(landing.run()) == {"rejected": 1, "skipped": 1}
    assert landing.rejected() == {"1.parquet": "overwritten"}
    assert landing.ids() == [0, 1]

    landing.s3.delete_object(Bucket=landing.bucket, Key="in/1.parquet")
    assert counts(landing.summary("--retry", landing.name)) == {}
    assert landing.states() == {"0.parquet": "safe_to_delete", "1.parquet": "deleted"}


def test_rejected_files_are_listed_and_retried(landing):
    landing.put("good-1", parquet([1], kind=["a"]))
    landing.put("good-2", parquet([2], kind=["b"]))
    landing.put("spans", parquet([3, 4], kind=["a", "b"]))
    landing.put("cut.parquet", parquet([5], kind=["a"])[:-9])
    landing.put("a-misfit", parquet(["six"], kind=["a"]))
    assert counts(landing.run("--partition-by", "kind")) == {"imported": 2, "rejected": 3}
    assert landing.rejected() == {"a-misfit": "schema", "cut.parquet": "damaged", "spans": "partition"}

    landing.put("cut.parquet", parquet([5], kind=["a"]))
    assert counts(landing.summary("--retry", landing.name)) == {"imported": 1, "rejected": 2}
    retried = landing.summary("--retry", landing.name, "--rewrite-rejected")
    assert (counts(retried), retried["rows"]) == ({"rewritten": 1, "rejected": 1}, 2)
    assert landing.rejected() == {"a-misfit": "schema"}
    assert [row["kind"] for row in landing.rows()] == ["a", "b", "a", "b", "a"]
    assert len(data_files(landing.table(), row_filter="kind = 'b'")) == 2


def test_a_dry_run_counts_and_changes_nothing(landing, lake):
    landing.put_each(range(2))
    landing.put("cut.parquet", b"PAR1")
    summary = landing.run("--dry-run", "--copy", "--watch")
    assert (counts(summary), summary["rows"], summary["created"]) == ({"imported": 2, "rejected": 1}, 2, True)
    assert not landing.has_table() and not lake.stored_under(f"s3://{lake.name}")
    assert landing.command("--status", landing.name).returncode == 1


@pytest.mark.parametrize(
    ("source", "flags", "cause"),
    [
        ("/tmp/files", [], "s3://BUCKET/KEY"),
        ("s3://no-such-bucket/in/", [], "does not exist"),
        ("{url}typo/", [], "no files"),
        ("{url}", ["--partition-by", "year(nope)"], "no column nope"),
        ("{url}", ["--partition-by", "year(id)"], "does not apply"),
        ("{url}0.parquet", ["--watch"], "only a folder"),
    ],
)
def test_mistakes_are_named_and_leave_no_table(landing, source, flags, cause):
    landing.put_each([0])
    assert cause in landing.refusal(*flags, source=source.format(url=landing.url))
    assert not landing.has_table()
