import pytest

from harness.catalog import error_of
from harness.table_contents import append_each, ids_of
from harness.warehouse import EVENTS, Warehouse


def test_a_namespace_is_created_listed_and_dropped(lake):
    lake.catalog.create_namespace("audit", {"owner": "finance"})
    assert lake.catalog.list_namespaces() == [("audit",), ("sales",)]
    assert lake.catalog.load_namespace_properties("audit")["owner"] == "finance"
    assert lake.rest.send("HEAD", "namespaces/audit").status_code == 204

    lake.catalog.drop_namespace("audit")
    assert lake.catalog.list_namespaces() == [("sales",)]
    assert lake.rest.send("HEAD", "namespaces/audit").status_code == 404


def test_properties_are_set_and_removed(lake):
    lake.catalog.create_namespace("audit", {"kept": "1", "gone": "2"})
    change = {"updates": {"new": "3"}, "removals": ["gone", "absent"]}
    summary = lake.rest.post("namespaces/audit/properties", change)
    assert summary == {"updated": ["new"], "removed": ["gone"], "missing": ["absent"]}
    assert lake.catalog.load_namespace_properties("audit") == {"kept": "1", "new": "3"}


def test_a_property_cannot_be_both_set_and_removed(rest):
    reply = rest.send("POST", "namespaces/sales/properties", {"updates": {"a": "1"}, "removals": ["a"]})
    assert error_of(reply) == (422, "UnprocessableEntityException")


def test_nested_namespaces_are_listed_one_level_at_a_time(lake):
    lake.catalog.create_namespace(("sales", "europe"))
    lake.catalog.create_namespace(("sales", "europe", "north"))
    lake.catalog.create_table(("sales", "europe", "orders"), EVENTS)
    assert lake.catalog.list_namespaces() == [("sales",)]
    assert lake.catalog.list_namespaces("sales") == [("sales", "europe")]
    assert lake.catalog.list_tables("sales") == []
    assert lake.catalog.list_tables(("sales", "europe")) == [("sales", "europe", "orders")]


def test_namespaces_are_paged(rest):
    for name in "abcd":
        rest.post("namespaces", {"namespace": [name]})
    pages = [rest.get("namespaces?pageSize=2&pageToken=")]
    while token := pages[-1].get("next-page-token"):
        pages.append(rest.get(f"namespaces?pageSize=2&pageToken={token}"))
    assert [page["namespaces"] for page in pages] == [[["a"], ["b"]], [["c"], ["d"]], [["sales"]]]


def test_a_namespace_cannot_be_created_twice(rest):
    assert error_of(rest.send("POST", "namespaces", {"namespace": ["sales"]})) == (
        409,
        "AlreadyExistsException",
    )


def test_a_namespace_with_a_table_cannot_be_dropped(lake):
    lake.create_table()
    assert error_of(lake.rest.send("DELETE", "namespaces/sales")) == (409, "NamespaceNotEmptyException")
    assert lake.catalog.table_exists("sales.events")


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("GET", "namespaces/absent", None),
        ("GET", "namespaces?parent=absent", None),
        ("DELETE", "namespaces/absent", None),
        ("POST", "namespaces/absent/properties", {"updates": {"a": "1"}}),
        ("GET", "namespaces/absent/tables", None),
        ("POST", "namespaces/absent/tables", {"name": "events", "schema": EVENTS.model_dump()}),
    ],
)
def test_a_missing_namespace_is_not_found(rest, method, path, body):
    assert error_of(rest.send(method, path, body)) == (404, "NoSuchNamespaceException")


def test_warehouses_do_not_share_namespaces(lake):
    other = Warehouse(lake.server)
    lake.catalog.create_namespace("private")
    lake.create_table()
    assert other.catalog.list_namespaces() == [("sales",)]
    assert other.catalog.list_tables("sales") == []


def test_awkward_names_stay_distinct(lake):
    names = [("a b", "t"), ("a+b", "t"), ("a%20b", "t"), ("a", "t/u"), ("a/t", "u"), ("été", "100%")]
    for number, name in enumerate(names):
        lake.catalog.create_namespace(name[:1])
        append_each(lake.catalog.create_table(name, EVENTS), [number])
    for number, name in enumerate(names):
        assert lake.catalog.list_tables(name[:1]) == [name]
        assert ids_of(lake.catalog.load_table(name)) == [number]


def test_a_space_sent_as_a_plus_is_understood(lake):
    """Some Java releases encode a path as if it were a form."""
    lake.catalog.create_namespace(("a b",))
    table = lake.catalog.create_table(("a b", "c d"), EVENTS)
    assert lake.rest.get("namespaces/a+b")["namespace"] == ["a b"]
    assert lake.rest.get("namespaces/a+b/tables/c+d")["metadata-location"] == table.metadata_location
