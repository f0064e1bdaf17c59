"""Change events in Debezium's envelope."""

import json

import pytest

from ingest.inputs import jsonl
from ingest.target import counts, names_place

DEBEZIUM = {"debezium": "true", "key": "id"}


def event(op, lsn, ts_ms=1, **row):
    """A delete has the old row in `before`. Without an `lsn` the source is not PostgreSQL."""
    source = {"connector": "postgresql", "lsn": lsn} if lsn else {"connector": "mysql"}
    images = {"before": row, "after": None} if op == "d" else {"before": None, "after": row}
    return images | {"source": source, "op": op, "ts_ms": ts_ms}


def with_schema(payload):
    def field(name, kind, **more):
        return {"field": name, "type": kind, "optional": True, **more}

    row = [field("id", "int64"), field("name", "string")]
    source = [field("connector", "string"), field("lsn", "int64")]
    fields = [field(name, "struct", fields=row) for name in ("before", "after")]
    fields += [field("source", "struct", fields=source), field("op", "string"), field("ts_ms", "int64")]
    return {"schema": {"type": "struct", "name": "shop.Envelope", "fields": fields}, "payload": payload}


@pytest.mark.parametrize("wrap", [dict, with_schema], ids=["bare", "with its schema"])
def test_reads_creates_updates_and_deletes_are_applied(table, wrap):
    first = [event("r", 10, id=1, name="a"), event("c", 11, id=2, name="b"), event("c", 12, id=3, name="c")]
    assert counts(table.post([*map(wrap, first)], **DEBEZIUM)) == {"inserted": 3}
    update = event("u", 13, id=1, name="changed") | {"before": {"id": 1, "name": "a"}}
    second = table.post([wrap(update), wrap(event("d", 14, id=2))], **DEBEZIUM)
    assert counts(second) == {"updated": 1, "deleted": 1}
    assert table.types() == {"id": "long", "name": "string", "_cdc_position": "long"}
    assert table.query("SELECT id, name, _cdc_position FROM {table} ORDER BY id") == [
        (1, "changed", 13),
        (3, "c", 12),
    ]


def test_the_log_position_outranks_the_time_and_a_replay_revives_nothing(table):
    events = [
        event("c", 10, ts_ms=900, id=1, name="first"),
        event("u", 11, ts_ms=800, id=1, name="second"),
        event("c", 12, ts_ms=700, id=2, name="first"),
        event("d", 13, ts_ms=600, id=2),
    ]
    table.post(events[::-1], **DEBEZIUM)
    assert counts(table.post(events[::2], **DEBEZIUM)) == {"stale": 2}
    assert (table.column("id"), table.column("name")) == ([1], ["second"])


def test_without_a_log_position_the_time_is_the_cursor(table):
    newer, older = event("u", None, 2000, id=1, name="newer"), event("c", None, 1000, id=1, name="older")
    table.post([newer, older], **DEBEZIUM)
    assert (table.column("name"), table.column("_cdc_position")) == (["newer"], [2000])


def test_a_column_can_be_the_cursor(table):
    table.post(
        [event("c", 10, id=1, version=2), event("u", 11, id=1, version=1)], **DEBEZIUM, cursor="version"
    )
    assert table.column("version") == [2]


def test_the_command_skips_the_null_that_follows_a_delete(table):
    events = [event("c", 10, id=1), event("c", 11, id=2), event("d", 12, id=1), None]
    result = table.run("-", "--debezium", "--key", "id", "--json", stdin=jsonl(events))
    assert result.returncode == 0, result.stderr
    assert (json.loads(result.stdout)["inserted"], table.column("id")) == (1, [2])


@pytest.mark.parametrize(
    "bad",
    [{"id": 2}, event("x", 11, id=2), event("c", 11) | {"after": None}, event("d", 11) | {"before": None}],
    ids=["no envelope", "unknown operation", "no new row", "no old row"],
)
def test_an_event_that_cannot_be_applied_is_refused(table, bad):
    assert "line 2" in table.refuse([event("c", 10, id=1), bad], **DEBEZIUM)


def test_events_need_a_key(table):
    assert "key" in table.refuse([event("c", 10, id=1)], debezium="true")
    message = table.refuse([event("c", 10, id=1), event("d", 11, name="a")], **DEBEZIUM)
    assert names_place(message, "id", 2), message
