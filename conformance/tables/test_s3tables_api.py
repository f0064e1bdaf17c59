"""The S3 Tables API through boto3 and aws-cli."""

import json
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from botocore.exceptions import ClientError

from harness.aws_cli import aws
from harness.table_contents import append, append_each, ids_of, rows_of

ACCOUNT = "000000000000"
BAD_REQUEST = (400, "BadRequestException")
NOT_FOUND = (404, "NotFoundException")
CONFLICT = (409, "ConflictException")
COLUMNS = [{"name": "id", "type": "long", "required": True}, {"name": "kind", "type": "string"}]


@pytest.fixture
def api(lake):
    return lake.s3tables


def refusal(call, **arguments):
    with pytest.raises(ClientError) as caught:
        call(**arguments)
    response = caught.value.response
    assert response["Error"]["Message"]
    return response["ResponseMetadata"]["HTTPStatusCode"], response["Error"]["Code"]


def create_table(lake, name="events", **iceberg):
    metadata = {"iceberg": {"schema": {"fields": COLUMNS}} | iceberg}
    return lake.s3tables.create_table(**lake.address(name), format="ICEBERG", metadata=metadata)


def upload_metadata(lake, metadata):
    location = f"{metadata['location']}/metadata/{uuid.uuid4()}.metadata.json"
    lake.s3.put_object(Bucket=lake.name, Key=lake.key_of(location), Body=json.dumps(metadata))
    return location


def upload_next_metadata(lake, owner):
    metadata = lake.rest.get("namespaces/sales/tables/events")["metadata"]
    return upload_metadata(lake, metadata | {"properties": {"owner": owner}})


def pages_of(api, operation, key, **arguments):
    pages = api.get_paginator(operation).paginate(**arguments, PaginationConfig={"PageSize": 2})
    return [[item.get("name") or item["namespace"][0] for item in page[key]] for page in pages]


def test_a_table_bucket_is_created_described_and_deleted(api):
    name = f"short-lived-{uuid.uuid4().hex[:8]}"
    arn = api.create_table_bucket(name=name)["arn"]
    assert arn == f"arn:aws:s3tables:us-east-1:{ACCOUNT}:bucket/{name}"
    described = api.get_table_bucket(tableBucketARN=arn)
    assert (described["arn"], described["name"], described["ownerAccountId"]) == (arn, name, ACCOUNT)
    assert abs(described["createdAt"] - datetime.now(UTC)) < timedelta(minutes=5)

    api.delete_table_bucket(tableBucketARN=arn)
    assert refusal(api.get_table_bucket, tableBucketARN=arn) == NOT_FOUND
    assert api.create_table_bucket(name=name)["arn"] == arn


def test_a_table_bucket_is_also_an_s3_bucket(lake):
    lake.s3.put_object(Bucket=lake.name, Key="note", Body=b"hello")
    assert lake.s3.get_object(Bucket=lake.name, Key="note")["Body"].read() == b"hello"


def test_table_buckets_are_paged_and_filtered(api):
    prefix = f"paged-{uuid.uuid4().hex[:8]}-"
    a, b, c = (prefix + letter for letter in "abc")
    for name in (c, a, b):
        api.create_table_bucket(name=name)
    assert pages_of(api, "list_table_buckets", "tableBuckets", prefix=prefix) == [[a, b], [c]]


def test_table_bucket_errors(lake, api):
    assert refusal(api.create_table_bucket, name=lake.name) == CONFLICT
    assert refusal(api.create_table_bucket, name="Not_A_Bucket") == BAD_REQUEST
    assert refusal(api.get_table_bucket, tableBucketARN="not-an-arn") == BAD_REQUEST
    assert refusal(api.list_namespaces, tableBucketARN=lake.arn + "-absent") == NOT_FOUND


def test_only_what_is_empty_can_be_deleted(lake, api):
    create_table(lake)
    namespace = {"tableBucketARN": lake.arn, "namespace": "sales"}
    assert refusal(api.delete_namespace, **namespace) in (BAD_REQUEST, CONFLICT)
    assert refusal(api.delete_table_bucket, tableBucketARN=lake.arn) in (BAD_REQUEST, CONFLICT)

    api.delete_table(**lake.address())
    api.delete_namespace(**namespace)
    api.delete_table_bucket(tableBucketARN=lake.arn)
    assert api.list_table_buckets(prefix=lake.name)["tableBuckets"] == []


def test_a_wrong_signature_is_forbidden(server):
    assert refusal(server.client("s3tables", secret_key="wrong").list_table_buckets)[0] == 403


