"""`table erase` leaves no trace of a row in any version of any object, or says what stops it."""

import json

import pyarrow as pa
import pytest

from harness.protocols import object_at
from harness.table_contents import append, ids_of
from maintenance.audit import audit_snapshot
from maintenance.manifests import Entry
from maintenance.table import ID, Table
from maintenance.traces import traces

MARKER = "zz-erase-7f3a"
"""It sorts last, so that it is an upper bound, and is too short for a bound to be truncated."""
COLUMNS = {"id": "long", "user_id": "long", "email": "string"}
USER = "user_id = 99"
EMAIL = f"email = '{MARKER}'"


def victim(value):
    return {"id": value, "user_id": 99, "email": MARKER}


def other(value):
    return {"id": value, "user_id": value * 20, "email": f"user{value}@example.com"}


@pytest.fixture
def bucket(lake):
    """Versioned, and able to lock."""
    lake.s3.create_bucket(Bucket=f"{lake.name}-files", ObjectLockEnabledForBucket=True)
    return f"{lake.name}-files"


@pytest.fixture
def create(lake, bucket):
    def create(name="events", **options):
        return Table.create(lake, name, COLUMNS, location=f"s3://{bucket}/{name}", **options)

    return create


@pytest.fixture
def search(lake, bucket):
    return lambda: traces(lake.s3, bucket, MARKER)


def erase(table, search, where=USER):
    assert search(), "there was nothing to erase"
    report = table.command("erase", "--where", where)
    assert (report["complete"], report["obstacles"], search()) == (True, [], set())
    assert table.missing() == set()
    metadata = table.load()
    for snapshot in metadata.snapshots.values():
        audit_snapshot(table.reader, metadata, snapshot)
    return report


def obstacles(table, where=USER):
    result = table.attempt("erase", "--where", where)
    report = json.loads(result.stdout)
    assert (result.returncode, report["complete"]) == (1, False)
    return "\n".join(report["obstacles"])


def test_rows_go_from_the_present_and_the_past_and_the_rest_stay(create, search, version):
    table = create(version=version)
    innocent = table.append([other(1)])
    [untouched] = table.files()
    table.append([other(2), victim(3), other(9)])
    table.append([victim(4)])
    before = table.load()
    report = erase(table, search)

    assert (report["rows"], report["snapshots_removed"]) == (2, 2)
    assert report["files_rewritten"] in (1, 2)
    assert report["files_deleted"] >= 2
    assert table.rows() == [other(1), other(2), other(9)]
    assert table.ids(innocent) == [1]
    assert untouched.path in {entry.path for entry in table.files()}
    assert not any(table.store.exists(each["metadata-file"]) for each in before.json["metadata-log"])
    assert not table.store.exists(before.file)
    table.append([other(10)])
    assert table.query("SELECT id FROM {table} ORDER BY id") == [(1,), (2,), (9,), (10,)]


def test_neither_the_history_of_jobs_nor_the_log_keeps_the_value(create, search):
    table = create()
    table.append([victim(1)])
    erase(table, search, EMAIL)
    assert (
        MARKER
        not in json.dumps([table.command("jobs"), table.command("show")]) + table.lake.server.log_text()
    )
    assert table.rows() == []


def test_the_rows_that_stay_keep_their_lineage(create, search):
    table = create(version=3)
    table.append([other(1), victim(2), other(3)])
    erase(table, search)
    metadata = table.load()
    lineage = {row.values[ID]: row.lineage for row in table.reader.rows(metadata, metadata.head())}
    assert lineage == {1: (0, 1), 3: (2, 1)}


def test_every_branch_is_rewritten(create, search, version):
    table = create(version=version)
    table.set_ref("twin", table.append([other(1), victim(2)]))
    table.set_ref("staging", table.load().refs["main"])
    table.append([other(3), victim(4)], "staging")
    erase(table, search)
    assert [table.ids(branch) for branch in ("main", "twin", "staging")] == [[1], [1], [1, 3]]


