"""Finds a table's head in a catalog's reply. Parsing all of it would make the client the limit."""

import json
import re
from typing import Any

from catalog_bench.append import Head

CURRENT = re.compile(rb'"current-snapshot-id":(\d+)')
LAST_SEQUENCE_NUMBER = re.compile(rb'"last-sequence-number":(\d+)')


def head_of(reply: bytes) -> Head:
    return _scan(reply) or _parse(reply)


def _scan(reply: bytes) -> Head | None:
    """Succeeds if the JSON is compact and the head is the last snapshot, as is usual."""
    inside = reply.rfind(b'"manifest-list":')
    if inside < 0:
        return None
    start = reply.rfind(b"},{", 0, inside) + 2
    start = max(start, reply.rfind(b"[{", start, inside) + 1)
    end = reply.find(b"}]", inside) + 1
    current, last = (
        pattern.search(reply, 0, 4096) or pattern.search(reply, end)
        for pattern in (CURRENT, LAST_SEQUENCE_NUMBER)
    )
    try:
        snapshot = json.loads(reply[start:end])
    except ValueError:
        return None
    if not (current and last and snapshot.get("snapshot-id") == int(current[1])):
        return None
    return _head(snapshot, int(last[1]))


def _parse(reply: bytes) -> Head:
    metadata = json.loads(reply)["metadata"]
    for snapshot in metadata.get("snapshots", []):
        if snapshot["snapshot-id"] == metadata["current-snapshot-id"]:
            return _head(snapshot, metadata["last-sequence-number"])
    return Head()


def _head(snapshot: dict[str, Any], last_sequence_number: int) -> Head:
    rows = int(snapshot["summary"]["total-records"])
    return Head(snapshot["snapshot-id"], snapshot["manifest-list"], last_sequence_number, rows)
