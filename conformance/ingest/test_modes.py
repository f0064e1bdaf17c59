"""Creating, appending, overwriting, empty loads and dry runs."""

import pytest

from ingest.target import KEYED, VERSIONED, Target, counts, delete, message_of, put
from maintenance.audit import audit_snapshot

EMPTY = [
    pytest.param("", id="no bytes"),
    pytest.param("\n", id="blank"),
    pytest.param("id,name\n", id="header"),
]


def test_the_first_load_creates_the_table_and_the_next_appends(table):
    first = table.post([{"id": 1, "name": "a"}, {"id": 2, "name": "b"}])
    metadata = table.load()
    assert first.pop("seconds") >= 0
    assert isinstance(first.pop("schema_changes"), list)
    assert first == {
        "table": table.full_name,
        "mode": "append",
        "records": 2,
        "inserted": 2,
        "updated": 0,
        "deleted": 0,
        "stale": 0,
        "snapshot_id": metadata.refs["main"],
        "created": True,
        "replayed": False,
        "dry_run": False,
    }
    assert metadata.version == 2

    second = table.post([{"id": 1, "name": "a"}])
    metadata = table.load()
    assert (second["created"], second["mode"], counts(second)) == (False, "append", {"inserted": 1})
    assert [*metadata.snapshots] == [first["snapshot_id"], second["snapshot_id"]]
    assert metadata.head()["summary"]["operation"] == "append"
    assert table.agreed() == [(1, "a"), (1, "a"), (2, "b")]
    audit_snapshot(table.reader, metadata, metadata.head())


def test_the_namespace_is_created_and_the_table_bucket_is_not(lake):
    table = Target(lake)
    table.full_name = f"{lake.name}.fresh.events"
    table.post([{"id": 1}])
    assert lake.catalog.load_table("fresh.events").scan().to_arrow().to_pylist() == [{"id": 1}]

    table.full_name = "no-such-lake.fresh.events"
    reply = table.try_post([{"id": 1}])
    assert (reply.status_code, "no-such-lake" in message_of(reply)) == (404, True), reply.text
    assert "no-such-lake" not in [each["name"] for each in lake.s3tables.list_table_buckets()["tableBuckets"]]


def test_a_new_table_is_partitioned_as_asked(table):
    text = (
        "id,region,ts\n1,a/b=c,2024-02-13T23:30:00Z\n2,a/b=c,2024-02-14T00:30:00+02:00\n"
        "3,a/b=c,2024-02-14T00:30:00Z\n4,,1969-12-31T23:59:59Z\n"
    )
    table.post(text, partition_by="region, day(ts)")
    metadata = table.load()
    spec = metadata.spec(metadata.json["default-spec-id"])
    sources = [(metadata.columns[field["source-id"]]["name"], field["transform"]) for field in spec]
    assert sources == [("region", "identity"), ("ts", "day")]
    sizes = {entry.partition: entry.file["record_count"] for entry in table.data_files()}
    assert sizes == {("a/b=c", 19766): 2, ("a/b=c", 19767): 1, (None, -1): 1}

    table.post(text, partition_by="region, day(ts)")
    late = table.iceberg().scan("region = 'a/b=c' AND ts >= '2024-02-14T00:00:00+00:00'")
    assert (len([*late.plan_files()]), late.to_arrow()["id"].to_pylist()) == (2, [3, 3])
    assert table.query("SELECT id FROM {table} WHERE region IS NULL") == [(4,), (4,)]


@pytest.mark.parametrize(("fields", "cause"), [("shop", "shop"), ("day(name)", "name"), ("week(id)", "week")])
def test_a_partitioning_that_cannot_be_is_refused(table, fields, cause):
    assert cause in table.refuse([{"id": 1, "name": "a"}], partition_by=fields)


def test_an_existing_tables_partitioning_is_followed(new_table, version):
    table = new_table({"id": "long", "kind": "string"}, version=version)
    table.partition_by(id="bucket[4]", kind="truncate[2]")
    rows = [(number, ["north", "nowhere", "south"][number % 3]) for number in range(60)]
    table.post([{"id": number, "kind": kind} for number, kind in rows])
    metadata = table.load()
    assert (table.agreed(), len(table.data_files()), metadata.version) == (rows, 8, version)
    audit_snapshot(table.reader, metadata, metadata.head())


