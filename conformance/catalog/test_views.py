import pytest
from pyiceberg.exceptions import NoSuchViewError
from pyiceberg.view.metadata import ViewVersion

from harness.catalog import error_of
from harness.protocols import TABLES
from harness.warehouse import EVENTS

VIEWS = "namespaces/sales/views"
RECENT = f"{VIEWS}/recent"
TAKEN = (409, "AlreadyExistsException")


def version(*sql, **fields):
    return {
        "version-id": 1,
        "schema-id": 0,
        "timestamp-ms": 1_700_000_000_000,
        "summary": {},
        "default-namespace": ["sales"],
        "representations": [{"type": "sql", "sql": text, "dialect": "spark"} for text in sql],
    } | fields


def create(rest, name="recent", **fields):
    body = {
        "name": name,
        "schema": EVENTS.model_dump(),
        "view-version": version("select 1"),
        "properties": {},
    }
    return rest.send("POST", VIEWS, body | fields)


def replace(rest, updates, requirements=()):
    return rest.send("POST", RECENT, {"requirements": list(requirements), "updates": updates})


def rename(rest, name):
    source, destination = ({"namespace": ["sales"], "name": each} for each in ("recent", name))
    return rest.send("POST", "views/rename", {"source": source, "destination": destination})


def test_pyiceberg_creates_lists_loads_and_drops_a_view(lake):
    catalog = lake.catalog
    catalog.create_view("sales.recent", EVENTS, ViewVersion(**version("select 1")), properties={"a": "b"})
    assert (catalog.list_views("sales"), catalog.list_tables("sales")) == ([("sales", "recent")], [])
    assert catalog.view_exists("sales.recent")
    metadata = catalog.load_view("sales.recent").metadata
    assert metadata.versions[0].representations[0].root.sql == "select 1"
    assert (metadata.schemas, metadata.properties["a"]) == ([EVENTS], "b")
    assert metadata.location.startswith(f"s3://{lake.name}/")

    catalog.drop_view("sales.recent")
    with pytest.raises(NoSuchViewError):
        catalog.load_view("sales.recent")


def test_a_replaced_view_keeps_its_earlier_version(rest):
    create(rest)
    updates = [
        {"action": "add-view-version", "view-version": version("select 2")},
        {"action": "set-current-view-version", "view-version-id": -1},
    ]
    assert replace(rest, updates).status_code == 200
    metadata = rest.get(RECENT)["metadata"]
    texts = {each["version-id"]: each["representations"][0]["sql"] for each in metadata["versions"]}
    assert (texts, metadata["current-version-id"]) == ({1: "select 1", 2: "select 2"}, 2)
    assert [entry["version-id"] for entry in metadata["version-log"]] == [1, 2]


def test_a_refused_change_leaves_the_view(rest):
    before = create(rest).json()["metadata"]
    another_view = {"type": "assert-view-uuid", "uuid": "00000000-0000-4000-8000-000000000000"}
    set_owner = {"action": "set-properties", "updates": {"owner": "finance"}}
    assert error_of(replace(rest, [set_owner], [another_view])) == (409, "CommitFailedException")
    for update in (
        {"action": "set-current-view-version", "view-version-id": 9},
        {"action": "add-view-version", "view-version": version("select 2", **{"schema-id": 9})},
        {"action": "add-view-version", "view-version": version("select 2", "select 3")},
    ):
        assert error_of(replace(rest, [set_owner, update]))[0] == 400, update
    assert rest.get(RECENT)["metadata"] == before


def test_views_and_tables_share_names_but_not_routes(lake, rest):
    lake.create_table()
    create(rest)
    assert error_of(create(rest)) == error_of(create(rest, "events")) == TAKEN
    assert error_of(rest.send("POST", TABLES, {"name": "recent", "schema": EVENTS.model_dump()})) == TAKEN
    assert error_of(rename(rest, "events")) == TAKEN
    for method in ("GET", "DELETE"):
        assert error_of(rest.send(method, f"{TABLES}/recent")) == (404, "NoSuchTableException")
        assert error_of(rest.send(method, f"{VIEWS}/events")) == (404, "NoSuchViewException")
    assert [each["name"] for each in lake.s3tables.list_tables(tableBucketARN=lake.arn)["tables"]] == [
        "events"
    ]


def test_a_renamed_view_is_the_same_view_and_holds_its_namespace(lake, rest):
    before = create(rest).json()["metadata"]
    assert rename(rest, "latest").status_code == 204
    assert lake.catalog.list_views("sales") == [("sales", "latest")]
    assert rest.get(f"{VIEWS}/latest")["metadata"] == before
    assert error_of(rest.send("DELETE", "namespaces/sales")) == (409, "NamespaceNotEmptyException")


def test_a_dropped_view_can_be_registered_again(lake, rest):
    created = create(rest).json()
    lake.catalog.drop_view("sales.recent")
    lake.catalog.register_view("sales.again", created["metadata-location"])
    assert rest.get(f"{VIEWS}/again")["metadata"] == created["metadata"]


def test_views_are_paged(rest):
    for name in "abc":
        create(rest, name)
    first = rest.get(f"{VIEWS}?pageSize=2&pageToken=")
    second = rest.get(f"{VIEWS}?pageSize=2&pageToken={first['next-page-token']}")
    assert [[item["name"] for item in page["identifiers"]] for page in (first, second)] == [["a", "b"], ["c"]]
