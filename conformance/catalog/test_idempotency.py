import secrets
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import requests

from harness.protocols import TABLES
from harness.warehouse import EVENTS, Warehouse
from wire.policies import allow

CREATE = ("POST", TABLES, {"name": "events", "schema": EVENTS.model_dump()})
OLD, NEW = ({"namespace": ["sales"], "name": name} for name in ("events", "renamed"))
UPGRADE = {
    "requirements": [{"type": "assert-default-sort-order-id", "default-sort-order-id": 0}],
    "updates": [
        {
            "action": "add-sort-order",
            "sort-order": {
                "order-id": 1,
                "fields": [
                    {"source-id": 1, "transform": "identity", "direction": "asc", "null-order": "nulls-first"}
                ],
            },
        },
        {"action": "set-default-sort-order", "sort-order-id": -1},
    ],
}
# Each would be refused if it ran twice.
MUTATIONS = [
    ("POST", "namespaces", {"namespace": ["audit"]}),
    ("DELETE", "namespaces/audit", None),
    CREATE,
    ("POST", f"{TABLES}/events", UPGRADE),
    ("POST", "tables/rename", {"source": OLD, "destination": NEW}),
    ("DELETE", f"{TABLES}/renamed", None),
]


def new_key():
    """The spec asks for a UUID of version 7."""
    milliseconds = time.time_ns() // 1_000_000
    return str(uuid.UUID(int=milliseconds << 80 | 7 << 76 | 2 << 62 | secrets.randbits(62)))


def send(rest, key, method, path, body):
    """The status, and the metadata file if the reply names one."""
    headers = rest.headers | {"Idempotency-Key": key}
    reply = requests.request(method, f"{rest.base_url}/{path}", json=body, headers=headers)
    return reply.status_code, reply.json().get("metadata-location") if reply.content else None


def test_config_gives_the_lifetime_of_keys(rest):
    assert rest.config["idempotency-key-lifetime"].startswith("P")


def test_a_repeated_mutation_gets_its_first_answer_even_after_kill_9(new_server):
    lake = Warehouse(new_server())
    for mutation in MUTATIONS:
        key = new_key()
        first = send(lake.rest, key, *mutation)
        assert first[0] in (200, 204), mutation
        assert send(lake.rest, key, *mutation) == first, mutation
        lake.server.kill()
        lake.server.start()
        assert send(lake.rest, key, *mutation) == first, mutation
        assert send(lake.rest, new_key(), *mutation)[0] in (404, 409), mutation


def test_a_repeated_drop_spares_a_new_table_of_that_name(lake, rest):
    lake.create_table()
    drop = (new_key(), "DELETE", f"{TABLES}/events?purgeRequested=true", None)
    assert send(rest, *drop)[0] == 204
    lake.create_table()
    assert send(rest, *drop)[0] == 204
    assert lake.catalog.table_exists("sales.events")


def test_a_repeated_commit_or_transaction_does_not_undo_a_later_one(lake, rest):
    table = lake.create_table()
    change = {"requirements": [], "updates": [{"action": "set-properties", "updates": {"owner": "first"}}]}
    transaction = {"table-changes": [change | {"identifier": OLD}]}
    for path, body in ((f"{TABLES}/events", change), ("transactions/commit", transaction)):
        key = new_key()
        status, _ = send(rest, key, "POST", path, body)
        assert table.refresh().properties["owner"] == "first"
        table.transaction().set_properties(owner="second").commit_transaction()
        assert send(rest, key, "POST", path, body)[0] == status
        assert table.refresh().properties["owner"] == "second"


def test_copies_of_a_request_that_arrive_together_run_once(rest):
    key = new_key()
    with ThreadPoolExecutor(8) as pool:
        answers = set(pool.map(lambda _: send(rest, key, *CREATE), range(8)))
    assert answers == {(200, rest.get(f"{TABLES}/events")["metadata-location"])}


def test_a_key_does_not_fetch_another_users_answer(rest, add_caller):
    key = new_key()
    assert send(rest, key, *CREATE)[0] == 200
    assert send(add_caller(allow("s3tables:GetTableBucket")).rest, key, *CREATE) == (403, None)
