"""Erasure among other accounts' files, racing writers and older deletes."""

from dataclasses import replace

import pytest

from maintenance.manifests import DELETED
from maintenance.table import ID, RefusedError, Table

COLUMNS = {"id": "long", "email": "string"}


def test_a_removed_entry_is_no_way_to_read_a_file_that_the_table_never_had(lake):
    secret, prying = Table.create(lake, "secret", COLUMNS), Table.create(lake, "prying", COLUMNS)
    secret.append([{"id": 1, "email": "a"}, {"id": 3, "email": "c"}])
    [entry] = secret.files()
    prying.commit(lambda change: change.added.append(replace(entry, status=DELETED, snapshot_id=None)))

    present, absent = (prying.command("erase", "--where", f"id = {value}", "--dry-run") for value in (1, 2))
    assert present == absent
    assert present["obstacles"] == []


def test_position_deletes_over_several_files_are_refused_once_one_has_been_erased_from(lake):
    table = Table.create(lake, columns=COLUMNS)
    table.append_ids(1, 2)
    table.append_ids(3, 4)
    stale = table.change().find(lambda row: row[ID] in (1, 3))
    table.command("erase", "--where", "id = 2")

    with pytest.raises(RefusedError, match="not live"):
        table.commit(lambda change: change.delete_rows(stale))
    assert table.ids() == [1, 3, 4]


def test_a_key_goes_even_if_the_file_of_its_row_has_left_the_head(lake):
    table = Table.create(lake, columns=COLUMNS)
    table.append([{"id": 5, "email": "gone"}, {"id": 6, "email": "other"}])
    table.append([{"id": 1, "email": "low"}, {"id": 9, "email": "low"}])
    table.delete_keys({"id": 5})
    table.remove_file_of(6)
    [keys] = table.delete_files()

    assert table.command("erase", "--where", "email = 'gone'")["complete"]
    assert (table.ids(), table.delete_files(), table.store.exists(keys.path)) == ([1, 9], [], False)


def test_a_file_beside_a_table_at_a_buckets_root_is_named(lake):
    bucket = f"{lake.name}-root"
    lake.s3.create_bucket(Bucket=bucket)
    table, path = (
        Table.create(lake, columns=COLUMNS, location=f"s3://{bucket}"),
        f"s3://{bucket}/day=1/a.parquet",
    )
    table.append([{"id": 1}, {"id": 2}], path=path)
    result = table.attempt("erase", "--where", "id = 2")
    assert (result.returncode, path in result.stderr, table.ids()) == (1, True, [1])
