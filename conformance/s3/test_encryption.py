from base64 import b64encode

import pytest

from wire.digests import checksum, etag
from wire.expect import refused, status_of
from wire.objects import MIB, MIN_PART, Upload, keys, noise, put_in_parts, read

KMS_KEY = "encryption-tests"
CUSTOMER_KEY = noise(32)
CUSTOMER = {"SSECustomerAlgorithm": "AES256", "SSECustomerKey": CUSTOMER_KEY}
WRITE = {
    "plain": {},
    "sse-s3": {"ServerSideEncryption": "AES256"},
    "sse-kms": {"ServerSideEncryption": "aws:kms", "SSEKMSKeyId": KMS_KEY},
    "sse-c": CUSTOMER,
}
ECHO = WRITE | {
    "sse-c": {"SSECustomerAlgorithm": "AES256", "SSECustomerKeyMD5": checksum("MD5", CUSTOMER_KEY)}
}
ENCRYPTED = ["sse-s3", "sse-kms", "sse-c"]


@pytest.fixture(scope="module", autouse=True)
def kms_key(server):
    server.cli("kms", "add", KMS_KEY)


def key_for(kind, prefix=""):
    """What each read and each part of such an object must carry."""
    return {prefix + name: value for name, value in CUSTOMER.items()} if kind == "sse-c" else {}


def encryption_of(reply):
    return {name: value for name, value in reply.items() if name.startswith(("SSE", "ServerSideEncryption"))}


def set_default(s3, bucket, **default):
    rules = [{"ApplyServerSideEncryptionByDefault": default}]
    s3.put_bucket_encryption(Bucket=bucket, ServerSideEncryptionConfiguration={"Rules": rules})


@pytest.mark.parametrize("kind", ENCRYPTED)
@pytest.mark.parametrize("size", [0, 1, 65_536, MIB + 1])
def test_an_encrypted_object_round_trips(s3, bucket, kind, size):
    body = noise(size)
    assert encryption_of(s3.put_object(Bucket=bucket, Key="key", Body=body, **WRITE[kind])) == ECHO[kind]
    head = s3.head_object(Bucket=bucket, Key="key", **key_for(kind))
    assert (encryption_of(head), head["ContentLength"]) == (ECHO[kind], size)
    assert s3.list_objects_v2(Bucket=bucket)["Contents"][0]["Size"] == size
    assert read(s3, bucket, "key", **key_for(kind)) == body
    assert kind != "sse-s3" or head["ETag"] == etag(body)


@pytest.mark.parametrize("kind", ENCRYPTED)
def test_ranges_and_parts_of_an_encrypted_multipart_object(s3, bucket, kind):
    parts, upload = [noise(MIN_PART + 3), noise(70_000)], Upload(s3, bucket, "key", **WRITE[kind])
    assert encryption_of(upload.created) == ECHO[kind]
    for part in parts:
        assert encryption_of(upload.add(part, **key_for(kind))) == ECHO[kind]
    upload.complete(**key_for(kind))
    whole = b"".join(parts)
    for first, last in [
        (0, 0),
        (15, 17),
        (65_535, 65_536),
        (MIN_PART, MIN_PART + 66_000),
        (1, len(whole) - 1),
    ]:
        assert (
            read(s3, bucket, "key", Range=f"bytes={first}-{last}", **key_for(kind)) == whole[first : last + 1]
        )
    assert read(s3, bucket, "key", PartNumber=2, **key_for(kind)) == parts[1]


@pytest.mark.parametrize("source", WRITE)
@pytest.mark.parametrize("target", WRITE)
def test_a_copy_has_the_encryption_asked_for_and_not_its_sources(s3, bucket, source, target):
    body, unlock = noise(200_000), key_for(source, "CopySource")
    s3.put_object(Bucket=bucket, Key="source", Body=body, **WRITE[source])
    s3.copy_object(Bucket=bucket, Key="copy", CopySource=f"{bucket}/source", **unlock, **WRITE[target])
    upload = Upload(s3, bucket, "parts", **WRITE[target])
    upload.add_copy(f"{bucket}/source", CopySourceRange="bytes=5-199999", **unlock, **key_for(target))
    upload.complete(**key_for(target))
    for key, expected in [("copy", body), ("parts", body[5:])]:
        reply = s3.get_object(Bucket=bucket, Key=key, **key_for(target))
        assert (encryption_of(reply), reply["Body"].read()) == (ECHO[target], expected)


def test_a_customers_object_opens_only_with_its_key(s3, bucket):
    names, wrong = {"Bucket": bucket, "Key": "key"}, CUSTOMER | {"SSECustomerKey": noise(32, seed=1)}
    s3.put_object(**names, Body=b"x", **CUSTOMER)
    with refused(400, "InvalidRequest"):
        s3.get_object(**names)
    with refused(400):
        s3.head_object(**names)
    with refused(400, "InvalidRequest"):
        s3.copy_object(Bucket=bucket, Key="copy", CopySource=names)
    assert status_of(s3.get_object, **names, **wrong) in (400, 403)
    upload = Upload(s3, bucket, "parts", **CUSTOMER)
    with refused(400, "InvalidRequest"):
        upload.add(b"x")
    assert status_of(upload.add, body=b"x", **wrong) in (400, 403)


