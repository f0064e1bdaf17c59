from concurrent.futures import ThreadPoolExecutor

import pytest

from wire.digests import etag, multipart_etag
from wire.expect import refused, status_of
from wire.objects import MIN_PART, Upload, keys, noise, put_in_parts, read

PARTS = [noise(MIN_PART), noise(MIN_PART + 11), noise(100)]
WHOLE = b"".join(PARTS)


def test_parts_become_one_object_in_number_order(s3, bucket):
    upload = Upload(s3, bucket, "key", ContentType="text/csv", Metadata={"a": "b"}, Tagging="team=ice")
    for number, part in [(9, PARTS[2]), (2, PARTS[0]), (5, PARTS[1])]:
        assert upload.add(part, number)["ETag"] == etag(part)
    upload.parts.sort(key=lambda part: part["PartNumber"])
    assert keys(s3, bucket) == []
    done = upload.complete()
    assert (done["Bucket"], done["Key"], done["ETag"]) == (bucket, "key", multipart_etag(PARTS))
    reply = s3.get_object(Bucket=bucket, Key="key")
    assert (reply["ContentType"], reply["Metadata"], reply["TagCount"]) == ("text/csv", {"a": "b"}, 1)
    assert reply["Body"].read() == WHOLE
    assert read(s3, bucket, "key", Range=f"bytes={MIN_PART - 2}-") == WHOLE[MIN_PART - 2 :]
    assert "Uploads" not in s3.list_multipart_uploads(Bucket=bucket)


@pytest.mark.parametrize("body", [b"", b"tiny"])
def test_the_last_part_may_have_any_size(s3, bucket, body):
    assert put_in_parts(s3, bucket, "key", [body])["ETag"] == multipart_etag([body])
    assert read(s3, bucket, "key") == body


def test_a_part_sent_again_wins_and_an_unnamed_part_is_dropped(s3, bucket):
    upload = Upload(s3, bucket, "key")
    for number, body in [(1, b"first"), (2, b"unnamed"), (1, b"second")]:
        upload.add(body, number)
    upload.parts = upload.parts[-1:]
    upload.complete()
    assert read(s3, bucket, "key") == b"second"


@pytest.mark.parametrize(
    ("spoil", "code"),
    [
        (lambda parts: [parts[1], parts[0]], "InvalidPartOrder"),
        (lambda parts: [parts[0], parts[0]], "InvalidPartOrder"),
        (lambda parts: [parts[0] | {"ETag": etag(b"other")}], "InvalidPart"),
        (lambda parts: [parts[0] | {"PartNumber": 3}], "InvalidPart"),
        (lambda parts: [], "MalformedXML"),
    ],
    ids=["reversed", "repeated", "wrong-etag", "never-sent", "no-parts"],
)
def test_a_bad_part_list_is_refused_and_can_be_corrected(s3, bucket, spoil, code):
    upload = Upload(s3, bucket, "key")
    upload.add(PARTS[0])
    upload.add(PARTS[0])
    with refused(400, code):
        s3.complete_multipart_upload(**upload.names, MultipartUpload={"Parts": spoil(upload.parts)})
    assert keys(s3, bucket) == []
    assert upload.complete()["ETag"] == multipart_etag([PARTS[0]] * 2)


def test_a_completion_whose_answer_was_lost_can_be_sent_again(s3, bucket):
    upload = Upload(s3, bucket, "key")
    upload.add(b"once")
    assert upload.complete()["ETag"] == upload.complete()["ETag"]
    assert read(s3, bucket, "key") == b"once"


@pytest.mark.parametrize("fault", ["aborted", "unknown-id", "other-key"])
def test_an_upload_that_is_not_there_is_no_such_upload(s3, bucket, fault):
    upload = Upload(s3, bucket, "key")
    upload.add(b"x")
    if fault == "aborted":
        assert status_of(s3.abort_multipart_upload, **upload.names) == 204
    upload.names |= {"unknown-id": {"UploadId": "unknown"}, "other-key": {"Key": "other"}}.get(fault, {})
    for call in (upload.complete, lambda: upload.add(b"y"), lambda: s3.list_parts(**upload.names)):
        with refused(404, "NoSuchUpload"):
            call()
    assert keys(s3, bucket) == []


def test_completion_racing_abort_leaves_the_whole_object_or_nothing(s3, bucket):
    body = noise(200_000)
    with ThreadPoolExecutor(2) as pool:
        for key in map(str, range(10)):
            upload = Upload(s3, bucket, key)
            upload.add(body)
            abort = pool.submit(status_of, s3.abort_multipart_upload, **upload.names)
            completed = pool.submit(status_of, upload.complete).result()
            assert (completed, abort.result()) in [(200, 404), (200, 204), (404, 204)]
            assert (key in keys(s3, bucket)) == (completed == 200)
            assert completed != 200 or read(s3, bucket, key) == body


