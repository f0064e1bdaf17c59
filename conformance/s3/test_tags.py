import pytest

from wire.expect import refused
from wire.objects import keys


def tagging(pairs):
    return {"TagSet": [{"Key": key, "Value": value} for key, value in pairs]}


def tags_of(reply):
    return {tag["Key"]: tag["Value"] for tag in reply["TagSet"]}


def test_bucket_tags_are_replaced_as_a_set(s3, bucket):
    for tags in ({"team": "ice", "empty": ""}, {"other": "1"}):
        s3.put_bucket_tagging(Bucket=bucket, Tagging=tagging(tags.items()))
        assert tags_of(s3.get_bucket_tagging(Bucket=bucket)) == tags
    s3.delete_bucket_tagging(Bucket=bucket)
    with refused(404, "NoSuchTagSet"):
        s3.get_bucket_tagging(Bucket=bucket)


def test_object_tags_change_without_changing_the_object(s3, bucket):
    names = {"Bucket": bucket, "Key": "key"}
    s3.put_object(**names, Body=b"x", Tagging="a%20b=c%2Bd&flag")
    before = s3.get_object(**names)
    assert (tags_of(s3.get_object_tagging(**names)), before["TagCount"]) == ({"a b": "c+d", "flag": ""}, 2)
    largest = {str(number) * 128: "\u00e6" * 256 for number in range(10)}
    s3.put_object_tagging(**names, Tagging=tagging(largest.items()))
    assert tags_of(s3.get_object_tagging(**names)) == largest
    s3.delete_object_tagging(**names)
    assert tags_of(s3.get_object_tagging(**names)) == {}
    after = s3.head_object(**names)
    assert (after["ETag"], after["LastModified"]) == (before["ETag"], before["LastModified"])


@pytest.mark.parametrize(
    "pairs",
    [[("k" * 129, "")], [("k", "v" * 257)], [("k", "1"), ("k", "2")], [("aws:reserved", "1")]],
    ids=["long-key", "long-value", "repeated-key", "reserved-prefix"],
)
def test_an_invalid_tag_is_refused(s3, bucket, pairs):
    s3.put_object(Bucket=bucket, Key="key", Body=b"x")
    with refused(400, "InvalidTag"):
        s3.put_object_tagging(Bucket=bucket, Key="key", Tagging=tagging(pairs))
    with refused(400, "InvalidTag"):
        s3.put_bucket_tagging(Bucket=bucket, Tagging=tagging(pairs))


def test_an_object_has_at_most_ten_tags_and_a_bucket_fifty(s3, bucket):
    pairs = [(f"k{number}", "v") for number in range(51)]
    with refused(400):
        s3.put_object(Bucket=bucket, Key="key", Body=b"x", Tagging="&".join(map("=".join, pairs[:11])))
    assert keys(s3, bucket) == []
    s3.put_bucket_tagging(Bucket=bucket, Tagging=tagging(pairs[:50]))
    with refused(400):
        s3.put_bucket_tagging(Bucket=bucket, Tagging=tagging(pairs))


@pytest.mark.parametrize(("directive", "tags"), [("COPY", {"old": "1"}), ("REPLACE", {"new": "2"})])
def test_the_directive_decides_whose_tags_a_copy_has(s3, bucket, directive, tags):
    s3.put_object(Bucket=bucket, Key="key", Body=b"x", Tagging="old=1")
    s3.copy_object(
        Bucket=bucket, Key="copy", CopySource=f"{bucket}/key", TaggingDirective=directive, Tagging="new=2"
    )
    assert tags_of(s3.get_object_tagging(Bucket=bucket, Key="copy")) == tags


def test_tags_belong_to_a_version(s3, versioned):
    names = {"Bucket": versioned, "Key": "key"}
    old = s3.put_object(**names, Body=b"old")["VersionId"]
    s3.put_object(**names, Body=b"new")
    assert s3.put_object_tagging(**names, VersionId=old, Tagging=tagging([("a", "1")]))["VersionId"] == old
    assert tags_of(s3.get_object_tagging(**names, VersionId=old)) == {"a": "1"}
    assert tags_of(s3.get_object_tagging(**names)) == {}


def test_a_missing_object_cannot_be_tagged(s3, bucket):
    with refused(404, "NoSuchKey"):
        s3.put_object_tagging(Bucket=bucket, Key="missing", Tagging=tagging([("a", "1")]))