def test_an_overwrite_replaces_every_row_and_delete_in_one_snapshot(versioned):
    table = versioned
    table.partition_by(name="identity")
    table.upsert(put(1, 1, "a"), put(2, 1, "a"), put(3, 1, "b"))
    table.upsert(delete(2, 2))
    before = table.load()

    reply = table.post([{"id": 4, "version": 1, "name": "c"}], mode="overwrite")
    metadata = table.load()
    assert (reply["mode"], counts(reply)) == ("overwrite", {"inserted": 1})
    assert [*metadata.snapshots] == [*before.snapshots, reply["snapshot_id"]]
    assert (table.agreed(), len(table.files())) == ([(4, 1, "c")], 1)
    assert table.ids(before.refs["main"]) == [1, 3]
    audit_snapshot(table.reader, metadata, metadata.head())


def test_a_failed_overwrite_keeps_the_rows(table):
    table.post([{"id": 1}])
    table.refuse([{"id": 2}, {"id": "many"}], mode="overwrite")
    assert table.tuples() == [(1,)]


def test_a_format_1_table_takes_appends_and_overwrites_but_no_upsert(new_table):
    table = new_table(VERSIONED, version=1)
    table.post("id,version,name\n1,1,a\n")
    table.post("id,version,name\n2,1,b\n", mode="overwrite")
    table.post("id,version,name\n3,1,c\n")
    assert "format" in table.refuse([put(2, 2, "changed")], **KEYED)
    assert (table.agreed(), table.load().version) == ([(2, 1, "b"), (3, 1, "c")], 1)


@pytest.mark.parametrize("body", EMPTY)
def test_no_records_create_a_table_only_with_a_schema(table, body):
    with table.unchanged():
        reply = table.post(body)
    assert (reply["records"], reply["created"], reply["snapshot_id"]) == (0, False, None)

    reply = table.post(body, schema="id long not null, name string")
    assert (reply["records"], reply["created"], reply["snapshot_id"]) == (0, True, None)
    assert (table.types(), table.tuples()) == ({"id": "long", "name": "string"}, [])


@pytest.mark.parametrize("body", EMPTY)
def test_no_records_change_a_table_only_by_overwriting_it(table, body):
    table.post([{"id": 1, "name": "a"}], schema="id long not null, name string not null")
    with table.unchanged():
        assert table.post(body)["snapshot_id"] is None
    table.post(body, mode="overwrite")
    assert (table.tuples(), table.required()) == ([], ["id", "name"])


def test_a_dry_run_reports_what_the_load_then_does(table):
    def outcome(reply):
        return reply["mode"], counts(reply), reply["created"], reply["schema_changes"]

    loads = [
        ([put(1, 5, "a"), put(2, 5, "b"), put(3, 5, "c")], KEYED),
        ([put(1, 6, "new") | {"price": 2.5}, put(2, 4, "old"), delete(3, 6), put(4, 1, "d")], KEYED),
        ([{"id": 9, "version": 1}], {"mode": "append", "branch": "staging"}),
        ([{"id": 9, "version": 1}], {"mode": "overwrite"}),
    ]
    for records, options in loads:
        with table.unchanged():
            dry = table.post(records, **options, dry_run="true")
        assert (dry["dry_run"], dry["snapshot_id"]) == (True, None)
        assert outcome(dry) == outcome(table.post(records, **options))


def test_a_dry_run_finds_the_errors_of_the_load(new_table):
    table, records = new_table({"id": "long"}), [{"id": 1}, {"id": "many"}]
    assert table.refuse(records, dry_run="true") == table.refuse(records)


def test_a_dry_run_creates_no_namespace(lake):
    table = Target(lake)
    table.full_name = f"{lake.name}.imagined.events"
    assert table.post([{"id": 1}], dry_run="true")["created"]
    assert ("imagined",) not in lake.catalog.list_namespaces()
