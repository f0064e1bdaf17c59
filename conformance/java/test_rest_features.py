"""The optional parts of the REST protocol, as Iceberg's Java library uses them."""

import pytest

from clients.driver import CommandError
from harness.table_contents import ids_of, snapshot_ids
from java.client import TABLE, events

OTHER = "sales.other"


def test_remote_signing_writes_reads_and_deletes_without_keys(library, lake, rest_properties):
    with library.connected(rest_properties | {"header.X-Iceberg-Access-Delegation": "remote-signing"}):
        library("create")
        file_access = library("describe")["io"]
        assert file_access["s3.remote-signing-enabled"] == "true"
        assert "s3.access-key-id" not in file_access

        library.append(1)
        [first] = library("files")
        assert library.ids() == [1]
        library("delete-file", path=first)
        library.append(2)
        library("expire")

    table = lake.catalog.load_table(TABLE)
    assert ids_of(table) == [2]
    assert first not in lake.stored_files(table)


@pytest.fixture
def planned(library, rest_properties):
    with library.connected(rest_properties | {"scan-planning-mode": "server"}):
        library("create")
        assert library("describe")["scan"] == "RESTTableScan"
        yield library


def test_server_side_planning_prunes_files_and_travels_in_time(planned, lake):
    assert planned.ids() == []
    planned.append(1, 2)
    planned.append(3, 4)
    assert planned.ids() == [1, 2, 3, 4]
    assert planned.ids(min_id=4) == [4]
    assert len(planned("files", min_id=4)) == 1
    assert planned.ids(snapshot=snapshot_ids(lake.catalog.load_table(TABLE))[0]) == [1, 2]


def test_server_side_planning_attaches_the_deletes_that_apply(planned):
    planned("set-key", column="id")
    planned("write", rows=[(1, "old"), (2, "old"), (1, "repeated")])
    planned("write", rows=[(2, "new")])
    assert planned.rows() == [(1, "repeated"), (2, "new")]
    assert sorted(map(sorted, planned("files").values())) == [[], ["EQUALITY_DELETES", "POSITION_DELETES"]]


def test_a_transaction_changes_both_tables_or_neither(java):
    java("create")
    java("create", table=OTHER, properties={"nunatak.merge-appends": "false"})
    writes = [{"table": TABLE, "rows": events(1)}, {"table": OTHER, "rows": events(2)}]
    java("write-together", writes=writes)
    assert (java.ids(), java.ids(table=OTHER)) == ([1], [2])

    with pytest.raises(CommandError, match="CommitFailedException"):
        java("write-together", writes=writes, rival={"table": OTHER, "rows": events(3)})
    assert (java.ids(), java.ids(table=OTHER)) == ([1], [2, 3])
