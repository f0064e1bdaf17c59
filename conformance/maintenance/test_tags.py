"""`table tag`."""

import time

import pytest

from harness.waiting import wait_until
from maintenance.table import Table

DAY_MS = 86_400_000


@pytest.fixture
def table(lake):
    return Table.create(lake, properties={"history.expire.max-snapshot-age-ms": "1"})


def test_a_tag_pins_its_snapshot_until_it_is_removed(table):
    first, _, _ = table.append_each([1, 2, 3])
    table.command("tag", "audit", "--snapshot", first)
    table.maintain()
    metadata = table.load()
    assert metadata.json["refs"]["audit"]["type"] == "tag"
    assert list(metadata.snapshots) == [first, metadata.refs["main"]]
    assert Table(table.lake).ids("audit") == [1]

    table.command("tag", "audit", "--remove")
    table.maintain()
    assert list(table.load().snapshots) == [metadata.refs["main"]]


def test_by_default_the_current_snapshot_is_kept_for_ever_under_its_own_name(table):
    table.set_properties({"history.expire.max-ref-age-ms": "1"})
    current = table.append_ids(1)
    table.command("tag")
    table.append_ids(2)
    table.maintain()
    assert table.load().refs[f"keep-{current}"] == current


def test_the_time_to_keep_counts_from_now(table):
    change = table.change()
    change.append([{"id": 1}])
    request = change.request()
    snapshot = request["updates"][0]["snapshot"]
    snapshot["timestamp-ms"] -= 30_000
    assert table.send(request)
    before = time.time_ns() // 1_000_000
    table.command("tag", "audit", "--keep", "180d")
    after = time.time_ns() // 1_000_000 + 1
    expires = snapshot["timestamp-ms"] + table.load().json["refs"]["audit"]["max-ref-age-ms"]
    assert before <= expires - 180 * DAY_MS <= after


def test_a_tag_and_its_snapshot_go_unasked_when_the_time_is_up(lake_with):
    table = Table.create(lake_with(quiet="50ms", day=0.05))
    table.command("pause")
    first, _ = table.append_each([1, 2])
    tagged = time.monotonic()
    table.command("tag", "brief", "--snapshot", first, "--keep", "20d")
    table.command("resume")
    wait_until(lambda: first not in table.load().snapshots, "the tag to expire", timeout=20, interval=0.05)
    assert time.monotonic() - tagged >= 1
    assert list(table.load().refs) == ["main"]


def test_what_cannot_be_done_is_refused_with_its_cause(table):
    assert "snapshot" in table.refusal("tag", "empty")
    table.set_ref("staging", table.append_ids(1))
    before = table.load()
    for arguments, cause in [
        (["audit", "--snapshot", 424242], "424242"),
        (["main"], "main"),
        (["staging"], "branch"),
        (["staging", "--remove"], "no tag staging"),
        (["absent", "--remove"], "absent"),
    ]:
        assert cause in table.refusal("tag", *arguments)
    result = table.attempt("tag", "audit", "--keep", "soon")
    assert (result.returncode != 0, "soon" in result.stderr) == (True, True)
    assert table.load() == before
