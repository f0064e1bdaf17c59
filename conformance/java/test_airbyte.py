"""Airbyte's syncs on REST and on Glue. DuckDB, which always reads through REST, is the second judge."""

import pytest

from harness.duck import duckdb_on_catalog
from java.airbyte import STAGING, Sync
from java.client import TABLE, events, glue_properties


@pytest.fixture(params=["rest", "glue"])
def java(request, library, lake, bucket, rest_properties):
    glue = glue_properties(lake.server, lake.name, f"s3://{bucket}/warehouse")
    with library.connected(glue if request.param == "glue" else rest_properties):
        yield library


@pytest.fixture
def published(java, lake):
    def rows():
        with duckdb_on_catalog(lake.server, lake.name) as duck:
            seen = sorted(duck.execute(f"FROM lake.{TABLE}").fetchall())
        assert java.rows() == seen
        return seen

    return rows


def test_append_syncs_reach_main_only_when_they_finish(java, published):
    Sync(java).run(events(1, 2), events(3))
    second = Sync(java)
    second.flush(events(3, 4))
    assert java.ids(branch=STAGING) == [1, 2, 3, 3, 4]
    assert published() == events(1, 2, 3)

    second.finish()
    assert published() == events(1, 2, 3, 3, 4)
    assert java("describe")["refs"] == ["main"]


def test_a_sync_carries_on_from_a_failed_one(java, published):
    Sync(java).flush(events(1))
    assert java.rows() == []
    Sync(java).run(events(2))
    assert published() == events(1, 2)


def test_an_overwrite_sync_removes_earlier_generations_even_when_compacted(java, lake, published):
    Sync(java).run(events(1), events(2))
    lake.maintain()
    assert len(java("files")) == 1
    Sync(java).run(events(3))
    Sync(java, generation=1, overwrite=True).run(events(4), events(5))
    assert published() == events(4, 5)


def test_maintenance_in_the_middle_of_an_overwrite_sync_loses_nothing(java, lake, published):
    Sync(java).run(events(1), events(2))
    sync = Sync(java, generation=1, overwrite=True)
    sync.flush(events(3))
    sync.flush(events(4))
    lake.maintain()
    sync.finish()
    assert published() == events(3, 4)


def test_dedup_syncs_keep_the_last_row_of_each_key(java, lake, published):
    Sync(java, key="id").run([(1, "old"), (2, "old"), (3, "old"), (1, "repeated")])
    assert published() == [(1, "repeated"), (2, "old"), (3, "old")]

    second = Sync(java, key="id")
    second.flush([(2, "new"), (4, "new")], deleted=[(3, "old")])
    second.finish()
    kinds = {kind for deletes in java("files").values() for kind in deletes}
    assert kinds == {"EQUALITY_DELETES", "POSITION_DELETES"}
    lake.maintain()
    assert published() == [(1, "repeated"), (2, "new"), (4, "new")]


def test_a_changed_key_applies_to_later_syncs(java, lake, published):
    Sync(java, key="id").run([(1, "a"), (2, "b")], [(2, "c")])
    Sync(java, key="kind").run([(3, "a"), (2, "d")])
    assert lake.catalog.load_table(TABLE).schema().identifier_field_names() == {"kind"}
    assert published() == [(2, "c"), (2, "d"), (3, "a")]


def test_an_empty_stream_makes_keeps_or_empties_the_table(java, published):
    Sync(java).run()
    assert published() == []
    Sync(java).run(events(1))
    Sync(java).run([])
    assert published() == events(1)
    Sync(java, generation=1, overwrite=True).run()
    assert published() == []


def test_the_connection_check_leaves_nothing_behind(java, lake):
    java("create-namespace", name="airbyte_test")
    probe = {"table": "airbyte_test.probe"}
    java("create", **probe)
    java.append(1, **probe)
    bucket, folder = lake.catalog.load_table(probe["table"]).location().removeprefix("s3://").split("/", 1)
    assert lake.s3.list_objects_v2(Bucket=bucket, Prefix=folder)["KeyCount"] > 0

    java("purge", **probe)
    assert lake.catalog.list_tables("airbyte_test") == []
    assert lake.s3.list_objects_v2(Bucket=bucket, Prefix=folder)["KeyCount"] == 0
