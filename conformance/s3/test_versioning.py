import pytest

from wire.expect import refused
from wire.objects import Upload, keys, put_in_parts, read


def put(s3, bucket, body, key="key"):
    return s3.put_object(Bucket=bucket, Key=key, Body=body).get("VersionId")


def history(s3, bucket, kind="Versions"):
    return [
        (each["VersionId"], each["IsLatest"]) for each in s3.list_object_versions(Bucket=bucket).get(kind, [])
    ]


def set_status(s3, bucket, status):
    s3.put_bucket_versioning(Bucket=bucket, VersioningConfiguration={"Status": status})


def test_the_status_is_absent_until_it_is_set(s3, bucket):
    assert "Status" not in s3.get_bucket_versioning(Bucket=bucket)
    for status in ("Enabled", "Suspended", "Enabled"):
        set_status(s3, bucket, status)
        assert s3.get_bucket_versioning(Bucket=bucket)["Status"] == status
    with refused(400):
        set_status(s3, bucket, "Disabled")


def test_every_kind_of_write_makes_a_version(s3, versioned):
    first = put(s3, versioned, b"first")
    second = put_in_parts(s3, versioned, "key", [b"second"])["VersionId"]
    source = {"Bucket": versioned, "Key": "key", "VersionId": first}
    copy = s3.copy_object(Bucket=versioned, Key="key", CopySource=source)
    assert copy["CopySourceVersionId"] == first
    assert history(s3, versioned) == [(copy["VersionId"], True), (second, False), (first, False)]
    assert s3.head_object(Bucket=versioned, Key="key")["VersionId"] == copy["VersionId"]
    assert (read(s3, versioned, "key"), read(s3, versioned, "key", VersionId=second)) == (b"first", b"second")


def test_a_part_is_copied_from_an_old_version(s3, versioned):
    old, upload = put(s3, versioned, b"old"), Upload(s3, versioned, "copy")
    put(s3, versioned, b"new")
    assert (
        upload.add_copy({"Bucket": versioned, "Key": "key", "VersionId": old})["CopySourceVersionId"] == old
    )
    upload.complete()
    assert read(s3, versioned, "copy") == b"old"


def test_a_delete_marker_hides_the_object_until_it_is_removed(s3, raw, versioned):
    version = put(s3, versioned, b"x", "dir/key")
    deleted = s3.delete_object(Bucket=versioned, Key="dir/key")
    assert deleted["DeleteMarker"]
    assert history(s3, versioned, "DeleteMarkers") == [(deleted["VersionId"], True)]
    assert history(s3, versioned) == [(version, False)]
    assert s3.list_objects_v2(Bucket=versioned, Delimiter="/")["KeyCount"] == 0
    for query, error in [
        ("", (404, "NoSuchKey")),
        (f"?versionId={deleted['VersionId']}", (405, "MethodNotAllowed")),
    ]:
        reply = raw.call("GET", f"/{versioned}/dir/key{query}")
        assert (reply.error, reply.headers["x-amz-delete-marker"]) == (error, "true")
    assert s3.delete_object(Bucket=versioned, Key="dir/key", VersionId=deleted["VersionId"])["DeleteMarker"]
    assert keys(s3, versioned) == ["dir/key"]


def test_a_delete_marker_cannot_be_copied(s3, versioned):
    source = {"Bucket": versioned, "Key": "key"}
    marker = s3.delete_object(**source)["VersionId"]
    with refused(404, "NoSuchKey"):
        s3.copy_object(Bucket=versioned, Key="copy", CopySource=source)
    with refused(400, "InvalidRequest"):
        s3.copy_object(Bucket=versioned, Key="copy", CopySource=source | {"VersionId": marker})


@pytest.mark.parametrize(("removed", "current"), [(0, 2), (1, 2), (2, 1)])
def test_removing_a_version_leaves_the_newest_of_the_rest_current(s3, versioned, removed, current):
    versions = [put(s3, versioned, b"x" * size) for size in range(3)]
    reply = s3.delete_object(Bucket=versioned, Key="key", VersionId=versions[removed])
    assert (reply["VersionId"], reply.get("DeleteMarker", False)) == (versions[removed], False)
    assert read(s3, versioned, "key") == b"x" * current
    assert [each["Size"] for each in s3.list_objects_v2(Bucket=versioned)["Contents"]] == [current]
    with refused(404, "NoSuchVersion"):
        read(s3, versioned, "key", VersionId=versions[removed])


def test_a_malformed_version_id_is_refused(s3, versioned):
    put(s3, versioned, b"x")
    with refused(400, "InvalidArgument"):
        read(s3, versioned, "key", VersionId="not a version")


def test_there_is_one_null_version_and_suspension_replaces_it(s3, bucket):
    assert put(s3, bucket, b"before") is None
    set_status(s3, bucket, "Enabled")
    kept = put(s3, bucket, b"kept")
    assert history(s3, bucket) == [(kept, True), ("null", False)]
    assert read(s3, bucket, "key", VersionId="null") == b"before"

    set_status(s3, bucket, "Suspended")
    put(s3, bucket, b"replaced")
    put(s3, bucket, b"suspended")
    assert history(s3, bucket) == [("null", True), (kept, False)]
    assert read(s3, bucket, "key", VersionId="null") == b"suspended"

    s3.delete_object(Bucket=bucket, Key="key")
    assert (history(s3, bucket, "DeleteMarkers"), history(s3, bucket)) == ([("null", True)], [(kept, False)])
    s3.delete_object(Bucket=bucket, Key="key", VersionId="null")
    assert read(s3, bucket, "key") == b"kept"


def test_versions_page_by_key_and_then_newest_first(s3, versioned):
    made = []
    for key in ["a", "b", "a/b", "a", "b", "a"]:
        made.append((key, put(s3, versioned, b"x", key)))
    made.append(("a/b", s3.delete_object(Bucket=versioned, Key="a/b")["VersionId"]))
    pages = s3.get_paginator("list_object_versions").paginate(
        Bucket=versioned, PaginationConfig={"PageSize": 1}
    )
    found = [each for page in pages for each in page.get("Versions", []) + page.get("DeleteMarkers", [])]
    made.reverse()
    assert [(each["Key"], each["VersionId"]) for each in found] == sorted(made, key=lambda pair: pair[0])
    assert [each["Key"] for each in found if each["IsLatest"]] == ["a", "a/b", "b"]


def test_a_bucket_is_emptied_page_by_page(s3, versioned):
    for _ in range(5):
        put(s3, versioned, b"x")
    pages = s3.get_paginator("list_object_versions").paginate(
        Bucket=versioned, PaginationConfig={"PageSize": 2}
    )
    for page in pages:
        doomed = [{"Key": each["Key"], "VersionId": each["VersionId"]} for each in page["Versions"]]
        s3.delete_objects(Bucket=versioned, Delete={"Objects": doomed})
    assert history(s3, versioned) == []


def test_delete_objects_reports_markers_and_a_marker_keeps_the_bucket(s3, versioned):
    [made] = s3.delete_objects(Bucket=versioned, Delete={"Objects": [{"Key": "key"}]})["Deleted"]
    assert made["DeleteMarker"]
    with refused(409, "BucketNotEmpty"):
        s3.delete_bucket(Bucket=versioned)
    marker = {"Key": "key", "VersionId": made["DeleteMarkerVersionId"]}
    assert s3.delete_objects(Bucket=versioned, Delete={"Objects": [marker]})["Deleted"] == [made | marker]
    s3.delete_bucket(Bucket=versioned)
