"""A commit by any protocol makes a table due."""

import pytest

from harness.protocols import Caller
from harness.server import Server
from harness.table_contents import append_each, data_files, ids_of, operations
from harness.waiting import wait_until
from harness.warehouse import Warehouse


@pytest.fixture(scope="module")
def eager_server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server"), config='[maintenance]\nquiet = "1s"') as server:
        yield server


def test_a_table_is_compacted_expired_and_cleaned_up_unasked(eager_server, protocol):
    lake = Warehouse(eager_server)
    table = Caller(lake).create(protocol)
    table.transaction().set_properties({"history.expire.max-snapshot-age-ms": "1"}).commit_transaction()
    append_each(table, range(4))
    small_files = data_files(table)
    append_each(table, [4])
    wait_until(lambda: not small_files & lake.stored_files(table), "compaction, expiry and clean-up")
    assert operations(table) == ["replace"]
    append_each(table, [5])
    assert ids_of(table) == list(range(6))