def test_namespaces_are_shared_with_the_rest_catalog(lake, api):
    created = api.create_namespace(tableBucketARN=lake.arn, namespace=["audit"])
    assert (created["tableBucketARN"], created["namespace"]) == (lake.arn, ["audit"])
    assert lake.catalog.list_namespaces() == [("audit",), ("sales",)]
    described = api.get_namespace(tableBucketARN=lake.arn, namespace="sales")
    assert (described["namespace"], described["ownerAccountId"]) == (["sales"], ACCOUNT)


def test_namespaces_are_paged_and_filtered(lake, api):
    for name in ("raw_c", "raw_a", "raw_b"):
        api.create_namespace(tableBucketARN=lake.arn, namespace=[name])
    pages = pages_of(api, "list_namespaces", "namespaces", tableBucketARN=lake.arn, prefix="raw_")
    assert pages == [["raw_a", "raw_b"], ["raw_c"]]


def test_namespace_errors(lake, api):
    assert refusal(api.create_namespace, tableBucketARN=lake.arn, namespace=["sales"]) == CONFLICT
    assert refusal(api.get_namespace, tableBucketARN=lake.arn, namespace="absent") == NOT_FOUND
    assert (
        refusal(api.create_table, **lake.address() | {"namespace": "absent"}, format="ICEBERG") == NOT_FOUND
    )


def test_a_table_is_described_by_name_or_arn(lake, api):
    created = create_table(lake)
    assert created["tableARN"].startswith(f"{lake.arn}/table/")
    table = lake.catalog.load_table("sales.events")
    expected = {
        "name": "events",
        "namespace": ["sales"],
        "type": "customer",
        "format": "ICEBERG",
        "ownerAccountId": ACCOUNT,
        "tableARN": created["tableARN"],
        "versionToken": created["versionToken"],
        "metadataLocation": table.metadata_location,
        "warehouseLocation": table.location(),
    }
    for described in (api.get_table(**lake.address()), api.get_table(tableArn=created["tableARN"])):
        assert {key: described[key] for key in expected} == expected


def test_a_schema_given_at_creation_is_the_iceberg_schema(lake):
    types = ["boolean", "int", "long", "float", "double", "decimal(9, 2)", "date", "time", "timestamp"]
    types += ["timestamptz", "string", "uuid", "fixed[4]", "binary"]
    fields = [{"name": f"c{index}", "type": kind, "required": index == 0} for index, kind in enumerate(types)]
    create_table(lake, schema={"fields": fields})
    schema = lake.catalog.load_table("sales.events").schema()
    assert [
        {"name": f.name, "type": str(f.field_type), "required": f.required} for f in schema.fields
    ] == fields


def test_partitioning_order_and_properties_can_be_given_at_creation(lake):
    sort_field = {"sourceId": 1, "transform": "identity", "direction": "desc", "nullOrder": "nulls-last"}
    create_table(
        lake,
        schema={"fields": [column | {"id": index} for index, column in enumerate(COLUMNS, start=1)]},
        partitionSpec={"fields": [{"sourceId": 2, "transform": "identity", "name": "kind"}]},
        writeOrder={"orderId": 1, "fields": [sort_field]},
        properties={"owner": "finance"},
    )
    table = lake.catalog.load_table("sales.events")
    assert [(field.source_id, field.name) for field in table.spec().fields] == [(2, "kind")]
    assert [(field.source_id, field.direction.value) for field in table.sort_order().fields] == [(1, "desc")]
    assert table.properties["owner"] == "finance"


def test_a_rest_commit_moves_the_metadata_location_and_version_token(lake, api):
    created = create_table(lake)
    table = lake.catalog.load_table("sales.events")
    append(table, [{"id": 1, "kind": "a"}])
    pointer = api.get_table_metadata_location(**lake.address())
    assert pointer["metadataLocation"] == table.metadata_location
    assert pointer["versionToken"] != created["versionToken"]
    assert rows_of(table) == [{"id": 1, "kind": "a"}]


def test_a_table_made_without_a_schema_takes_its_first_metadata_from_the_client(lake, api):
    created = api.create_table(**lake.address(), format="ICEBERG")
    pointer = api.get_table_metadata_location(**lake.address())
    assert "metadataLocation" not in pointer

    lake.create_table("model")
    metadata = lake.rest.get("namespaces/sales/tables/model")["metadata"]
    own = {"location": pointer["warehouseLocation"], "table-uuid": str(uuid.uuid4())}
    location = upload_metadata(lake, metadata | own)
    api.update_table_metadata_location(
        **lake.address(), versionToken=created["versionToken"], metadataLocation=location
    )
    table = lake.catalog.load_table("sales.events")
    append_each(table, [1])
    assert ids_of(table) == [1]


