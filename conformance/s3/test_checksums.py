import pytest

from wire.digests import ALGORITHMS, checksum, composite_checksum
from wire.expect import refused
from wire.objects import MIN_PART, Upload, keys, noise

BODY = noise(200_000)
PARTS = [noise(MIN_PART), noise(1000)]
CRCS = ["CRC32", "CRC32C", "CRC64NVME"]
MULTIPART_KINDS = [
    *((algorithm, "COMPOSITE") for algorithm in ALGORITHMS if algorithm != "CRC64NVME"),
    *((algorithm, "FULL_OBJECT") for algorithm in CRCS),
]


def argument(algorithm, data):
    return {f"Checksum{algorithm}": checksum(algorithm, data)}


def stored_checksum(s3, bucket, key):
    head = s3.head_object(Bucket=bucket, Key=key, ChecksumMode="ENABLED")
    return {name: value for name, value in head.items() if name.startswith("Checksum")}


def uploaded(s3, bucket, algorithm, kind, parts):
    upload = Upload(s3, bucket, "key", ChecksumAlgorithm=algorithm, ChecksumType=kind)
    assert (upload.created["ChecksumAlgorithm"], upload.created["ChecksumType"]) == (algorithm, kind)
    for part in parts:
        assert upload.add(part, **argument(algorithm, part))[f"Checksum{algorithm}"] == checksum(
            algorithm, part
        )
    return upload


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_checksum_is_verified_and_kept(s3, bucket, algorithm):
    with refused(400, "BadDigest"):
        s3.put_object(Bucket=bucket, Key="key", Body=BODY, **argument(algorithm, b"other"))
    assert keys(s3, bucket) == []
    expected = argument(algorithm, BODY) | {"ChecksumType": "FULL_OBJECT"}
    assert (
        expected.items()
        <= s3.put_object(Bucket=bucket, Key="key", Body=BODY, **argument(algorithm, BODY)).items()
    )
    assert stored_checksum(s3, bucket, "key") == expected
    assert (
        s3.get_object_attributes(Bucket=bucket, Key="key", ObjectAttributes=["Checksum"])["Checksum"]
        == expected
    )
    [entry] = s3.list_objects_v2(Bucket=bucket)["Contents"]
    assert (entry["ChecksumAlgorithm"], entry["ChecksumType"]) == ([algorithm], "FULL_OBJECT")


def test_an_upload_without_a_checksum_gets_crc64nvme(s3, raw, bucket):
    raw.call("PUT", f"/{bucket}/key", body=BODY)
    assert stored_checksum(s3, bucket, "key") == argument("CRC64NVME", BODY) | {"ChecksumType": "FULL_OBJECT"}


@pytest.mark.parametrize(
    ("headers", "status", "sent"),
    [
        ({}, 200, False),
        ({"x-amz-checksum-mode": "ENABLED"}, 200, True),
        ({"x-amz-checksum-mode": "ENABLED", "range": "bytes=0-9"}, 206, False),
    ],
    ids=["not-asked", "asked", "range"],
)
def test_the_checksum_comes_only_on_request_and_with_the_whole_body(s3, raw, bucket, headers, status, sent):
    s3.put_object(Bucket=bucket, Key="key", Body=BODY, **argument("CRC32", BODY))
    reply = raw.call("GET", f"/{bucket}/key", headers)
    assert (reply.status, "x-amz-checksum-crc32" in reply.headers) == (status, sent)


@pytest.mark.parametrize(
    "headers",
    [
        {"x-amz-checksum-crc32": "not base64"},
        {"x-amz-checksum-sha256": checksum("CRC32", b"x")},
        {"x-amz-checksum-crc32": checksum("CRC32", b"x"), "x-amz-checksum-sha1": checksum("SHA1", b"x")},
        {"x-amz-sdk-checksum-algorithm": "CRC32"},
    ],
    ids=["malformed", "wrong-length", "two-algorithms", "announced-but-absent"],
)
def test_unusable_checksum_headers_are_refused(s3, raw, bucket, headers):
    assert raw.call("PUT", f"/{bucket}/key", headers, b"x").status == 400
    assert keys(s3, bucket) == []


