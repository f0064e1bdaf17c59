from urllib.parse import quote, unquote_plus

import pytest

from wire.digests import etag
from wire.expect import refused
from wire.objects import keys, read

# U+FF5E sorts before U+1F3D4 in UTF-8, and after it in UTF-16.
TREE = [
    "a",
    "a-b",
    "a/",
    "a//x",
    "a/b",
    "a/b/c",
    "a/b/d",
    "a0",
    "b--c--d",
    "b--e",
    "z/\uff5e",
    "z/\U0001f3d4",
]
OPERATIONS = ["list_objects", "list_objects_v2", "list_object_versions"]


def fill(s3, bucket, names):
    for name in names:
        s3.put_object(Bucket=bucket, Key=name, Body=name.encode())


def pages(s3, operation, size, **arguments):
    """Each page as a sorted list of its keys and common prefixes."""
    for page in s3.get_paginator(operation).paginate(**arguments, PaginationConfig={"PageSize": size}):
        found = [each["Key"] for each in page.get("Contents", page.get("Versions", []))]
        assert found == sorted(found)
        yield sorted(found + [each["Prefix"] for each in page.get("CommonPrefixes", [])])


def expected_entries(prefix, delimiter):
    rests = [key.removeprefix(prefix) for key in TREE if key.startswith(prefix)]
    return sorted(
        {prefix + ("".join(rest.partition(delimiter)[:2]) if delimiter else rest) for rest in rests}
    )


@pytest.mark.parametrize("operation", OPERATIONS)
def test_pages_add_up_to_the_whole_listing(s3, bucket, operation):
    fill(s3, bucket, reversed(TREE))
    for prefix, delimiter in [
        ("", ""),
        ("", "/"),
        ("a", "/"),
        ("a/", "/"),
        ("a/b", ""),
        ("", "--"),
        ("q", "/"),
    ]:
        expected = expected_entries(prefix, delimiter)
        for size in (1, 2, 1000):
            found = list(pages(s3, operation, size, Bucket=bucket, Prefix=prefix, Delimiter=delimiter))
            wanted = [expected[start : start + size] for start in range(0, len(expected), size)]
            assert found == (wanted or [[]]), (prefix, delimiter, size)


@pytest.mark.parametrize("operation", OPERATIONS)
def test_a_page_that_ends_on_a_prefix_does_not_repeat_it(s3, bucket, operation):
    fill(s3, bucket, ["d/s/f", "d/s.x", "d/s1.x", "d/s2.x"])
    found = list(pages(s3, operation, 2, Bucket=bucket, Prefix="d/", Delimiter="/"))
    assert found == [["d/s.x", "d/s/"], ["d/s1.x", "d/s2.x"]]


def test_an_entry_describes_its_object(s3, bucket):
    fill(s3, bucket, ["key", "dir/key"])
    listing = s3.list_objects_v2(Bucket=bucket, Delimiter="/")
    assert (listing["Name"], listing["KeyCount"], listing["MaxKeys"]) == (bucket, 2, 1000)
    [entry] = listing["Contents"]
    assert (entry["Size"], entry["ETag"], entry["StorageClass"]) == (3, etag(b"key"), "STANDARD")
    assert (
        entry["LastModified"].replace(microsecond=0)
        == s3.head_object(Bucket=bucket, Key="key")["LastModified"]
    )
    assert "Owner" not in entry
    owner = s3.list_buckets()["Owner"]["ID"]
    assert s3.list_objects_v2(Bucket=bucket, FetchOwner=True)["Contents"][0]["Owner"]["ID"] == owner
    assert s3.list_objects(Bucket=bucket)["Contents"][0]["Owner"]["ID"] == owner


