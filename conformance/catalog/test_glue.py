"""The Glue Data Catalog API, through PyIceberg and boto3."""

from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest
from pyiceberg.catalog.glue import GlueCatalog
from pyiceberg.exceptions import NamespaceAlreadyExistsError, NoSuchTableError, TableAlreadyExistsError
from pyiceberg.types import DoubleType

from harness.catalog import pyiceberg_catalog
from harness.commits import LightWriter
from harness.protocols import ACCOUNT, glue_input, object_at, outcome_of, s3_properties
from harness.table_contents import append_each, data_files, ids_of
from harness.warehouse import EVENTS
from wire.expect import denied, refused

SALES = {"DatabaseName": "sales"}
TABLE = SALES | {"TableName": "events"}
MISSING = (400, "EntityNotFoundException")


@pytest.fixture
def glue(root):
    return root.glue


def test_with_no_catalog_id_glue_sees_the_table_bucket_default(new_server):
    server = new_server()
    server.client("s3").create_bucket(Bucket="files")
    properties = s3_properties(server) | {"warehouse": "s3://files/warehouse"}
    properties |= {name.replace("s3.", "glue."): value for name, value in s3_properties(server).items()}
    catalog = GlueCatalog("glue", **properties)
    catalog.create_namespace("sales")
    append_each(catalog.create_table("sales.events", EVENTS), [1])
    assert ids_of(pyiceberg_catalog(server, "default").load_table("sales.events")) == [1]
    for catalog_id in (ACCOUNT, "default", f"{ACCOUNT}:s3tablescatalog/default"):
        assert (
            catalog.glue.get_table(CatalogId=catalog_id, **SALES, Name="events")["Table"]["Name"] == "events"
        )
    with refused(*MISSING):
        catalog.glue.get_databases(CatalogId="never-made")


def test_databases_are_namespaces(lake, root):
    catalog = root.catalog("glue")
    properties = {"Description": "Old rows", "location": f"s3://{lake.name}/audit", "owner": "finance"}
    catalog.create_namespace("audit", properties)
    with pytest.raises(NamespaceAlreadyExistsError):
        catalog.create_namespace("sales")
    assert catalog.load_namespace_properties("audit") == properties
    catalog.update_namespace_properties("audit", updates={"owner": "legal"})
    assert lake.catalog.load_namespace_properties("audit")["owner"] == "legal"
    assert catalog.list_namespaces() == lake.catalog.list_namespaces() == [("audit",), ("sales",)]
    catalog.drop_namespace("audit")
    with refused(*MISSING):
        root.glue.get_database(Name="audit")


def test_three_protocols_write_one_table(root, protocol):
    root.create(protocol)
    for value, writer in enumerate(["glue", "rest", "s3tables", "glue"]):
        append_each(root.load(writer), [value])
    assert ids_of(root.load(protocol)) == [0, 1, 2, 3]


def test_a_description_follows_a_rest_commit(lake, glue):
    table = lake.create_table()
    before = glue.get_table(**SALES, Name="events")["Table"]
    table.update_schema().add_column("price", DoubleType()).commit()
    after = glue.get_table(**SALES, Name="events")["Table"]
    assert after["VersionId"] != before["VersionId"]
    assert after["Parameters"]["metadata_location"] == table.metadata_location
    assert after["StorageDescriptor"]["Location"] == table.location()
    columns = [(column["Name"], column["Type"]) for column in after["StorageDescriptor"]["Columns"]]
    assert columns == [("id", "bigint"), ("kind", "string"), ("price", "double")]


def test_pyiceberg_stages_renames_drops_and_registers(lake, root):
    catalog = root.catalog("glue")
    with catalog.create_table_transaction("sales.events", EVENTS) as staged:
        staged.append(pa.Table.from_pylist([{"id": 1}], EVENTS.as_arrow()))
    with pytest.raises(TableAlreadyExistsError):
        catalog.create_table("sales.events", EVENTS, location=f"s3://{lake.name}/elsewhere")

    table = catalog.rename_table("sales.events", "sales.renamed")
    assert catalog.list_tables("sales") == lake.catalog.list_tables("sales") == [("sales", "renamed")]
    with denied():
        lake.s3.delete_object(**object_at(data_files(table).pop()))
    append_each(table, [2])

    catalog.drop_table("sales.renamed")
    with pytest.raises(NoSuchTableError):
        catalog.load_table("sales.renamed")
    assert ids_of(catalog.register_table("sales.again", table.metadata_location)) == [1, 2]


def test_one_version_id_admits_one_update(lake, root):
    table = root.create("glue")
    writer = LightWriter(lake.server, table)
    updates = [root.prepare("glue", table, writer.append_request(value)) for value in range(6)]
    with ThreadPoolExecutor(len(updates)) as pool:
        verdicts = list(pool.map(lambda update: update().verdict, updates))
    assert sorted(verdicts) == ["ConcurrentModificationException"] * 5 + ["ok"]
    winner = verdicts.index("ok")
    assert updates[winner]().verdict == "ok", "a resend must not make the client delete live files"
    assert ids_of(table) == [winner]


