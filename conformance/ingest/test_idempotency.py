"""A load that is sent again with its idempotency key lands once."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from ingest.target import KEYED, put

RECORDS = [{"id": 1}, {"id": 2}]


def outcome(reply):
    return {name: value for name, value in reply.items() if name not in ("seconds", "replayed")}


@pytest.fixture
def once(table):
    return {"idempotency_key": f"first load of {table.name}"}


@pytest.mark.parametrize("options", [{"mode": "append"}, {"mode": "overwrite"}, KEYED], ids=str)
def test_a_replay_gives_the_first_answer_and_undoes_nothing(table, once, options):
    first = table.post([put(1, 1, "first")], **options, **once)
    table.post([put(1, 1, "later")], **options)
    with table.unchanged():
        again = table.post([put(1, 1, "first")], **options, **once)
    assert (first["replayed"], again["replayed"]) == (False, True)
    assert outcome(again) == outcome(first)


def test_a_key_outlives_a_crash_and_its_snapshot(table, once):
    first = table.post(RECORDS, **once)
    table.crash()
    assert table.post(RECORDS, **once)["replayed"]
    table.post([{"id": 3}])
    table.compact_and_expire()
    again = table.post(RECORDS, **once)
    assert (again["replayed"], outcome(again), table.ids()) == (True, outcome(first), [1, 2, 3])


def test_a_key_is_refused_with_another_body(table, once):
    table.post(RECORDS, **once)
    assert "idempotency" in table.refuse([{"id": 1}, {"id": 3}], **once).lower()


def test_a_body_lands_again_with_another_key_or_none(table, once):
    replies = [table.post(RECORDS, **key) for key in (once, {"idempotency_key": table.name}, {}, {})]
    assert ([reply["replayed"] for reply in replies], table.ids()) == ([False] * 4, [1] * 4 + [2] * 4)


def test_a_failed_load_or_a_dry_run_does_not_use_up_the_key(new_table, once):
    table = new_table({"id": "long"})
    table.refuse([{"id": "many"}], **once)
    table.post(RECORDS, dry_run="true", **once)
    assert (table.post(RECORDS, **once)["replayed"], table.ids()) == (False, [1, 2])


def test_copies_that_race_land_once(table, once):
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda _: table.post(RECORDS, **once), range(8)))
    assert sorted(reply["replayed"] for reply in replies) == [False] + [True] * 7
    assert {reply["snapshot_id"] for reply in replies} == set(table.load().snapshots)
    assert table.ids() == [1, 2]