def test_a_customers_key_is_rotated_by_a_copy_onto_itself(s3, bucket):
    names, new = {"Bucket": bucket, "Key": "key"}, CUSTOMER | {"SSECustomerKey": noise(32, seed=1)}
    s3.put_object(**names, Body=b"x", **CUSTOMER)
    s3.copy_object(**names, CopySource=names, **key_for("sse-c", "CopySource"), **new)
    assert read(s3, bucket, "key", **new) == b"x"
    assert status_of(s3.get_object, **names, **CUSTOMER) in (400, 403)


@pytest.mark.parametrize(
    "arguments",
    [
        CUSTOMER | {"SSECustomerKey": b"too short"},
        CUSTOMER
        | {"SSECustomerKey": b64encode(CUSTOMER_KEY).decode(), "SSECustomerKeyMD5": checksum("MD5", b"")},
        CUSTOMER | {"SSECustomerAlgorithm": "ROT13"},
        CUSTOMER | WRITE["sse-s3"],
        {"SSECustomerAlgorithm": "AES256"},
        {"ServerSideEncryption": "ROT13"},
        {"ServerSideEncryption": "AES256", "SSEKMSKeyId": KMS_KEY},
    ],
    ids=["short-key", "wrong-md5", "customer-algorithm", "two-kinds", "no-key", "algorithm", "stray-kms-key"],
)
def test_unusable_encryption_headers_store_nothing(s3, bucket, arguments):
    with refused(400):
        s3.put_object(Bucket=bucket, Key="key", Body=b"x", **arguments)
    assert keys(s3, bucket) == []


def test_a_kms_key_is_named_by_name_or_arn_and_must_exist(server, s3, bucket):
    assert KMS_KEY in server.cli("kms", "list").stdout
    by_arn = WRITE["sse-kms"] | {"SSEKMSKeyId": f"arn:aws:kms:us-east-1:000000000000:key/{KMS_KEY}"}
    assert encryption_of(s3.put_object(Bucket=bucket, Key="key", Body=b"x", **by_arn)) == by_arn
    with refused(400, "KMS.NotFoundException"):
        s3.put_object(Bucket=bucket, Key="key", Body=b"y", **by_arn | {"SSEKMSKeyId": "never-added"})
    assert read(s3, bucket, "key") == b"x"


@pytest.mark.parametrize(
    ("kind", "default"),
    [
        ("sse-s3", {"SSEAlgorithm": "AES256"}),
        ("sse-kms", {"SSEAlgorithm": "aws:kms", "KMSMasterKeyID": KMS_KEY}),
    ],
)
def test_the_buckets_default_covers_new_writes_that_ask_for_nothing(s3, bucket, kind, default):
    s3.put_object(Bucket=bucket, Key="before", Body=b"x")
    set_default(s3, bucket, **default)
    [rule] = s3.get_bucket_encryption(Bucket=bucket)["ServerSideEncryptionConfiguration"]["Rules"]
    assert rule["ApplyServerSideEncryptionByDefault"] == default
    s3.put_object(Bucket=bucket, Key="put", Body=b"x")
    s3.copy_object(Bucket=bucket, Key="copy", CopySource=f"{bucket}/before")
    put_in_parts(s3, bucket, "parts", [b"x"])
    assert encryption_of(s3.put_object(Bucket=bucket, Key="own", Body=b"x", **CUSTOMER)) == ECHO["sse-c"]
    s3.delete_bucket_encryption(Bucket=bucket)
    s3.put_object(Bucket=bucket, Key="after", Body=b"x")
    for key, expected in {
        "before": "plain",
        "put": kind,
        "copy": kind,
        "parts": kind,
        "after": "plain",
    }.items():
        reply = s3.get_object(Bucket=bucket, Key=key)
        assert (encryption_of(reply), reply["Body"].read()) == (ECHO[expected], b"x"), key
    with refused(404, "ServerSideEncryptionConfigurationNotFoundError"):
        s3.get_bucket_encryption(Bucket=bucket)


def test_no_file_holds_the_plaintext_and_a_restart_still_reads_it(new_server):
    server = new_server()
    server.cli("kms", "add", KMS_KEY)
    s3 = server.client("s3")
    s3.create_bucket(Bucket="vault")
    bodies = {}
    for kind in WRITE:
        for size in (2_000, 300_000):
            whole = bodies[kind, f"{kind}/put/{size}"] = noise(size, seed=len(bodies))
            part = bodies[kind, f"{kind}/parts/{size}"] = noise(size, seed=len(bodies))
            s3.put_object(Bucket="vault", Key=f"{kind}/put/{size}", Body=whole, **WRITE[kind])
            upload = Upload(s3, "vault", f"{kind}/parts/{size}", **WRITE[kind])
            upload.add(part, **key_for(kind))
            upload.complete(**key_for(kind))
    server.stop()

    stored = b"".join(path.read_bytes() for path in server.data_dir.rglob("*") if path.is_file())
    visible = {
        name for name, body in bodies.items() if any(body[at : at + 24] in stored for at in (100, 1500))
    }
    # Finding the plain objects proves that the search would find the others.
    assert visible == {name for name in bodies if name[0] == "plain"}
    assert not any(
        form in stored for form in (CUSTOMER_KEY, b64encode(CUSTOMER_KEY), CUSTOMER_KEY.hex().encode())
    )

    server.start()
    for (kind, key), body in bodies.items():
        assert read(s3, "vault", key, **key_for(kind)) == body
