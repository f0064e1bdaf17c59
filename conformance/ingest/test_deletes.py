"""Delete records, and how long a deleted key is remembered."""

import pytest

from harness.waiting import wait_until
from harness.warehouse import Warehouse
from ingest.target import ONLY_ON_COMMAND, Target, counts, delete, put


def test_a_marker_column_is_not_stored(table):
    options = {"key": "id", "delete_column": "gone"}
    table.post("id,name,gone\n1,a,false\n2,b,\n3,c,false\n", **options)
    assert counts(table.post("id,name,gone\n3,,true\n", **options)) == {"deleted": 1}
    assert (list(table.types()), table.agreed()) == (["id", "name"], [(1, "a"), (2, "b")])


def test_a_marker_can_be_one_value_of_a_column(table):
    options = {"key": "id", "delete_column": "op=D"}
    table.post("op,id,name\nI,1,a\nI,2,b\n", **options)
    reply = table.post("op,id,name\nD,1,a\nU,2,changed\ntrue,3,c\n", **options)
    assert counts(reply) == {"inserted": 1, "updated": 1, "deleted": 1}
    assert table.tuples() == [(2, "changed"), (3, "c")]


def test_a_delete_record_needs_no_value_in_a_required_column(table):
    schema = "id long not null, version long not null, name string not null"
    table.upsert(put(1, 1, "a"), put(2, 1, "b"), schema=schema)
    table.upsert(delete(1, 2), put(3, 1, "c"))
    table.upsert(delete(2, 2))
    assert (table.tuples(), table.required()) == ([(3, 1, "c")], ["id", "version", "name"])


def test_only_a_newer_row_revives_a_deleted_key(versioned):
    table = versioned
    table.upsert(put(1, 1, "first"), put(2, 9, "first"))
    assert table.upsert(delete(1, 5), delete(2, 5)) == {"deleted": 1, "stale": 1}
    assert table.upsert(put(1, 4, "late")) == {"stale": 1}
    assert table.agreed() == [(2, 9, "first")]
    assert table.upsert(put(1, 6, "again")) == {"inserted": 1}
    assert table.upsert(delete(1, 5)) == {"stale": 1}
    assert table.agreed() == [(1, 6, "again"), (2, 9, "first")]


def test_a_delete_that_comes_before_its_row_is_remembered_with_its_highest_cursor(versioned):
    for version in (5, 8, 3):
        assert versioned.upsert(delete(1, version)) == {"stale": 1}
    assert versioned.upsert(put(1, 7, "late"), put(2, 7, "other")) == {"inserted": 1, "stale": 1}
    assert versioned.tuples() == [(2, 7, "other")]


@pytest.mark.parametrize("survivors", [[], [3]], ids=["emptied", "with a row"])
def test_a_deleted_key_outlives_compaction_expiry_and_a_crash(versioned, survivors):
    table = versioned
    table.upsert(*(put(key, 1, "first") for key in (1, 2, *survivors)))
    table.upsert(put(2, 2, "second"))
    table.upsert(delete(1, 5), delete(2, 5), delete(9, 5))
    table.compact_and_expire()
    table.crash()
    late = table.upsert(put(1, 4, "late"), put(9, 4, "late"), put(2, 6, "again"))
    assert late == {"inserted": 1, "stale": 2}
    assert table.column("id") == [2, *survivors]


def test_a_deleted_key_outlives_another_writers_commit_and_the_removal_of_orphans(new_server):
    table = Target(Warehouse(new_server(config=ONLY_ON_COMMAND, env={"NUNATAK_DAY": "50ms"})))
    table.upsert(put(1, 1, "first"), put(2, 1, "first"))
    table.upsert(delete(1, 5))
    table.append([{"id": 3, "version": 1, "name": "theirs"}])
    table.compact_and_expire()
    stray = f"{table.location}/data/stray.parquet"
    table.store.put(stray, b"stray")
    wait_until(lambda: table.maintain() and not table.store.exists(stray), "the stray file to go")
    table.crash()
    assert table.upsert(put(1, 4, "late")) == {"stale": 1}
    assert table.ids() == [2, 3]


def test_an_overwrite_forgets_the_deletes_and_rolling_it_back_recalls_them(versioned):
    table = versioned
    table.upsert(put(1, 1, "first"), put(2, 1, "first"))
    table.upsert(delete(1, 5))
    before = table.load().refs["main"]
    table.post([{"id": 3, "version": 1, "name": "fresh"}], mode="overwrite")
    assert table.upsert(put(1, 2, "again")) == {"inserted": 1}
    assert table.tuples() == [(1, 2, "again"), (3, 1, "fresh")]

    table.command("rollback", before)
    assert table.upsert(put(1, 2, "late")) == {"stale": 1}
    assert table.tuples() == [(2, 1, "first")]


def test_a_rollback_forgets_only_the_deletes_that_it_undoes(versioned):
    table = versioned
    table.upsert(put(1, 1, "first"), put(2, 1, "first"))
    table.upsert(delete(1, 5))
    kept = table.load().refs["main"]
    table.upsert(delete(2, 5), delete(3, 5))
    table.command("rollback", kept)
    outcome = table.upsert(*(put(key, 3, "second") for key in (1, 2, 3)))
    assert outcome == {"inserted": 1, "updated": 1, "stale": 1}
    assert table.agreed() == [(2, 3, "second"), (3, 3, "second")]


def test_deleted_keys_follow_a_renamed_table_and_not_its_name(table, lake):
    table.upsert(put(1, 1, "first"), put(2, 1, "first"))
    table.upsert(delete(1, 5))
    renamed = Target(lake, f"{table.name}_renamed")
    lake.catalog.rename_table(("sales", table.name), ("sales", renamed.name))
    assert renamed.upsert(put(1, 2, "late")) == {"stale": 1}
    assert table.upsert(put(1, 2, "new")) == {"inserted": 1}


def test_a_key_deleted_in_one_column_does_not_hide_that_value_in_another(table):
    def load(record, key):
        return table.upsert(record, key=key)

    load(put(1, 1, "a") | {"serial": 7}, "id")
    load(delete(1, 5), "id")
    assert load(put(2, 2, "b") | {"serial": 1}, "serial") == {"inserted": 1}