@pytest.mark.parametrize(
    "delete",
    [
        lambda table: table.delete_positions(2),
        lambda table: table.delete_keys({"id": 2}),
        lambda table: table.delete_keys({"email": MARKER}, {"email": "nobody"}),
        lambda table: (table.delete_positions(2), table.maintain()),
    ],
    ids=["by position", "by another key", "by the erased key", "and compacted"],
)
def test_a_row_that_was_already_deleted_is_erased_and_other_deletes_hold(create, search, version, delete):
    table = create(version=version)
    table.append([other(1), victim(2), other(3), other(4)])
    table.append([other(5), other(6) | {"email": "nobody"}])
    table.delete_positions(3)
    table.delete_keys({"id": 4}, {"id": 6})
    delete(table)
    erase(table, search, EMAIL)
    assert table.ids() == [1, 5]


def test_a_key_that_only_an_equality_delete_holds_is_erased(create, search):
    table = create()
    table.append([other(1), other(2)])
    table.delete_keys({"email": MARKER}, {"email": other(2)["email"]})
    erase(table, search, EMAIL)
    assert table.ids() == [1]


def test_bounds_in_a_deleted_entry_are_erased_after_their_file_has_expired(create, search):
    table = create(properties={"history.expire.max-snapshot-age-ms": "1"})
    table.append([other(1)])
    table.append([victim(2)])
    table.remove_file_of(2)
    table.maintain()
    assert len(table.load().snapshots) == 1
    erase(table, search, EMAIL)
    assert table.ids() == [1]


def test_a_snapshot_that_was_rolled_back_is_erased(create, search):
    table = create()
    first = table.append([other(1)])
    table.append([victim(2)])
    table.command("rollback", first)
    erase(table, search)
    assert table.ids() == [1]


def test_uploads_that_were_never_committed_are_erased_if_they_hold_the_row(create, search):
    table = create()
    table.append([other(1)])
    failed, overwritten, pending = table.change(), table.change(), table.change()
    failed.append([victim(2)])
    failed.request()
    overwritten.append([victim(3)])
    table.append([other(3)], path=overwritten.uploads[0])
    pending.append([other(4)])
    erase(table, search)
    assert table.ids() == [1, 3]
    assert table.store.exists(pending.uploads[0])


def test_partition_values_and_paths_that_pyiceberg_wrote_are_erased(lake):
    Table.create(lake, columns=COLUMNS).partition_by(email="identity")
    theirs = lake.catalog.load_table("sales.events")
    append(theirs, [other(1), victim(2)])
    append(theirs, [other(3), victim(4)])
    erase(Table(lake), lambda: traces(lake.s3, lake.name, MARKER))
    assert ids_of(theirs) == [1, 3]


def test_older_metadata_files_are_erased_after_their_snapshots_have_expired(lake, create, search):
    properties = {"history.expire.max-snapshot-age-ms": "1", "write.summary.partition-limit": "10"}
    table = create(properties=properties)
    table.partition_by(email="identity")
    theirs = lake.catalog.load_table("sales.events")
    append(theirs, [other(1), victim(2)])
    theirs.delete(EMAIL)
    append(theirs, [other(3)])
    table.maintain()
    assert any(path.endswith(".metadata.json") for path in search())
    erase(table, search, EMAIL)
    assert table.ids() == [1, 3]


@pytest.mark.parametrize(
    "later_spec", [{"email": "identity"}, {"email": "truncate[2]"}], ids=["same", "changed"]
)
def test_partition_values_of_a_commit_that_was_never_sent_are_erased(lake, create, search, later_spec):
    table = create()
    table.partition_by(email="identity")
    theirs = lake.catalog.load_table("sales.events")
    append(theirs, [other(1)])
    theirs.transaction().append(pa.Table.from_pylist([victim(2)], theirs.schema().as_arrow()))
    table.partition_by(**later_spec)
    erase(table, search, EMAIL)
    assert table.ids() == [1]


def test_a_key_that_deleted_a_matching_row_is_erased_with_it(create, search):
    table = create()
    table.append([other(1), victim(2)])
    table.delete_keys({"email": MARKER})
    erase(table, search, USER)
    assert table.ids() == [1]