def test_list_parts_pages(s3, bucket):
    upload = Upload(s3, bucket, "key")
    for number in (256, 1, 10):
        upload.add(b"x" * number, number)
    pages = s3.get_paginator("list_parts").paginate(**upload.names, PaginationConfig={"PageSize": 2})
    found = [[(part["PartNumber"], part["Size"], part["ETag"]) for part in page["Parts"]] for page in pages]
    assert found == [[(n, n, etag(b"x" * n)) for n in page] for page in ([1, 10], [256])]


def test_uploads_are_listed_by_key_and_then_by_age(s3, bucket):
    begun = [(key, Upload(s3, bucket, key).names["UploadId"]) for key in ["b", "a", "b", "dir/c", "b"]]
    pages = s3.get_paginator("list_multipart_uploads").paginate(
        Bucket=bucket, PaginationConfig={"PageSize": 2}
    )
    found = [(each["Key"], each["UploadId"]) for page in pages for each in page["Uploads"]]
    assert found == sorted(begun, key=lambda pair: pair[0])
    assert s3.list_multipart_uploads(Bucket=bucket, Delimiter="/")["CommonPrefixes"] == [{"Prefix": "dir/"}]
    assert [each["Key"] for each in s3.list_multipart_uploads(Bucket=bucket, Prefix="d")["Uploads"]] == [
        "dir/c"
    ]


def test_parts_are_copied_from_ranges_and_whole_objects(s3, bucket):
    put_in_parts(s3, bucket, "large", PARTS)
    s3.put_object(Bucket=bucket, Key="small", Body=b"the end")
    upload, straddling = Upload(s3, bucket, "key"), WHOLE[7 : MIN_PART + 1008]
    upload.add_copy(f"{bucket}/large", CopySourceRange=f"bytes=7-{MIN_PART + 1007}")
    upload.add(PARTS[0])
    upload.add_copy(f"{bucket}/small")
    s3.delete_objects(Bucket=bucket, Delete={"Objects": [{"Key": "large"}, {"Key": "small"}]})
    assert upload.complete()["ETag"] == multipart_etag([straddling, PARTS[0], b"the end"])
    assert read(s3, bucket, "key") == straddling + PARTS[0] + b"the end"


@pytest.mark.parametrize("asked", ["0-2", "bytes=0-", "bytes=-2", "bytes=3-1", "bytes=0-1,3-4"])
def test_a_copy_range_names_its_first_and_last_byte(s3, bucket, asked):
    s3.put_object(Bucket=bucket, Key="source", Body=b"0123456789")
    with refused(400, "InvalidArgument"):
        Upload(s3, bucket, "key").add_copy(f"{bucket}/source", CopySourceRange=asked)


def test_a_copy_range_past_the_source_is_not_cut_short(s3, bucket):
    s3.put_object(Bucket=bucket, Key="source", Body=b"0123456789")
    add_copy = Upload(s3, bucket, "key").add_copy
    assert status_of(add_copy, source=f"{bucket}/source", CopySourceRange="bytes=0-10") in (400, 416)


def test_parts_are_read_by_number(s3, bucket):
    put_in_parts(s3, bucket, "key", PARTS)
    first = 0
    for number, part in enumerate(PARTS, 1):
        reply = s3.get_object(Bucket=bucket, Key="key", PartNumber=number)
        assert (reply["ResponseMetadata"]["HTTPStatusCode"], reply["PartsCount"]) == (206, 3)
        assert reply["ContentRange"] == f"bytes {first}-{first + len(part) - 1}/{len(WHOLE)}"
        assert reply["Body"].read() == part
        first += len(part)
    head = s3.head_object(Bucket=bucket, Key="key", PartNumber=3)
    assert (head["ContentLength"], head["PartsCount"], head["ETag"]) == (100, 3, multipart_etag(PARTS))
    with refused(400, "InvalidRequest"):
        read(s3, bucket, "key", PartNumber=1, Range="bytes=0-1")


def test_a_plain_object_is_its_own_only_part(s3, bucket):
    s3.put_object(Bucket=bucket, Key="key", Body=b"whole")
    assert read(s3, bucket, "key", PartNumber=1) == b"whole"
    with refused(416, "InvalidPartNumber"):
        read(s3, bucket, "key", PartNumber=2)


def test_attributes_hold_only_what_was_asked_for(s3, bucket):
    s3.put_object(Bucket=bucket, Key="key", Body=b"whole")
    asked = ["ETag", "ObjectSize", "StorageClass", "ObjectParts"]
    reply = s3.get_object_attributes(Bucket=bucket, Key="key", ObjectAttributes=asked)
    assert [reply.get(name) for name in asked] == [etag(b"whole").strip('"'), 5, "STANDARD", None]
    assert "Checksum" not in reply
    with refused(404, "NoSuchKey"):
        s3.get_object_attributes(Bucket=bucket, Key="missing", ObjectAttributes=asked)
