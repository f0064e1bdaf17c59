"""`table maintain --dry-run`, `table jobs`, and the verdict of `table show`."""

import pytest

from harness.waiting import wait_until
from harness.warehouse import Warehouse
from maintenance.racing import slow_table, while_compacting
from maintenance.table import Table

JOBS = {"compaction", "record_expiry", "expiry", "orphans"}
EXPIRE_AT_ONCE = {"history.expire.max-snapshot-age-ms": "1"}


@pytest.fixture
def table(lake):
    return Table.create(lake)


def append_damaged_file(table):
    change = table.change()
    change.append([{"id": 99}])
    [entry] = change.added
    table.store.put(entry.path, bytes(entry.file["file_size_in_bytes"]))
    assert table.send(change.request())
    return entry


def test_maintain_reports_every_job(table):
    table.append_each([1, 2])
    report = table.maintain()
    statuses = {job: outcome["status"] for job, outcome in report.items()}
    assert statuses == dict.fromkeys(JOBS, "Successful") | {"record_expiry": "Disabled"}
    assert report["compaction"].keys() == {"status", "last_run", "message"}
    assert table.command("show")["jobs"] == report


def test_a_dry_run_says_what_would_happen_and_changes_nothing(lake):
    def state():
        return table.load(), table.stored(), table.command("jobs"), table.command("show")

    table = Table.create(lake, properties=EXPIRE_AT_ONCE)
    table.append_each([1, 2, 3])
    table.delete_keys({"id": 2})
    before = state()
    report = table.command("maintain", "--dry-run")
    assert report.keys() == JOBS
    assert report["compaction"]["message"].startswith("would compact 2 small files, 1 file with deletes")
    assert report["expiry"]["message"].startswith("would expire 3 snapshots")
    assert "would" in lake.server.cli("table", "maintain", table.full_name, "--dry-run").stdout
    assert state() == before


def test_history_has_the_runs_that_did_something_newest_first_and_survives_a_crash(new_server):
    lake = Warehouse(new_server(config='[maintenance]\nquiet = "1h"'))
    table = Table.create(lake)
    table.append_ids(1)
    table.maintain()
    assert table.command("jobs") == {"running": None, "history": []}

    table.append_ids(2)
    table.maintain()
    table.set_properties(EXPIRE_AT_ONCE)
    table.maintain()
    table.maintain()
    jobs = table.command("jobs")
    assert [run["job"] for run in jobs["history"]] == ["expiry", "compaction"]
    for run in jobs["history"]:
        assert run.keys() == {"job", "time", "seconds", "trigger", "status", "reason", "summary", "problems"}
        assert (run["trigger"], run["status"], bool(run["problems"])) == ("request", "Successful", False)
        assert run["time"] and run["reason"] and run["summary"] and 0 <= run["seconds"] < 60
    assert "compaction" in lake.server.cli("table", "jobs", table.full_name).stdout

    lake.server.kill()
    lake.server.start()
    assert table.command("jobs") == jobs


def test_a_background_run_is_recorded_as_scheduled(lake_with):
    table = Table.create(lake_with(quiet="50ms"))
    table.append_each(range(5))
    [run] = wait_until(lambda: table.command("jobs")["history"], "a run", timeout=20)
    assert (run["job"], run["trigger"], run["status"]) == ("compaction", "schedule", "Successful")


def test_a_running_job_shows_its_progress(lake):
    table = slow_table(lake)
    with while_compacting(table) as progress:
        assert progress.keys() == {"job", "done", "total"}
        assert 0 <= progress["done"] <= progress["total"]
    assert table.command("jobs")["running"] is None


def test_the_verdict_follows_the_table(table):
    def shown():
        reply = table.command("show")
        return reply["health"]["verdict"], reply["delete_files"], reply["manifests"]

    assert shown() == ("healthy", 0, 0)
    table.append_each(range(6))
    table.delete_keys({"id": 1})
    assert shown() == ("needs maintenance", 1, 7)
    assert table.command("show")["small_files"] == 6
    assert any("small" in reason for reason in table.command("show")["health"]["reasons"])
    assert "needs maintenance" in table.lake.server.cli("table", "show", table.full_name).stdout
    table.command("pause")
    assert shown()[0] == "paused"
    table.command("resume")
    table.maintain()
    assert shown()[:2] == ("healthy", 0)


def test_a_failure_names_its_file_until_a_run_succeeds(table):
    table.append_ids(1)
    damaged = append_damaged_file(table)
    assert table.attempt("maintain").returncode == 1
    [run] = table.command("jobs")["history"]
    assert (run["job"], run["status"]) == ("compaction", "Failed")
    assert any(damaged.path in problem for problem in run["problems"])
    health = table.command("show")["health"]
    assert health["verdict"] == "failing"
    assert any("compaction" in reason for reason in health["reasons"])

    table.commit(
        lambda change: change.remove(next(each for each in table.files() if each.path == damaged.path))
    )
    table.maintain()
    assert table.command("show")["health"]["verdict"] == "healthy"