def test_a_column_that_an_equality_delete_lacks_brings_no_row_back(create):
    table = create()
    table.append([other(1), other(2)])
    table.append([other(3), other(4) | {"user_id": None}])
    table.delete_keys({"id": 1})
    assert table.command("erase", "--where", "user_id IS NULL")["rows"] == 1
    assert table.ids() == [2, 3]


def test_a_table_in_format_1_is_erased(lake, create, search):
    create(version=1)
    theirs = lake.catalog.load_table("sales.events")
    append(theirs, [other(1), victim(2)])
    append(theirs, [other(3)])
    assert Table(lake).command("erase", "--where", USER)["complete"]
    assert (ids_of(theirs), search()) == ([1, 3], set())


def test_a_dry_run_counts_and_changes_nothing(create, search):
    table = create()
    table.append([other(1), victim(2)])
    before = table.load(), table.stored(), search()
    planned = table.command("erase", "--where", USER, "--dry-run")
    assert (table.load(), table.stored(), search()) == before
    done = erase(table, search)
    assert planned.keys() == done.keys()
    for count in ("rows", "files_rewritten", "snapshots_removed"):
        assert planned[count] == done[count] == 1


def test_nothing_to_erase_is_complete_and_keeps_the_history(create):
    table = create()
    history = [table.append([other(value)]) for value in (1, 9)]
    report = table.command("erase", "--where", USER)
    assert (report["rows"], report["complete"], list(table.load().snapshots)) == (0, True, history)


def test_a_tag_is_an_obstacle(create, search):
    table = create()
    table.set_ref("before", table.append([other(1)]), "tag")
    table.set_ref("audit-2026", table.append([victim(2)]), "tag")
    named = obstacles(table)
    assert ("audit-2026" in named, "before" in named.split()) == (True, False)
    assert (table.ids(), Table(table.lake).ids("audit-2026")) == ([1], [1, 2])
    table.command("tag", "audit-2026", "--remove")
    erase(table, search)
    assert table.ids("before") == [1]


def test_an_object_lock_is_an_obstacle(lake, create, search):
    table = create()
    table.append([other(1), victim(2)])
    [entry] = table.files()
    held = object_at(entry.path) | {"VersionId": lake.s3.head_object(**object_at(entry.path))["VersionId"]}
    lake.s3.put_object_legal_hold(**held, LegalHold={"Status": "ON"})
    named = obstacles(table)
    assert (held["Key"] in named, "lock" in named.lower()) == (True, True)
    assert (table.ids(), entry.path in search()) == ([1], True)
    lake.s3.put_object_legal_hold(**held, LegalHold={"Status": "OFF"})
    erase(table, search)


def test_an_imported_file_is_an_obstacle_for_as_long_as_it_exists(lake, bucket, create, search):
    table, path = create(), f"s3://{bucket}/landing/a.parquet"
    table.append([other(1), victim(2)], path=path)
    stored = object_at(path) | {"VersionId": lake.s3.head_object(**object_at(path))["VersionId"]}
    assert path in obstacles(table)
    assert (table.ids(), table.store.exists(path)) == ([1], True)
    assert path in obstacles(table), "the second run claims success while the file is still there"
    lake.s3.delete_object(**stored)
    assert (table.command("erase", "--where", USER)["complete"], search()) == (True, set())


def test_another_table_that_reaches_the_file_is_an_obstacle(lake, create, search):
    table, borrower = create(), Table.create(lake, "borrower", COLUMNS)
    table.append([other(1), victim(2)])
    [entry] = table.files()
    borrower.commit(lambda change: change.added.append(Entry(entry.file, entry.spec_id, entry.partition)))
    assert "borrower" in obstacles(table)
    assert (table.ids(), borrower.ids()) == ([1], [1, 2])
    lake.catalog.drop_table("sales.borrower")
    erase(table, search)


def test_disabled_gc_is_an_obstacle(create, search):
    table = create(properties={"gc.enabled": "false"})
    table.append([other(1), victim(2)])
    before = table.stored()
    assert "gc.enabled" in obstacles(table)
    assert before <= table.stored()
    table.set_properties({"gc.enabled": "true"})
    erase(table, search)
    assert table.ids() == [1]