def test_tables_are_paged_filtered_and_deleted_in_a_batch(lake, glue):
    def pages(**arguments):
        found = glue.get_paginator("get_tables").paginate(
            **SALES, **arguments, PaginationConfig={"PageSize": 2}
        )
        return [[table["Name"] for table in page["TableList"]] for page in found]

    for name in ("day_1", "day_2", "other"):
        lake.create_table(name)
    assert pages() == [["day_1", "day_2"], ["other"]]
    assert [name for page in pages(Expression="day_.*") for name in page] == ["day_1", "day_2"]
    [error] = glue.batch_delete_table(**SALES, TablesToDelete=["day_1", "missing", "other"])["Errors"]
    assert (error["TableName"], error["ErrorDetail"]["ErrorCode"]) == ("missing", MISSING[1])
    assert pages() == [["day_2"]]


def test_tags_are_added_and_removed(new_server):
    server = new_server()
    catalog, glue = pyiceberg_catalog(server, "default"), server.client("glue")
    catalog.create_namespace("sales")
    catalog.create_table("sales.events", EVENTS)
    for resource in ("database/sales", "table/sales/events"):
        arn = {"ResourceArn": f"arn:aws:glue:us-east-1:{ACCOUNT}:{resource}"}
        assert glue.get_tags(**arn)["Tags"] == {}
        glue.tag_resource(**arn, TagsToAdd={"team": "ice", "tier": "gold"})
        glue.untag_resource(**arn, TagsToRemove=["tier"])
        assert glue.get_tags(**arn)["Tags"] == {"team": "ice"}
        with refused(*MISSING):
            glue.get_tags(ResourceArn=arn["ResourceArn"] + "_missing")


def test_hive_tables_and_partition_writes_are_refused_by_name(lake, glue):
    lake.create_table()
    hive = {"Name": "logs", "StorageDescriptor": {"Location": f"s3://{lake.name}/logs"}}
    verdict, message = outcome_of(glue.create_table, **SALES, TableInput=hive)
    assert (verdict, "hive" in message.lower()) == ("invalid", True)
    verdict, message = outcome_of(glue.create_partition, **TABLE, PartitionInput={"Values": ["a"]})
    assert (verdict, "partition" in message.lower()) == ("invalid", True)
    assert glue.get_partitions(**TABLE)["Partitions"] == []


def test_what_is_missing_is_not_found(lake, glue):
    table_input = glue_input("events", lake.create_table("other").metadata_location)
    for call, arguments in [
        (glue.get_tables, {"DatabaseName": "missing"}),
        (glue.delete_table, SALES | {"Name": "events"}),
        (glue.update_table, SALES | {"TableInput": table_input}),
        (glue.get_partitions, TABLE),
    ]:
        with refused(*MISSING):
            call(**arguments)


def test_the_retention_optimizer_is_snapshot_expiry(lake, glue):
    lake.create_table()
    optimizer = TABLE | {"Type": "retention"}
    retention = {"snapshotRetentionPeriodInDays": 2, "numberOfSnapshotsToRetain": 3}
    configuration = {"enabled": True, "retentionConfiguration": {"icebergConfiguration": retention}}
    glue.create_table_optimizer(**optimizer, TableOptimizerConfiguration=configuration)
    jobs = lake.s3tables.get_table_maintenance_configuration(**lake.address())["configuration"]
    [settings] = jobs["icebergSnapshotManagement"]["settings"].values()
    assert settings == {"minSnapshotsToKeep": 3, "maxSnapshotAgeHours": 48}
    stored = glue.get_table_optimizer(**optimizer)["TableOptimizer"]["configuration"]
    assert retention.items() <= stored["retentionConfiguration"]["icebergConfiguration"].items()


def test_the_compaction_optimizer_is_compaction(lake, root, glue):
    append_each(lake.create_table(), [1, 2])
    optimizer = TABLE | {"Type": "compaction"}
    glue.create_table_optimizer(**optimizer, TableOptimizerConfiguration={"enabled": False})
    assert lake.maintain()["compaction"]["status"] == "Disabled"
    glue.update_table_optimizer(**optimizer, TableOptimizerConfiguration={"enabled": True})
    assert lake.maintain()["compaction"]["status"] == "Successful"
    assert glue.list_table_optimizer_runs(**optimizer)["TableOptimizerRuns"][0]["eventType"] == "completed"

    entry = {"catalogId": root.catalog_id, "databaseName": "sales", "type": "compaction"}
    batch = glue.batch_get_table_optimizer(
        Entries=[entry | {"tableName": name} for name in ("events", "gone")]
    )
    assert [each["tableOptimizer"]["configuration"]["enabled"] for each in batch["TableOptimizers"]] == [True]
    assert [each["tableName"] for each in batch["Failures"]] == ["gone"]
    glue.delete_table_optimizer(**optimizer)
    assert lake.maintain()["compaction"]["status"] == "Disabled"
