"""Java appends that lose a race. The client may not retry, so one that lands was merged by the server."""

import pytest

from clients.driver import CommandError
from harness.table_contents import history_of, ids_of, operations, reachable_files
from java.client import TABLE, events

NO_RETRIES = {"commit.retry.num-retries": "0"}
FOLD_MANIFESTS = {"commit.manifest.min-count-to-merge": "2"}
CONFLICT = "CommitFailedException"

MARKERS = {
    "flink": {"flink.job-id": "job", "flink.operator-id": "sink", "flink.max-committed-checkpoint-id": "7"},
    "kafka connect": {"kafka.connect.commit-id": "7", "kafka.connect.offsets.control.group": '{"0":7}'},
    "spark streaming": {"spark.sql.streaming.queryId": "query", "spark.sql.streaming.epochId": "7"},
}


@pytest.fixture
def create(java, lake):
    def with_properties(properties=None, version=2):
        java("create", properties=NO_RETRIES | {"format-version": str(version)} | (properties or {}))
        return lake.catalog.load_table(TABLE)

    return with_properties


@pytest.mark.parametrize("version", [1, 2, 3])
@pytest.mark.parametrize("style", ["fast", "merging", "transaction"])
def test_a_merged_append_survives_the_clients_clean_up(java, lake, create, version, style):
    """A merging append folds old entries into its manifest. Each style then deletes what it thinks unused."""
    table = create(FOLD_MANIFESTS, version)
    java.append(1, fast=True)
    java.append(2, fast=True)
    with java.losing_append(4, fast=style == "fast", transaction=style == "transaction"):
        java.append(3)

    assert java.ids() == ids_of(table) == [1, 2, 3, 4]
    assert reachable_files(table) <= lake.stored_files(table)
    merged = table.current_snapshot()
    assert java.ids(snapshot=merged.parent_snapshot_id) == [1, 2, 3]
    assert (merged.summary["added-records"], merged.summary["total-records"]) == ("1", "4")

    java.append(5)
    java("expire")
    assert len(history_of(table)) == 1
    assert reachable_files(table) <= lake.stored_files(table)
    assert java.ids() == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("version", [1, 2, 3])
def test_racing_first_snapshots_both_land(java, create, version):
    create(version=version)
    with java.losing_append(2):
        java.append(1)
    assert java.ids() == [1, 2]


def test_a_race_on_a_branch_leaves_main_alone(java, create):
    create(FOLD_MANIFESTS)
    java.append(1)
    java("create-branch", branch="staging")
    with java.losing_append(3, branch="staging"):
        java.append(2, branch="staging")
    assert java.ids(branch="staging") == [1, 2, 3]
    assert java.ids() == [1]


def test_folded_entries_do_not_bring_back_compacted_files(java, lake, create):
    table = create(FOLD_MANIFESTS)
    java.append(1, fast=True)
    java.append(2, fast=True)
    with java.losing_append(3):
        lake.maintain()
    assert operations(table) == ["append", "append", "replace", "append"]
    assert java.ids() == [1, 2, 3]
    assert len(java("files")) == 2


@pytest.mark.parametrize("fast", [True, False], ids=["fast", "merging"])
def test_row_ids_stay_unique_and_old_ones_keep_their_value(java, create, fast):
    table = create(FOLD_MANIFESTS, version=3)
    java.append(1, 2, fast=True)
    with java.losing_append(6, 7, fast=fast):
        java.append(3, 4, 5)
        before = java.rows(lineage=True)
    java.append(8)

    after = java.rows(lineage=True)
    assert after[:5] == before
    ids, _kinds, row_ids, last_updated = zip(*after, strict=True)
    assert ids == (1, 2, 3, 4, 5, 6, 7, 8)
    assert len(set(row_ids)) == 8
    assert max(row_ids) < table.refresh().metadata.next_row_id
    assert last_updated == (1, 1, 2, 2, 2, 3, 3, 4)


@pytest.mark.parametrize("marker", MARKERS.values(), ids=MARKERS)
def test_two_commits_of_one_checkpoint_conflict(java, lake, create, marker):
    table = create()
    java.append(1)
    with pytest.raises(CommandError, match=CONFLICT), java.losing_append(2, summary=marker):
        java.append(2, summary=marker)
    assert java.ids() == [1, 2]
    assert reachable_files(table) <= lake.stored_files(table)


def test_an_append_that_lost_to_a_delete_conflicts(java, create):
    create(FOLD_MANIFESTS | {"nunatak.merge-appends": "true"})
    java.append(1)
    [first] = java("files")
    with pytest.raises(CommandError, match=CONFLICT), java.losing_append(2):
        java("delete-file", path=first)
    assert java.ids() == []


def test_racing_upserts_conflict(java, create):
    create()
    java("set-key", column="id")
    with pytest.raises(CommandError, match=CONFLICT), java.losing_append(1):
        java("write", rows=[(1, "winner")])
    assert java.rows() == [(1, "winner")]


def test_with_merging_off_only_the_clients_own_retry_lands(java, create):
    table = create({"nunatak.merge-appends": "false"})
    with pytest.raises(CommandError, match=CONFLICT), java.losing_append(9):
        java.append(1)

    table.refresh().transaction().set_properties({"commit.retry.num-retries": "1"}).commit_transaction()
    with java.losing_append(3):
        java.append(2)
    assert java.rows() == events(1, 2, 3)
