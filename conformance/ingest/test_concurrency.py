"""Many small posts at once, other writers beside them, and crashes."""

import itertools
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import requests

from harness.waiting import wait_until
from ingest.target import counts, message_of, names_place, put

CLIENTS = 16
POSTS = 96


def at_once(call, count=POSTS):
    with ThreadPoolExecutor(CLIENTS) as pool:
        return list(pool.map(call, range(count)))


def test_small_posts_share_commits_and_each_gets_its_own_answer(new_table):
    table = new_table({"id": "long"})
    replies = at_once(lambda number: table.post([{"id": number}] * (1 + number % 3)))
    assert [counts(reply) for reply in replies] == [{"inserted": 1 + number % 3} for number in range(POSTS)]
    assert Counter(table.column("id")) == {number: 1 + number % 3 for number in range(POSTS)}

    snapshots = table.load().snapshots
    assert len(snapshots) < POSTS
    assert {reply["snapshot_id"] for reply in replies} == set(snapshots)
    held = {snapshot: set(table.ids(snapshot)) for snapshot in snapshots}
    assert all(number in held[reply["snapshot_id"]] for number, reply in enumerate(replies))


def test_a_bad_post_fails_alone(new_table):
    def post(number):
        bad = [{"id": -1, "amount": "many", "unwanted": 1}] if number % 4 == 0 else []
        return table.try_post([{"id": number, "amount": 1}, *bad])

    table = new_table({"id": "long", "amount": "long"})
    replies = at_once(post)
    good = [number for number in range(POSTS) if number % 4]
    assert [number for number, reply in enumerate(replies) if reply.status_code == 200] == good
    assert all(names_place(message_of(reply), "amount", 2) for reply in replies[::4])
    assert table.tuples() == [(number, 1) for number in good]
    wait_until(
        lambda: not {path for path in table.stored() if "/data/" in path} - table.reachable(), "clean-up"
    )


def test_posts_that_race_to_create_the_table_and_add_columns_all_land(table):
    replies = at_once(lambda number: table.post([{"id": number, f"c{number % 4}": number}]), 2 * CLIENTS)
    assert any(reply["created"] for reply in replies)
    empty = {f"c{column}": None for column in range(4)}
    expected = [empty | {"id": number, f"c{number % 4}": number} for number in range(2 * CLIENTS)]
    assert table.arrow().sort_by("id").to_pylist() == expected


def test_posts_that_race_to_give_a_new_column_two_types_lose_no_value(new_table):
    table = new_table({"id": "long"})
    values = [number if number % 2 else f"text {number}" for number in range(2 * CLIENTS)]
    replies = at_once(lambda number: table.try_post([{"id": number, "value": values[number]}]), len(values))
    assert all("value" in message_of(reply) for reply in replies if not reply.ok)
    landed = [(number, str(values[number])) for number, reply in enumerate(replies) if reply.ok]
    assert len(landed) >= CLIENTS
    assert [(number, str(value)) for number, value in table.tuples()] == landed


def test_racing_upserts_of_one_key_insert_it_once(versioned):
    outcomes = at_once(lambda number: versioned.upsert(put(1, number * 37 % POSTS, "racer")))
    assert sum(outcome.get("inserted", 0) for outcome in outcomes) == 1
    assert versioned.agreed() == [(1, POSTS - 1, "racer")]
    assert len(versioned.load().snapshots) < POSTS


def test_upserts_race_another_writer_and_compaction(versioned):
    def upsert():
        for turn in range(1, turns + 1):
            assert table.upsert(put(1, turn, "ours"), put(2, turn, "ours")) == {"updated": 2}

    def append():
        for key in range(10, 15):
            table.append([{"id": key, "version": 0, "name": "theirs"}])

    table, turns = versioned, 25
    table.upsert(*(put(key, 0, "ours") for key in (1, 2, 3)))
    with ThreadPoolExecutor(2) as pool:
        writers = [pool.submit(upsert), pool.submit(append)]
        while not all(writer.done() for writer in writers):
            # A compaction may lose to the writers.
            table.attempt("maintain")
    for writer in writers:
        writer.result()
    theirs = [(key, 0, "theirs") for key in range(10, 15)]
    assert table.agreed() == [(1, turns, "ours"), (2, turns, "ours"), (3, 0, "ours"), *theirs]


def test_acknowledged_posts_survive_a_kill_and_the_others_can_be_sent_again(new_table):
    def post(number):
        return table.post([{"id": number}] * 2, idempotency_key=f"{table.name} {number}")

    def post_until_killed():
        for number in numbers:
            try:
                post(number)
            except requests.RequestException:
                return number
            acknowledged.append(number)

    table, numbers, acknowledged = new_table({"id": "long"}), itertools.count(), []
    with ThreadPoolExecutor(CLIENTS) as pool:
        clients = [pool.submit(post_until_killed) for _ in range(CLIENTS)]
        try:
            wait_until(lambda: len(acknowledged) >= POSTS, "acknowledgements", timeout=30, interval=0.01)
        finally:
            table.lake.server.kill()
    table.lake.server.start()
    unanswered = [client.result() for client in clients]

    stored = Counter(table.ids())
    assert set(acknowledged) <= set(stored) <= {*acknowledged, *unanswered}
    assert set(stored.values()) == {2}
    assert [post(number)["replayed"] for number in unanswered] == [number in stored for number in unanswered]
    assert Counter(table.column("id")) == dict.fromkeys([*acknowledged, *unanswered], 2)
