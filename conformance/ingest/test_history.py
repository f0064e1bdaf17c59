"""Deleted keys and staging branches when a table's history is rolled back or cut."""

import pytest

from ingest.target import VERSIONED, delete, put


def keep_only_heads(table):
    metadata = table.load()
    others = [number for number in metadata.snapshots if number not in metadata.refs.values()]
    table.update({"action": "remove-snapshots", "snapshot-ids": others})


@pytest.mark.parametrize("undone", ["delete", "overwrite"])
def test_a_rollback_still_holds_for_deleted_keys_after_expiry(versioned, undone):
    table = versioned
    table.upsert(put(1, 1, "first"), put(2, 1, "first"), delete(1, 5))
    kept = table.load().refs["main"]
    table.upsert(delete(2, 5), mode="upsert" if undone == "delete" else "overwrite")
    table.command("rollback", kept)
    table.append([{"id": 3, "version": 1, "name": "theirs"}])
    keep_only_heads(table)
    assert table.upsert(put(1, 3, "late"), put(2, 3, "second")) == {"updated": 1, "stale": 1}
    assert table.ids() == [2, 3]


def test_a_branch_keeps_its_own_deleted_keys_after_expiry(table):
    table.upsert(put(1, 1, "first"))
    table.upsert(delete(1, 5), branch="staging")
    table.post([{"id": 2, "version": 1, "name": "plain"}], mode="append", branch="staging")
    keep_only_heads(table)
    assert table.upsert(put(1, 3, "late"), branch="staging") == {"stale": 1}


def test_a_table_with_a_hadoop_location_remembers_deleted_keys(new_table, lake):
    bucket = f"{lake.name}-hadoop"
    lake.s3.create_bucket(Bucket=bucket)
    table = new_table(VERSIONED, location=f"s3a://{bucket}/events")
    table.upsert(delete(1, 5))
    assert table.upsert(put(1, 3, "late")) == {"stale": 1}


def test_publishing_does_not_undo_a_rollback(table):
    first = table.post([{"id": 1}])["snapshot_id"]
    table.post([{"id": 2}])
    table.post([{"id": 3}], branch="staging")
    table.command("rollback", first)
    assert "main" in table.refusal("publish", "staging")
    assert table.ids() == [1]


def test_an_overwrite_from_before_the_branch_does_not_let_it_replace_main(table):
    table.set_ref("audit", table.post([{"id": 1}], mode="overwrite")["snapshot_id"], "tag")
    table.post([{"id": 2}], branch="staging")
    table.post([{"id": 3}])
    table.post([{"id": 4}])
    keep_only_heads(table)
    assert "main" in table.refusal("publish", "staging")
    assert table.ids() == [1, 3, 4]
