"""Loading to a staging branch, and publishing it."""

import pytest

from ingest.target import delete, message_of, put


def test_main_is_left_alone_until_the_branch_is_published(table):
    main = table.post([{"id": 1}])["snapshot_id"]
    table.post([{"id": 2}], branch="staging")
    staged = table.post([{"id": 3}], branch="staging")["snapshot_id"]
    assert table.load().refs == {"main": main, "staging": staged}
    assert (table.agreed(), table.tuples("staging")) == ([(1,)], [(1,), (2,), (3,)])

    table.command("publish", "staging")
    assert (table.load().refs, table.agreed()) == ({"main": staged}, [(1,), (2,), (3,)])


def test_a_load_to_a_branch_can_create_the_table(table):
    assert table.post([{"id": 1}], branch="staging")["created"]
    assert (list(table.load().refs), table.tuples()) == (["staging"], [])
    assert table.try_publish("staging").status_code == 200
    assert (list(table.load().refs), table.agreed()) == (["main"], [(1,)])


def test_a_branchs_deletes_count_on_main_once_it_is_published(versioned):
    table = versioned
    table.upsert(put(1, 1, "first"), put(2, 1, "first"), delete(3, 5))
    staged = table.upsert(
        put(1, 2, "second"), delete(2, 5), put(3, 4, "late"), delete(4, 5), branch="staging"
    )
    assert staged == {"updated": 1, "deleted": 1, "stale": 2}
    assert table.upsert(put(2, 3, "late"), put(4, 3, "late"), dry_run="true") == {"inserted": 1, "updated": 1}
    assert table.agreed() == [(1, 1, "first"), (2, 1, "first")]

    table.command("publish", "staging")
    assert table.upsert(*(put(key, 3, "late") for key in (2, 3, 4))) == {"stale": 3}
    assert table.agreed() == [(1, 2, "second")]


def test_an_abandoned_branch_leaves_no_deletes_behind(table):
    table.upsert(put(1, 1, "first"))
    table.upsert(delete(1, 5), delete(2, 5), branch="staging")
    table.remove_ref("staging")
    late = [put(1, 2, "second"), put(2, 2, "second")]
    assert table.upsert(*late, branch="staging") == table.upsert(*late) == {"inserted": 1, "updated": 1}


@pytest.mark.parametrize("write", ["load", "append", "delete"])
def test_publishing_is_refused_if_it_would_undo_a_write_to_main(table, write):
    table.post([{"id": 1}, {"id": 2}])
    table.post([{"id": 3}], branch="staging")
    {
        "load": lambda: table.post([{"id": 4}]),
        "append": lambda: table.append_ids(4),
        "delete": lambda: table.delete_positions(1),
    }[write]()
    with table.unchanged():
        assert "main" in message_of(table.try_publish("staging"))
        assert "main" in table.refusal("publish", "staging")


def test_a_write_to_main_is_not_hidden_by_compaction_and_expiry(table):
    table.post([{"id": 1}])
    table.post([{"id": 2}], branch="staging")
    written = table.post([{"id": 3}])["snapshot_id"]
    table.maintain()
    table.update({"action": "remove-snapshots", "snapshot-ids": [written]})
    assert "main" in table.refusal("publish", "staging")
    assert table.ids() == [1, 3]


def test_a_compaction_of_main_does_not_stand_in_the_way(table):
    for key in (1, 2):
        table.post([{"id": key}])
    table.post([{"id": 3}], branch="staging")
    table.maintain()
    assert len(table.data_files()) == 1
    table.command("publish", "staging")
    assert table.agreed() == [(1,), (2,), (3,)]


def test_a_branch_that_holds_an_overwrite_replaces_whatever_main_has(table):
    table.post([{"id": 1}])
    table.post([{"id": 2}], branch="staging", mode="overwrite")
    table.post([{"id": 3}], branch="staging")
    table.post([{"id": 4}])
    table.command("publish", "staging")
    assert (list(table.load().refs), table.agreed()) == (["main"], [(2,), (3,)])


def test_an_upsert_on_a_branch_is_not_taken_for_an_overwrite(table):
    table.upsert(put(1, 1, "first"))
    table.upsert(put(1, 2, "staged"), branch="staging")
    table.upsert(put(2, 1, "first"))
    assert "main" in table.refusal("publish", "staging")


def test_only_a_branch_besides_main_can_be_published_and_a_tag_takes_no_load(table):
    table.set_ref("audit", table.post([{"id": 1}])["snapshot_id"], "tag")
    with table.unchanged():
        for name in ("missing", "main", "audit"):
            assert name in message_of(table.try_publish(name))
    assert "audit" in table.refuse([{"id": 2}], branch="audit")
