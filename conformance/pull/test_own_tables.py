"""Pulling what only another Nunatak has: deleted keys, and the companions of keyed tables."""

from ingest.target import Target, delete, put
from keyed.points import is_served, keyed_table


def test_deleted_keys_come_along_and_catch_up(old, lake, pull):
    source, copy = Target(old), Target(lake)
    source.upsert(put(1, 1, "first"), put(2, 1, "first"), delete(1, 5))
    source.append([{"id": 3, "version": 1, "name": "theirs"}])
    counted = pull.run("--dry-run").events["files"]
    assert pull.run().events["files"] == counted
    source.upsert(delete(2, 5))
    assert [pull.run().events["status"] for _ in range(2)] == ["caught_up", "unchanged"]

    assert source.location not in str(copy.load().json)
    assert copy.upsert(put(1, 3, "late"), put(2, 3, "late")) == {"stale": 2}
    assert copy.ids() == [3]


def test_a_companion_is_skipped(old, pull):
    assert is_served(keyed_table(old))
    assert pull.run().statuses == {"sales.events": "copied", "sales.events__keyed": "skipped"}
