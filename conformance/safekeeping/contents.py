"""A little of everything that a server stores, and the proof that another server has it all."""

import pyarrow as pa
import pytest
from botocore.exceptions import ClientError

from harness.catalog import pyiceberg_catalog
from harness.server import Server
from plugins.modules import echo
from tiers.server import TieredServer
from wire.objects import MIB, Upload, keys, put_in_parts, read
from wire.policies import policy

BUCKET = "kept"
LAKE = "lake"
TABLE = "sales.events"
USER = {"access_key": "KEPTUSERKEY0000000000", "secret_key": "only-for-this-test-folder"}
CUSTOMER_KEY = {"SSECustomerAlgorithm": "AES256", "SSECustomerKey": "k" * 32}
READS = {"Effect": "Allow", "Action": "s3:GetObject", "Resource": f"arn:aws:s3:::{BUCKET}/*"}


def pattern(size: int, name: str) -> bytes:
    """Packs well, and its period is no block's size."""
    return (f"{name:.<30}|".encode() * (size // 31 + 1))[:size]


# By key: the size, and how it is written.
OBJECTS: dict[str, tuple[int, dict[str, str]]] = {
    "empty": (0, {}),
    "small/a b+ü": (100, {}),
    "large": (300_000, {}),
    "three pieces": (17 * MIB, {}),
    "sse-s3": (140_000, {"ServerSideEncryption": "AES256"}),
    "sse-kms": (500, {"ServerSideEncryption": "aws:kms", "SSEKMSKeyId": "finance"}),
    "cold/large": (200_000, {"StorageClass": "STANDARD_IA"}),
    "cold/small": (700, {"StorageClass": "STANDARD_IA", "ServerSideEncryption": "AES256"}),
}
PARTS = [pattern(5 * MIB, "first part"), pattern(900, "last part")]


def ids(*numbers: int) -> pa.Table:
    return pa.table({"id": pa.array(numbers, pa.int64())})


def table_ids(server: Server, name: str = TABLE, lake: str = LAKE, snapshot: int | None = None) -> list[int]:
    rows = pyiceberg_catalog(server, lake).load_table(name).scan(snapshot_id=snapshot).to_arrow()
    return sorted(rows["id"].to_pylist())


def fill(server: TieredServer) -> None:
    s3 = server.s3
    (server.root / "reads.json").write_text(policy(READS))
    user = ["--access-key", USER["access_key"], "--secret-key", USER["secret_key"]]
    server.cli("user", "add", "ana", *user, "--policy", server.root / "reads.json")
    server.cli("kms", "add", "finance")
    s3.create_bucket(Bucket=BUCKET)
    s3.put_bucket_versioning(Bucket=BUCKET, VersioningConfiguration={"Status": "Enabled"})
    for key, (size, options) in OBJECTS.items():
        s3.put_object(Bucket=BUCKET, Key=key, Body=pattern(size, key), Metadata={"of": "old"}, **options)
    s3.put_object(Bucket=BUCKET, Key="sse-c", Body=b"secret", **CUSTOMER_KEY)
    s3.copy_object(Bucket=BUCKET, Key="copy", CopySource=f"{BUCKET}/large")
    put_in_parts(s3, BUCKET, "multipart", PARTS)
    Upload(s3, BUCKET, "unfinished").add(b"waiting")
    for body in (b"first", b"second"):
        s3.put_object(Bucket=BUCKET, Key="deleted", Body=body)
    s3.delete_object(Bucket=BUCKET, Key="deleted")

    server.client("s3tables").create_table_bucket(name=LAKE)
    catalog = pyiceberg_catalog(server, LAKE)
    catalog.create_namespace("sales", {"owner": "ana"})
    table = catalog.create_table(TABLE, ids().schema)
    table.append(ids(1, 2))
    server.cli("table", "tag", f"{LAKE}.{TABLE}", "first")
    table.refresh().append(ids(3))
    (server.root / "echo.wasm").write_bytes(echo())
    server.cli("plugin", "add", server.root / "echo.wasm")
    server.cli("table", "partition-by", f"{LAKE}.{TABLE}", "twin = echo(id)")
    server.cli("table", "maintain", f"{LAKE}.{TABLE}")
    server.settle()


def verify_objects(server: Server) -> None:
    s3 = server.client("s3")
    assert set(keys(s3, BUCKET)) == {*OBJECTS, "sse-c", "copy", "multipart"}
    for key, (size, options) in OBJECTS.items():
        found = s3.get_object(Bucket=BUCKET, Key=key)
        assert found["Body"].read() == pattern(size, key), key
        assert found["Metadata"] == {"of": "old"}
        for name in ("StorageClass", "ServerSideEncryption"):
            assert name not in options or found[name] == options[name]
    assert read(s3, BUCKET, "sse-c", **CUSTOMER_KEY) == b"secret"
    assert read(s3, BUCKET, "copy") == read(s3, BUCKET, "large")
    assert read(s3, BUCKET, "multipart") == b"".join(PARTS)
    versions = s3.list_object_versions(Bucket=BUCKET, Prefix="deleted")["Versions"]
    bodies = [read(s3, BUCKET, "deleted", VersionId=version["VersionId"]) for version in versions]
    assert bodies == [b"second", b"first"]

    [upload] = s3.list_multipart_uploads(Bucket=BUCKET)["Uploads"]
    names = {"Bucket": BUCKET, "Key": "unfinished", "UploadId": upload["UploadId"]}
    parts = [{"PartNumber": 1, "ETag": s3.list_parts(**names)["Parts"][0]["ETag"]}]
    s3.complete_multipart_upload(**names, MultipartUpload={"Parts": parts})
    assert read(s3, BUCKET, "unfinished") == b"waiting"

    ana = server.client("s3", access_key=USER["access_key"], secret_key=USER["secret_key"])
    assert read(ana, BUCKET, "sse-kms") == pattern(500, "sse-kms")
    with pytest.raises(ClientError, match="AccessDenied"):
        ana.put_object(Bucket=BUCKET, Key="forbidden", Body=b"")


def verify_table(server: Server) -> None:
    catalog = pyiceberg_catalog(server, LAKE)
    assert catalog.load_namespace_properties("sales")["owner"] == "ana"
    table = catalog.load_table(TABLE)
    assert table_ids(server) == [1, 2, 3]
    assert table_ids(server, snapshot=table.refs()["first"].snapshot_id) == [1, 2]
    live = next(iter(table.scan().plan_files())).file.file_path
    with pytest.raises(ClientError, match="can still reach"):
        server.client("s3").delete_object(Bucket=LAKE, Key=live.removeprefix(f"s3://{LAKE}/"))

    # A new row is keyed only if the plugin is there too.
    table.append(ids(4))
    server.cli("table", "maintain", f"{LAKE}.{TABLE}")
    keyed = catalog.load_table(f"{TABLE}__keyed").scan().to_arrow().sort_by("id")
    assert keyed["twin"].to_pylist() == [1, 2, 3, 4]


def verify(server: Server) -> None:
    """It also writes, so it passes only once."""
    verify_objects(server)
    verify_table(server)
