"""Storage classes, and what ordinary calls do with cold objects."""

from pathlib import Path

import pytest

from harness.aws_cli import aws
from tiers.calls import BODY, classes, put, wait_for_restore
from wire.expect import refused
from wire.objects import MIN_PART, Upload, noise, put_in_parts, read

TIER_OF = {
    "STANDARD": "hot",
    "REDUCED_REDUNDANCY": "hot",
    "STANDARD_IA": "infrequent",
    "ONEZONE_IA": "infrequent",
    "GLACIER_IR": "archive_instant",
    "GLACIER": "archive",
    "DEEP_ARCHIVE": "deep_archive",
}


def test_each_class_has_its_tier(server, s3, bucket):
    for storage_class, tier in TIER_OF.items():
        put(s3, bucket, storage_class, storage_class)
        named = None if storage_class == "STANDARD" else storage_class
        assert s3.head_object(Bucket=bucket, Key=storage_class).get("StorageClass") == named
        assert server.tier_of(bucket, storage_class) == tier
    assert classes(s3, bucket) == {name: name for name in TIER_OF}
    server.wait_for_spread(bucket, hot=2, infrequent=2, archive_instant=1, archive=1, deep_archive=1)

    reply = s3.get_object(Bucket=bucket, Key="GLACIER_IR")
    assert (reply["StorageClass"], reply["Body"].read()) == ("GLACIER_IR", BODY)
    assert reply["ResponseMetadata"]["HTTPHeaders"]["x-nunatak-tier"] == "archive_instant"
    attributes = s3.get_object_attributes(Bucket=bucket, Key="GLACIER", ObjectAttributes=["StorageClass"])
    assert attributes["StorageClass"] == "GLACIER"


def test_a_write_without_a_class_takes_the_buckets_default(s3, bucket):
    def default():
        return s3.get_bucket_default_storage_class(Bucket=bucket)["DefaultStorageClassConfiguration"]

    def set_default(name):
        configuration = {"DefaultStorageClass": name}
        s3.put_bucket_default_storage_class(Bucket=bucket, DefaultStorageClassConfiguration=configuration)

    assert default() == {"DefaultStorageClass": "STANDARD"}
    put(s3, bucket, "before")
    set_default("INTELLIGENT_TIERING")
    with refused(400):
        set_default("GLACIER")
    assert default() == {"DefaultStorageClass": "INTELLIGENT_TIERING"}
    put(s3, bucket, "put")
    put(s3, bucket, "named", "STANDARD")
    put_in_parts(s3, bucket, "parts", [b"x"])
    s3.copy_object(Bucket=bucket, Key="copy", CopySource=f"{bucket}/before")
    defaulted = dict.fromkeys(["put", "parts", "copy"], "INTELLIGENT_TIERING")
    assert classes(s3, bucket) == {"before": "STANDARD", "named": "STANDARD"} | defaulted


def test_empty_small_and_multipart_objects_move(server, s3, bucket):
    parts = [noise(MIN_PART), noise(1000)]
    put(s3, bucket, "empty", "STANDARD_IA", Body=b"")
    put(s3, bucket, "small", "STANDARD_IA", Body=b"small")
    etag = put_in_parts(s3, bucket, "parts", parts, StorageClass="STANDARD_IA")["ETag"]
    server.wait_for_spread(bucket, infrequent=3)
    server.settle()
    assert [read(s3, bucket, key) for key in ("empty", "small")] == [b"", b"small"]
    assert read(s3, bucket, "parts", IfMatch=etag) == b"".join(parts)
    assert read(s3, bucket, "parts", PartNumber=2) == parts[1]


def test_copies_of_a_cold_object_have_its_bytes_and_their_own_class(server, s3, bucket):
    put(s3, bucket, "cold", "GLACIER_IR")
    server.wait_for_spread(bucket, archive_instant=1)
    source = f"{bucket}/cold"
    s3.copy_object(Bucket=bucket, Key="cooler", CopySource=source, StorageClass="STANDARD_IA")
    server.wait_for_spread(bucket, infrequent=2)
    s3.copy_object(Bucket=bucket, Key="plain", CopySource=source)
    upload = Upload(s3, bucket, "part")
    upload.add_copy(source, CopySourceRange="bytes=70000-150000")
    upload.complete()
    s3.copy_object(Bucket=bucket, Key="cold", CopySource=source, StorageClass="ONEZONE_IA")
    expected = {"cold": "ONEZONE_IA", "cooler": "STANDARD_IA", "plain": "STANDARD", "part": "STANDARD"}
    assert classes(s3, bucket) == expected
    server.wait_for_spread(bucket, hot=4)
    assert all(read(s3, bucket, key) == BODY for key in ("cold", "cooler", "plain"))
    assert read(s3, bucket, "part") == BODY[70_000:150_001]


def test_encrypted_objects_move_as_they_are(start):
    secret = b"a secret in clear text; " * 10_000
    customer = {"SSECustomerAlgorithm": "AES256", "SSECustomerKey": noise(32)}
    kinds = {
        "s3": ({"ServerSideEncryption": "AES256"}, {}),
        "kms": ({"ServerSideEncryption": "aws:kms"}, {}),
        "customer": (customer, customer),
    }
    server = start(tiers={"infrequent": {"compress": False}})
    s3, bucket = server.s3, server.new_bucket()
    for key, (writing, _) in kinds.items():
        put(s3, bucket, key, "STANDARD_IA", Body=secret, **writing)
    server.wait_for_spread(bucket, infrequent=3)
    server.settle()
    stored = [Path(name).read_bytes() for name in server.local_copies()]
    assert len(stored) == 3
    assert not any(b"a secret" in segment for segment in stored)
    for key, (_, reading) in kinds.items():
        assert read(s3, bucket, key, **reading) == secret
        assert read(s3, bucket, key, Range="bytes=65530-65545", **reading) == secret[65_530:65_546]
    with refused(400):
        read(s3, bucket, "customer")
    s3.copy_object(Bucket=bucket, Key="copy", CopySource=f"{bucket}/kms", ServerSideEncryption="AES256")
    assert read(s3, bucket, "copy") == secret


def test_the_aws_command_archives_restores_and_downloads(server, s3, bucket, tmp_path):
    (tmp_path / "up").write_bytes(BODY)
    url, names = f"s3://{bucket}/key", ["--bucket", bucket, "--key", "key"]
    aws(server, "s3", "cp", "--quiet", tmp_path / "up", url, "--storage-class", "GLACIER")
    server.wait_for_spread(bucket, archive=1)
    with pytest.raises(RuntimeError, match="InvalidObjectState"):
        aws(server, "s3api", "get-object", *names, tmp_path / "down")
    request = "Days=36500,GlacierJobParameters={Tier=Bulk}"
    aws(server, "s3api", "restore-object", *names, "--restore-request", request)
    wait_for_restore(s3, bucket, "key")
    aws(server, "s3", "cp", "--quiet", url, tmp_path / "down")
    assert (tmp_path / "down").read_bytes() == BODY