@pytest.mark.parametrize(
    ("after", "rest"), [("a", ["c", "e"]), ("b", ["c", "e"]), ("e", []), ("0", ["a", "c", "e"])]
)
def test_a_listing_starts_after_its_marker(s3, bucket, after, rest):
    fill(s3, bucket, "ace")
    old, new = (
        s3.list_objects(Bucket=bucket, Marker=after),
        s3.list_objects_v2(Bucket=bucket, StartAfter=after),
    )
    assert (old["Marker"], new["StartAfter"]) == (after, after)
    for listing in (old, new):
        assert [each["Key"] for each in listing.get("Contents", [])] == rest


def test_a_token_beats_start_after_and_outlives_its_key(s3, bucket):
    fill(s3, bucket, "abcd")
    token = s3.list_objects_v2(Bucket=bucket, MaxKeys=2)["NextContinuationToken"]
    s3.delete_object(Bucket=bucket, Key="b")
    listing = s3.list_objects_v2(Bucket=bucket, ContinuationToken=token, StartAfter="0")
    assert ([each["Key"] for each in listing["Contents"]], listing["ContinuationToken"]) == (
        ["c", "d"],
        token,
    )


def test_max_keys_of_zero_gives_an_empty_final_page(s3, bucket):
    fill(s3, bucket, "a")
    listing = s3.list_objects_v2(Bucket=bucket, MaxKeys=0)
    assert (listing["KeyCount"], listing["IsTruncated"]) == (0, False)


@pytest.mark.parametrize(
    "query", ["max-keys=-1", "max-keys=many", "encoding-type=rot13", "list-type=2&continuation-token=%21%21"]
)
def test_a_bad_parameter_is_refused(raw, bucket, query):
    assert raw.call("GET", f"/{bucket}?{query}").error == (400, "InvalidArgument")


def test_url_encoding_covers_keys_but_not_tokens(s3, raw, bucket):
    fill(s3, bucket, ["a b", "a+b", "100%"])
    found, resume = [], ""
    for _ in range(3):
        page = raw.call("GET", f"/{bucket}?list-type=2&encoding-type=url&max-keys=1{resume}")
        assert page.texts("EncodingType") == ["url"]
        found += map(unquote_plus, page.texts("Contents/Key"))
        resume = "".join(
            f"&continuation-token={quote(t, safe='')}" for t in page.texts("NextContinuationToken")
        )
    assert (found, resume) == (["100%", "a b", "a+b"], "")
    assert [read(s3, bucket, key).decode() for key in found] == found


def test_url_encoding_covers_prefixes_and_markers(s3, raw, bucket):
    fill(s3, bucket, ["p+%41/x", "p+%42/x", "p+%43/x"])
    query = "encoding-type=url&prefix=p%2B&delimiter=%2F&marker=p%2B%2541%2Fy&max-keys=1"
    page = raw.call("GET", f"/{bucket}?{query}")
    fields = ["Prefix", "Marker", "CommonPrefixes/Prefix", "NextMarker"]
    assert [unquote_plus(page.texts(field)[0]) for field in fields] == ["p+", "p+%41/y", "p+%42/", "p+%42/"]


def test_a_listing_follows_each_write_at_once(s3, bucket):
    for name in (f"dir{number}/key" for number in range(10)):
        fill(s3, bucket, [name])
        assert keys(s3, bucket) == [name]
        s3.delete_object(Bucket=bucket, Key=name)
        assert s3.list_objects_v2(Bucket=bucket, Delimiter="/")["KeyCount"] == 0


def test_a_chunk_signed_directory_marker_is_an_ordinary_object(s3, raw, bucket):
    assert raw.send(raw.chunked(f"/{bucket}/e/sub/", [], signed=True)).status == 200
    [entry] = s3.list_objects_v2(Bucket=bucket, Prefix="e/sub/", Delimiter="/")["Contents"]
    assert (entry["Key"], entry["Size"], entry["ETag"]) == ("e/sub/", 0, etag(b""))
    assert entry["LastModified"].year > 2000
    with refused(404):
        s3.head_object(Bucket=bucket, Key="e/sub")
