"""Encryption that is set through the S3 Tables API."""

import secrets
import uuid

import pytest

from harness.protocols import object_at
from harness.table_contents import append_each, data_files, ids_of
from harness.warehouse import Warehouse
from wire.expect import refused

COLUMNS = {
    "iceberg": {"schema": {"fields": [{"name": "id", "type": "long"}, {"name": "kind", "type": "string"}]}}
}


def under_key(name):
    return {"sseAlgorithm": "aws:kms", "kmsKeyArn": f"arn:aws:kms:us-east-1:000000000000:key/{name}"}


def under_new_key(server):
    name = f"key-{uuid.uuid4().hex[:12]}"
    server.cli("kms", "add", name)
    return under_key(name)


def create(lake, name="events", **options):
    lake.s3tables.create_table(**lake.address(name), format="ICEBERG", metadata=COLUMNS, **options)
    return lake.catalog.load_table(("sales", name))


def keys_in_use(lake, table):
    return {lake.s3.head_object(**object_at(path)).get("SSEKMSKeyId") for path in lake.stored_files(table)}


def test_a_table_keeps_the_default_that_its_bucket_had_at_its_creation(lake):
    api, bucket, encryption = lake.s3tables, {"tableBucketARN": lake.arn}, under_new_key(lake.server)
    api.put_table_bucket_encryption(**bucket, encryptionConfiguration=encryption)
    assert api.get_table_bucket_encryption(**bucket)["encryptionConfiguration"] == encryption
    table = lake.create_table()
    api.delete_table_bucket_encryption(**bucket)

    append_each(table, [1])
    assert api.get_table_encryption(**lake.address())["encryptionConfiguration"] == encryption
    assert keys_in_use(lake, table) == {encryption["kmsKeyArn"]}
    assert keys_in_use(lake, lake.create_table("later")) == {None}


def test_every_file_has_the_tables_key_whoever_wrote_it(lake, root, protocol):
    default, own = under_new_key(lake.server), under_new_key(lake.server)
    lake.s3tables.put_table_bucket_encryption(tableBucketARN=lake.arn, encryptionConfiguration=default)
    create(lake, encryptionConfiguration=own)
    table = root.load(protocol)
    append_each(table, [1, 2])
    stale = root.load("rest")
    lake.maintain()
    append_each(stale, [3])
    assert (len(data_files(table)), ids_of(table)) == (2, [1, 2, 3])
    assert keys_in_use(lake, table) == {own["kmsKeyArn"]}


def test_no_file_on_disk_holds_a_value_of_an_encrypted_table(new_server):
    lake = Warehouse(new_server())
    options = {
        "plain": {},
        "managed": {"encryptionConfiguration": {"sseAlgorithm": "AES256"}},
        "named": {"encryptionConfiguration": under_new_key(lake.server)},
    }
    # Short enough to appear whole in the bounds of a manifest.
    values = {name: secrets.token_hex(8) for name in options}
    uncompressed = {"write.parquet.compression-codec": "uncompressed", "write.avro.compression-codec": "null"}
    for name, value in values.items():
        table = create(lake, name, **options[name])
        table.transaction().set_properties(uncompressed | {"note": value}).commit_transaction()
        append_each(table, [1, 2], kind=value)
        lake.maintain(name)
        assert len(data_files(table)) == 1
    lake.server.stop()

    stored = b"".join(path.read_bytes() for path in lake.server.data_dir.rglob("*") if path.is_file())
    # Finding the plain table's value proves that the search would find the others.
    assert [name for name, value in values.items() if value.encode() in stored] == ["plain"]
    lake.server.start()
    assert ids_of(table, row_filter=f"kind = '{value}'") == [1, 2]


@pytest.mark.parametrize(
    "encryption",
    [under_key("never-added"), {"sseAlgorithm": "aws:kms"}, {"sseAlgorithm": "ROT13"}],
    ids=["unknown key", "no key", "unknown algorithm"],
)
def test_unusable_encryption_is_refused(lake, encryption):
    with refused(400, "BadRequestException"):
        lake.s3tables.put_table_bucket_encryption(tableBucketARN=lake.arn, encryptionConfiguration=encryption)
    with refused(400, "BadRequestException"):
        create(lake, encryptionConfiguration=encryption)
    assert lake.catalog.list_tables("sales") == []
