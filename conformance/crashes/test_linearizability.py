"""Concurrent histories on keys and table pointers, across kills of one server."""

import os
from dataclasses import replace

import pytest

from crashes.history import EMPTY, Operation, rejected
from crashes.racers import CONFIG, race, summary
from harness.server import Server


def race_across_kills(folder, seed, kills):
    with Server(folder, config=CONFIG) as server:

        def kill(_random):
            server.kill()
            server.start()

        return race([server], kill, kills, seed)


@pytest.fixture(scope="module")
def history(tmp_path_factory, seed):
    return race_across_kills(tmp_path_factory.mktemp("server"), seed, 4)


def on_tables(history, wanted):
    return [each for each in history if each.register.startswith("t") == wanted]


def test_a_history_across_kills_is_linearizable(history):
    assert rejected(history) == {}
    for tables in (False, True):
        swaps = {each.outcome for each in on_tables(history, tables) if each.kind == "swap"}
        assert swaps >= {"ok", "refused"}


@pytest.mark.parametrize("tables", [False, True], ids=["key", "table"])
def test_a_doctored_history_is_rejected(history, tables):
    winner = next(
        each
        for each in on_tables(history, tables)
        if (each.kind, each.outcome) == ("swap", "ok") and each.expected != EMPTY
    )
    own = [each for each in history if each.register == winner.register]
    stale_read = replace(winner, kind="read", value=winner.expected, start=winner.end + 1, end=winner.end + 2)
    second_winner = replace(winner, value="another")
    assert rejected(own) == {}
    assert rejected([*own, stale_read]) == {winner.register: "Illegal"}
    assert rejected([*own, second_winner]) == {winner.register: "Illegal"}


@pytest.mark.parametrize(
    ("reads", "is_legal"), [("aa", True), ("ab", True), ("bb", True), ("ba", False), ("ac", False)]
)
def test_a_write_with_no_answer_happens_once_or_never(reads, is_legal):
    history = [Operation("key", "write", "a", 0, 1, outcome="ok"), Operation("key", "write", "b", 2)]
    history += [
        Operation("key", "read", value, 10 * n, 10 * n + 1, outcome="ok") for n, value in enumerate(reads, 1)
    ]
    assert (rejected(history) == {}) == is_legal


@pytest.mark.long
@pytest.mark.timeout(0)
def test_a_history_across_many_kills_is_linearizable(tmp_path, seed):
    history = race_across_kills(tmp_path, seed, int(os.environ.get("FAULTS", "200")))
    print(summary(history))
    assert rejected(history) == {}
