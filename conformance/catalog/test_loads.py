"""ETags, trimmed replies and metrics reports."""

import requests

from harness.catalog import error_of
from harness.commits import LightWriter
from harness.protocols import TABLES
from harness.table_contents import append_each
from wire.policies import allow

EVENTS_PATH = f"{TABLES}/events"


def load(rest, etag=None, query=""):
    return requests.get(
        f"{rest.base_url}/{EVENTS_PATH}{query}", headers=rest.headers | {"If-None-Match": etag}
    )


def test_an_etag_holds_until_a_commit_by_any_protocol(root, rest, protocol):
    table = root.create(protocol)
    etag = load(rest).headers["ETag"]
    unchanged = load(rest, etag)
    assert (unchanged.status_code, unchanged.content) == (304, b"")

    append_each(table, [1])
    changed = load(rest, etag)
    assert changed.json()["metadata-location"] == table.metadata_location
    assert load(rest, changed.headers["ETag"]).status_code == 304


def test_an_etag_fits_neither_a_fuller_reply_nor_a_new_table_of_that_name(lake, rest):
    append_each(lake.create_table(), [1, 2])
    trimmed = load(rest, query="?snapshots=refs")
    full = load(rest, trimmed.headers["ETag"])
    assert [len(reply.json()["metadata"]["snapshots"]) for reply in (trimmed, full)] == [1, 2]

    lake.catalog.drop_table("sales.events")
    append_each(lake.create_table(), [1, 2])
    assert load(rest, full.headers["ETag"]).status_code == 200


def test_an_etag_is_no_right_to_the_table(lake, rest, add_caller):
    lake.create_table()
    outsider = add_caller(allow("s3tables:GetTableBucket"))
    assert load(outsider.rest, load(rest).headers["ETag"]).status_code == 403


def test_a_commits_reply_can_leave_out_the_history(lake, rest):
    table = lake.create_table()
    tagged, _ = append_each(table, [1, 2])
    table.manage_snapshots().create_tag(tagged, "start").commit()
    request = LightWriter(lake.server, table).append_request(3)
    metadata = rest.post(f"{EVENTS_PATH}?snapshots=refs", request)["metadata"]
    assert {each["snapshot-id"] for each in metadata["snapshots"]} == {
        tagged,
        metadata["current-snapshot-id"],
    }
    assert len(table.refresh().snapshots()) == 3


def test_a_metrics_report_is_taken_for_a_table_that_exists(lake, rest):
    lake.create_table()
    report = {
        "report-type": "commit-report",
        "table-name": "sales.events",
        "snapshot-id": 1,
        "sequence-number": 1,
        "operation": "append",
        "metrics": {},
    }
    assert rest.send("POST", f"{EVENTS_PATH}/metrics", report).status_code == 204
    assert error_of(rest.send("POST", f"{TABLES}/missing/metrics", report)) == (404, "NoSuchTableException")