@pytest.mark.parametrize(("asked", "algorithm"), [({}, "SHA1"), ({"ChecksumAlgorithm": "CRC32C"}, "CRC32C")])
def test_a_copy_keeps_the_algorithm_unless_told_another(s3, bucket, asked, algorithm):
    s3.put_object(Bucket=bucket, Key="source", Body=BODY, **argument("SHA1", BODY))
    reply = s3.copy_object(Bucket=bucket, Key="copy", CopySource=f"{bucket}/source", **asked)
    assert argument(algorithm, BODY).items() <= reply["CopyObjectResult"].items()
    assert stored_checksum(s3, bucket, "copy") == argument(algorithm, BODY) | {"ChecksumType": "FULL_OBJECT"}


@pytest.mark.parametrize(("algorithm", "kind"), MULTIPART_KINDS)
def test_the_checksum_of_a_multipart_object(s3, bucket, algorithm, kind):
    name, upload = f"Checksum{algorithm}", uploaded(s3, bucket, algorithm, kind, PARTS)
    assert [part[name] for part in s3.list_parts(**upload.names)["Parts"]] == [
        part[name] for part in upload.parts
    ]
    value = (
        composite_checksum(algorithm, PARTS) if kind == "COMPOSITE" else checksum(algorithm, b"".join(PARTS))
    )
    expected = {name: value, "ChecksumType": kind}
    assert expected.items() <= upload.complete().items()
    assert stored_checksum(s3, bucket, "key") == expected


def test_parts_keep_their_checksums_after_completion(s3, bucket):
    uploaded(s3, bucket, "SHA256", "COMPOSITE", PARTS).complete()
    reply = s3.get_object(Bucket=bucket, Key="key", PartNumber=2, ChecksumMode="ENABLED")
    assert (reply["ChecksumSHA256"], reply["Body"].read()) == (checksum("SHA256", PARTS[1]), PARTS[1])
    asked = {"Bucket": bucket, "Key": "key", "ObjectAttributes": ["ObjectParts"], "MaxParts": 1}
    marker = 0
    for number, part in enumerate(PARTS, 1):
        page = s3.get_object_attributes(**asked, PartNumberMarker=marker)["ObjectParts"]
        assert page["Parts"] == [{"PartNumber": number, "Size": len(part), **argument("SHA256", part)}]
        assert (page["TotalPartsCount"], page["IsTruncated"]) == (2, number == 1)
        marker = page.get("NextPartNumberMarker")


def test_a_copied_part_gets_the_uploads_algorithm(s3, bucket):
    s3.put_object(Bucket=bucket, Key="source", Body=BODY)
    upload = Upload(s3, bucket, "key", ChecksumAlgorithm="SHA256")
    upload.add_copy(f"{bucket}/source")
    assert upload.complete()["ChecksumSHA256"] == composite_checksum("SHA256", [BODY])


@pytest.mark.parametrize("algorithm", CRCS)
def test_completion_verifies_the_full_checksum_and_size(s3, bucket, algorithm):
    upload = uploaded(s3, bucket, algorithm, "FULL_OBJECT", [BODY])
    with refused(400, "BadDigest"):
        upload.complete(ChecksumType="FULL_OBJECT", **argument(algorithm, b"other"))
    with refused(400, "InvalidRequest"):
        upload.complete(MpuObjectSize=len(BODY) + 1)
    assert keys(s3, bucket) == []
    upload.complete(ChecksumType="FULL_OBJECT", MpuObjectSize=len(BODY), **argument(algorithm, BODY))


def test_a_part_must_fit_the_upload_and_the_part_list(s3, bucket):
    upload = uploaded(s3, bucket, "SHA256", "COMPOSITE", [BODY])
    with refused(400, "InvalidRequest"):
        upload.add(BODY, **argument("CRC32", BODY))
    upload.parts[0] |= argument("SHA256", b"other")
    with refused(400, "InvalidPart"):
        upload.complete()


@pytest.mark.parametrize(("algorithm", "kind"), [("SHA256", "FULL_OBJECT"), ("CRC64NVME", "COMPOSITE")])
def test_an_algorithm_that_cannot_give_the_type_is_refused(s3, bucket, algorithm, kind):
    with refused(400, "InvalidRequest"):
        Upload(s3, bucket, "key", ChecksumAlgorithm=algorithm, ChecksumType=kind)
