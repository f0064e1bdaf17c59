"""Requirements, updates, races, resends and crashes."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from pyiceberg.transforms import IdentityTransform
from pyiceberg.types import DoubleType

from harness.catalog import error_of
from harness.table_contents import append, append_each, ids_of, rows_of, snapshot_ids
from harness.warehouse import EVENTS, Warehouse

EVENTS_PATH = "namespaces/sales/tables/events"
SET_OWNER = {"action": "set-properties", "updates": {"owner": "finance"}}


def commit(lake, updates, requirements=()):
    return lake.rest.send("POST", EVENTS_PATH, {"requirements": list(requirements), "updates": updates})


def recorded_append(table, value):
    """Appends a row and returns the commit that PyIceberg sent."""
    sent = []
    hooks = table.catalog._session.hooks["response"]
    hooks.append(lambda response, **_: sent.append(response.request))
    append_each(table, [value])
    hooks.pop()
    [request] = [request for request in sent if request.method == "POST"]
    return json.loads(request.body)


def test_a_commit_writes_new_metadata_and_logs_the_old(lake):
    table = lake.create_table()
    reply = commit(lake, [SET_OWNER]).json()
    assert reply["metadata-location"] != table.metadata_location
    assert reply["metadata"]["properties"]["owner"] == "finance"
    assert [entry["metadata-file"] for entry in reply["metadata"]["metadata-log"]] == [
        table.metadata_location
    ]
    assert table.refresh().metadata_location == reply["metadata-location"]


def test_appends_overwrites_and_deletes_are_read_back_at_any_snapshot(lake):
    table = lake.create_table()
    first, second = append_each(table, [1, 2])
    table.delete("id = 1")
    assert ids_of(table) == [2]
    table.overwrite(table.scan(snapshot_id=first).to_arrow())
    assert ids_of(table) == [1]
    assert ids_of(table, snapshot_id=second) == [1, 2]


def test_schema_and_partitioning_evolve(lake):
    table = lake.create_table()
    append(table, [{"id": 1, "kind": "a"}])
    with table.update_schema() as schema:
        schema.rename_column("kind", "label").add_column("price", DoubleType())
    with table.update_spec() as spec:
        spec.add_field("label", IdentityTransform())
    append(table, [{"id": 2, "label": "b", "price": 0.5}])
    assert rows_of(table) == [{"id": 1, "label": "a", "price": None}, {"id": 2, "label": "b", "price": 0.5}]
    assert len(table.specs()) == len(table.schemas()) == 2


def test_a_branch_moves_apart_from_main(lake):
    table = lake.create_table()
    [first] = append_each(table, [1])
    table.manage_snapshots().create_branch(first, "audit").create_tag(first, "start").commit()
    table.append(table.scan().to_arrow(), branch="audit")
    assert ids_of(table) == [1]
    assert ids_of(table, snapshot_id=table.refs()["audit"].snapshot_id) == [1, 1]
    assert table.refs()["start"].snapshot_id == first


@pytest.mark.parametrize(
    "requirement",
    [
        {"type": "assert-table-uuid", "uuid": "00000000-0000-4000-8000-000000000000"},
        {"type": "assert-ref-snapshot-id", "ref": "main", "snapshot-id": 1},
        {"type": "assert-ref-snapshot-id", "ref": "main", "snapshot-id": None},
        {"type": "assert-ref-snapshot-id", "ref": "absent", "snapshot-id": 1},
        {"type": "assert-current-schema-id", "current-schema-id": 9},
        {"type": "assert-last-assigned-field-id", "last-assigned-field-id": 9},
        {"type": "assert-last-assigned-partition-id", "last-assigned-partition-id": 9},
        {"type": "assert-default-spec-id", "default-spec-id": 9},
        {"type": "assert-default-sort-order-id", "default-sort-order-id": 9},
    ],
    ids=lambda requirement: requirement["type"],
)
def test_an_unmet_requirement_is_a_conflict(lake, requirement):
    table = lake.create_table()
    append_each(table, [1])
    assert error_of(commit(lake, [SET_OWNER], [requirement])) == (409, "CommitFailedException")
    assert "owner" not in table.refresh().properties


@pytest.mark.parametrize(
    "update",
    [
        {"action": "paint-it-blue"},
        {"action": "set-current-schema", "schema-id": 9},
        {"action": "set-snapshot-ref", "ref-name": "main", "type": "branch", "snapshot-id": 9},
        {"action": "upgrade-format-version", "format-version": 1},
    ],
    ids=lambda update: update["action"],
)
def test_an_invalid_update_refuses_the_whole_commit(lake, update):
    table = lake.create_table()
    assert error_of(commit(lake, [SET_OWNER, update])) == (400, "BadRequestException")
    assert "owner" not in table.refresh().properties


def test_an_unknown_requirement_is_not_ignored(lake):
    lake.create_table()
    assert error_of(commit(lake, [SET_OWNER], [{"type": "assert-fine-weather"}]))[0] == 400


def test_racing_commits_on_one_base_have_one_winner(lake):
    table = lake.create_table()

    def add_column(name):
        fields = [*EVENTS.model_dump()["fields"], {"id": 3, "name": name, "type": "int", "required": False}]
        updates = [
            {"action": "add-schema", "schema": {"type": "struct", "schema-id": 1, "fields": fields}},
            {"action": "set-current-schema", "schema-id": -1},
        ]
        return commit(
            lake, updates, [{"type": "assert-current-schema-id", "current-schema-id": 0}]
        ).status_code

    names = [f"column_{number}" for number in range(8)]
    with ThreadPoolExecutor(len(names)) as pool:
        statuses = list(pool.map(add_column, names))
    assert sorted(statuses) == [200] + [409] * 7
    assert table.refresh().schema().column_names == ["id", "kind", names[statuses.index(200)]]


def test_racing_commits_without_requirements_all_land(lake):
    table = lake.create_table()
    keys = [f"key-{number}" for number in range(8)]
    with ThreadPoolExecutor(len(keys)) as pool:
        replies = pool.map(
            lambda key: commit(lake, [{"action": "set-properties", "updates": {key: "1"}}]), keys
        )
    assert [reply.status_code for reply in replies] == [200] * 8
    assert set(keys) <= set(table.refresh().properties)


@pytest.mark.parametrize("later_ids", [[], [2]], ids=["at once", "after another commit"])
def test_a_resent_commit_succeeds_and_lands_once(lake, later_ids):
    """Java answers a conflict by deleting the manifests that it wrote, which here are live."""
    table = lake.create_table()
    request = recorded_append(table, 1)
    append_each(table, later_ids)
    landed = snapshot_ids(table)

    lake.rest.post(EVENTS_PATH, request)
    assert snapshot_ids(table) == landed
    assert ids_of(table) == [1, *later_ids]


def test_commits_and_their_resends_survive_kill_9(new_server):
    lake = Warehouse(new_server())
    table = lake.create_table()
    request = recorded_append(table, 1)
    lake.server.kill()
    lake.server.start()

    assert ids_of(table) == [1]
    assert len(lake.rest.post(EVENTS_PATH, request)["metadata"]["snapshots"]) == 1


def test_a_v1_table_keeps_its_rows_and_refs_through_an_upgrade(lake):
    table = lake.create_table(properties={"format-version": "1"})
    first, _ = append_each(table, [1, 2])
    table.manage_snapshots().create_tag(first, "start").commit()
    assert table.refresh().format_version == 1

    table.transaction().upgrade_table_version(2).commit_transaction()
    append_each(table, [3])
    assert table.format_version == 2
    assert ids_of(table) == [1, 2, 3]
    assert table.refs()["start"].snapshot_id == first


def test_a_v2_snapshot_gains_no_row_ids_from_an_upgrade_to_v3(lake):
    append_each(lake.create_table(), [1])
    assert commit(lake, [{"action": "upgrade-format-version", "format-version": 3}]).status_code == 200
    metadata = lake.rest.get(EVENTS_PATH)["metadata"]
    assert (metadata["format-version"], metadata["next-row-id"]) == (3, 0)
    assert "first-row-id" not in metadata["snapshots"][0]
    assert ids_of(lake.catalog.load_table("sales.events")) == [1]