def test_one_version_token_admits_one_update(lake, api):
    token = create_table(lake)["versionToken"]
    locations = [upload_next_metadata(lake, owner=str(number)) for number in range(6)]

    def update(location):
        try:
            return api.update_table_metadata_location(
                **lake.address(), versionToken=token, metadataLocation=location
            )
        except api.exceptions.ConflictException:
            return None

    with ThreadPoolExecutor(len(locations)) as pool:
        [winner] = filter(None, pool.map(update, locations))
    assert (
        api.get_table_metadata_location(**lake.address())["versionToken"] == winner["versionToken"] != token
    )
    table = lake.catalog.load_table("sales.events")
    assert table.metadata_location == winner["metadataLocation"] == locations[int(table.properties["owner"])]


def test_a_metadata_location_must_hold_metadata_inside_the_table(lake, api):
    token = create_table(lake)["versionToken"]
    table = lake.catalog.load_table("sales.events")
    garbage = upload_metadata(lake, {"location": table.location()})
    missing = f"{table.location()}/metadata/missing.metadata.json"
    for location in (garbage, missing, lake.create_table("other").metadata_location):
        update = lake.address() | {"versionToken": token, "metadataLocation": location}
        assert refusal(api.update_table_metadata_location, **update) == BAD_REQUEST
    assert api.get_table_metadata_location(**lake.address())["metadataLocation"] == table.metadata_location


def test_a_renamed_table_keeps_its_arn_and_rows(lake, api):
    append_each(lake.create_table(), [1])
    arn = api.get_table(**lake.address())["tableARN"]
    lake.catalog.create_namespace("archive")
    api.rename_table(**lake.address(), newNamespaceName="archive", newName="old_events")
    described = api.get_table(tableArn=arn)
    assert (described["namespace"], described["name"]) == (["archive"], "old_events")
    assert ids_of(lake.catalog.load_table("archive.old_events")) == [1]
    assert refusal(api.get_table, **lake.address()) == NOT_FOUND


def test_a_stale_version_token_neither_renames_nor_deletes(lake, api):
    stale = create_table(lake)["versionToken"]
    append_each(lake.catalog.load_table("sales.events"), [1])
    assert refusal(api.rename_table, **lake.address(), newName="other", versionToken=stale) == CONFLICT
    assert refusal(api.delete_table, **lake.address(), versionToken=stale) == CONFLICT

    api.delete_table(**lake.address(), versionToken=api.get_table(**lake.address())["versionToken"])
    assert not lake.catalog.table_exists("sales.events")


def test_tables_are_paged_across_namespaces_and_filtered(lake, api):
    lake.catalog.create_namespace("archive")
    api.create_table(**lake.address("day_0") | {"namespace": "archive"}, format="ICEBERG")
    for name in ("day_2", "day_1", "other"):
        lake.create_table(name)
    bucket = {"tableBucketARN": lake.arn}
    assert pages_of(api, "list_tables", "tables", **bucket, prefix="day_") == [["day_0", "day_1"], ["day_2"]]
    assert pages_of(api, "list_tables", "tables", **bucket, namespace="archive") == [["day_0"]]


def test_table_errors(lake, api):
    lake.create_table()
    lake.create_table("taken")
    unknown_type = {"iceberg": {"schema": {"fields": [{"name": "a", "type": "blob"}]}}}
    assert refusal(api.create_table, **lake.address(), format="ICEBERG") == CONFLICT
    assert refusal(api.create_table, **lake.address("new"), format="DELTA") == BAD_REQUEST
    assert (
        refusal(api.create_table, **lake.address("new"), format="ICEBERG", metadata=unknown_type)
        == BAD_REQUEST
    )
    assert refusal(api.rename_table, **lake.address(), newName="taken") == CONFLICT
    for call in (api.get_table, api.delete_table, api.get_table_metadata_location):
        assert refusal(call, **lake.address("new")) == NOT_FOUND


def test_aws_cli_manages_a_table_made_through_rest(lake):
    table = lake.create_table()
    address = ["--table-bucket-arn", lake.arn, "--namespace", "sales", "--name", "events"]
    pointer = aws(lake.server, "s3tables", "get-table-metadata-location", *address)
    assert pointer["metadataLocation"] == table.metadata_location

    aws(lake.server, "s3tables", "delete-table", *address, "--version-token", pointer["versionToken"])
    with pytest.raises(RuntimeError, match="NotFoundException"):
        aws(lake.server, "s3tables", "get-table", *address)
