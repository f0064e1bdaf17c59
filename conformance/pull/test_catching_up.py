"""Second runs, and what they must not undo."""

import pytest

from harness.warehouse import Warehouse
from maintenance.table import Table
from pull.command import Pull, outcome_of
from pull.judging import assert_same_history


def test_a_second_run_fetches_only_what_is_new_and_swaps_once(source, copy, pull, proxy):
    source.append_ids(1, 2)
    source.append_ids(3, 4)
    source.delete_positions(1, 3)
    pull.run()
    first, had = copy.load().file, source.reachable()

    proxy.log.clear()
    assert pull.run().events["status"] == "unchanged"
    assert (proxy.log, copy.load().file) == ([], first)

    source.append_ids(5)
    source.remove_file_of(2)
    source.set_ref("later", source.delete_positions(5), "tag")
    assert pull.run().events["status"] == "caught_up"
    new = [path for path in source.reachable() - had if not path.endswith(".json")]
    assert sorted(request for request, _ in proxy.log) == sorted(f"GET /{path[5:]}" for path in new)
    assert [entry["metadata-file"] for entry in copy.load().json["metadata-log"]] == [first]
    assert_same_history(source, copy)


def test_the_copy_follows_compaction_and_expiry_at_the_source(old, lake, source, copy, pull):
    appended = source.append_each(range(6))
    pull.run()
    source.maintain()
    source.update({"action": "remove-snapshots", "snapshot-ids": appended})
    assert Pull(old, lake, "glue").run().events["status"] == "caught_up"
    assert_same_history(source, copy)
    assert (len(copy.data_files()), copy.ids()) == (1, list(range(6)))


def test_maintenance_waits_for_the_cut_over(source, copy, pull):
    source.append_each(range(6))
    assert "nunatak table resume" in pull.run(as_json=False).stdout
    compaction = copy.maintain()["compaction"]
    assert (compaction["status"], len(copy.data_files())) == ("Paused", 6)
    assert "pulled from" in compaction["message"]

    copy.command("resume")
    assert pull.attempt().events["status"] == "failed"
    copy.maintain()
    assert (len(copy.data_files()), copy.ids()) == (1, list(range(6)))


@pytest.mark.parametrize(
    "change",
    [lambda table: table.append_ids(9), lambda table: table.set_properties({"owner": "us"})],
    ids=["rows", "properties"],
)
def test_a_copy_that_has_changed_here_is_refused(source, copy, pull, change):
    source.append_ids(1)
    pull.run()
    change(copy)
    before = copy.load().file
    source.append_ids(2)
    outcome = pull.attempt()
    assert (outcome.status, copy.load().file) == (1, before)
    assert f"{copy.full_name} has changed here" in outcome.stderr


def test_a_write_here_during_a_catch_up_wins(source, copy, pull, proxy):
    source.append_ids(1)
    pull.run()
    source.append_ids(2)
    stall = proxy.stall(r"GET .*\.parquet")
    with pull.running() as process:
        stall.wait()
        copy.append_ids(9)
        stall.release()
        assert "has changed here" in outcome_of(process).events["reason"]
    assert copy.ids() == [1, 9]


def test_a_table_that_is_no_copy_of_the_source_is_refused(origin, old, lake, source, copy, pull):
    source.append_ids(1)
    Table.create(old, "own")
    Table.create(lake, "own").append_ids(7)
    outcome = pull.attempt()
    assert outcome.statuses == {"sales.events": "copied", "sales.own": "failed"}
    assert f"{lake.full_name('own')} exists here and is not a copy" in outcome.stderr

    another = Warehouse(origin)
    Table.create(another).append_ids(2)
    assert "is not a copy" in Pull(another, lake).attempt().events["reason"]
    assert (copy.ids(), Table(lake, "own").ids()) == ([1], [7])


def test_a_renamed_copy_is_left_alone_and_a_new_one_is_made(lake, source, copy, pull):
    source.append_ids(1)
    pull.run()
    lake.catalog.rename_table("sales.events", "sales.kept")
    source.append_ids(2)
    assert pull.run().events["status"] == "copied"
    kept = Table(lake, "kept")
    assert (kept.ids(), copy.ids()) == ([1], [1, 2])
    assert kept.location != copy.location
