"""Storing and refusing rules, and the headers that foretell them."""

from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest

from tiers.calls import FOREVER, enable_versioning, put, restore, rule, set_rules, transition
from wire.expect import denied, refused
from wire.objects import Upload, put_in_parts
from wire.policies import allow

EXPIRE = {"Expiration": {"Days": 1}}
ABORT = {"AbortIncompleteMultipartUpload": {"DaysAfterInitiation": 1}}
TAG = {"Key": "a", "Value": "1"}
MIDNIGHT = datetime(2100, 1, 1, tzinfo=UTC)
NONCURRENT = {"NoncurrentDays": 1}
REFUSALS = {
    "MalformedXML": {
        "no rule": [],
        "1001 rules": [rule(ID=str(number), **EXPIRE) for number in range(1001)],
        "status": [rule(Status="enabled", **EXPIRE)],
        "prefix and filter": [rule(Prefix="a", **EXPIRE)],
        "no time": [rule(Transitions=[{"StorageClass": "GLACIER"}])],
        "two times": [rule(Expiration={"Days": 1, "Date": MIDNIGHT})],
        "class": [transition("PERMAFROST")],
    },
    "InvalidArgument": {
        "repeated id": [rule(ID="a", **EXPIRE)] * 2,
        "long id": [rule(ID="a" * 256, **EXPIRE)],
        "expiry at 0": [rule(Expiration={"Days": 0})],
        "noncurrent expiry at 0": [rule(NoncurrentVersionExpiration={"NoncurrentDays": 0})],
        "abort at 0": [rule(AbortIncompleteMultipartUpload={"DaysAfterInitiation": 0})],
        "negative days": [transition("GLACIER", -1)],
        "noon": [rule(Expiration={"Date": MIDNIGHT + timedelta(hours=12)})],
        "spares 0": [rule(NoncurrentVersionExpiration=NONCURRENT | {"NewerNoncurrentVersions": 0})],
        "spares 101": [rule(NoncurrentVersionExpiration=NONCURRENT | {"NewerNoncurrentVersions": 101})],
        "sizes": [rule(Filter={"And": {"ObjectSizeGreaterThan": 9, "ObjectSizeLessThan": 5}}, **EXPIRE)],
        "long prefix": [rule("a" * 1025, **EXPIRE)],
    },
    "InvalidRequest": {
        "no action": [rule()],
        "repeated tag": [rule(Filter={"And": {"Tags": [TAG, TAG]}}, **EXPIRE)],
        "one class twice": [rule(Transitions=[{"Days": days, "StorageClass": "GLACIER"} for days in (1, 2)])],
        "markers by tag": [rule(Filter={"Tag": TAG}, Expiration={"ExpiredObjectDeleteMarker": True})],
        "uploads by tag": [rule(Filter={"Tag": TAG}, **ABORT)],
        "uploads by size": [rule(Filter={"ObjectSizeLessThan": 5}, **ABORT)],
    },
}


def midnight_after(moment, days):
    return (moment + timedelta(days=days + 1)).replace(hour=0, minute=0, second=0, microsecond=0)


def test_rules_are_returned_as_given_until_deleted(s3, bucket):
    rules = [
        transition(
            "GLACIER",
            30,
            ID="everything",
            Filter={"And": {"Prefix": "a/", "Tags": [TAG], "ObjectSizeGreaterThan": 5}},
            Expiration={"Date": MIDNIGHT},
            NoncurrentVersionTransitions=[NONCURRENT | {"StorageClass": "STANDARD_IA"}],
            NoncurrentVersionExpiration={"NoncurrentDays": 9, "NewerNoncurrentVersions": 3},
        ),
        {"ID": "older form", "Status": "Disabled", "Prefix": "b/", **ABORT},
        rule("c/", Expiration={"ExpiredObjectDeleteMarker": True}),
    ]
    set_rules(s3, bucket, *rules)
    stored = s3.get_bucket_lifecycle_configuration(Bucket=bucket)["Rules"]
    assert stored[2].pop("ID")
    assert stored == rules
    s3.delete_bucket_lifecycle(Bucket=bucket)
    with refused(404, "NoSuchLifecycleConfiguration"):
        s3.get_bucket_lifecycle_configuration(Bucket=bucket)


@pytest.mark.parametrize(("code", "case"), [(code, case) for code in REFUSALS for case in REFUSALS[code]])
def test_bad_rules_are_refused(s3, bucket, code, case):
    with refused(400, code):
        set_rules(s3, bucket, *REFUSALS[code][case])


def test_rules_and_restores_need_their_own_rights(s3, bucket, add_user):
    put(s3, bucket, "key", "GLACIER")
    writer = add_user(allow(["s3:GetObject", "s3:PutObject", "s3:DeleteObject"])).s3
    with denied():
        set_rules(writer, bucket, rule(**EXPIRE))
    with denied():
        writer.restore_object(Bucket=bucket, Key="key", RestoreRequest={"Days": 1})
    keeper = add_user(allow(["s3:PutLifecycleConfiguration", "s3:RestoreObject"])).s3
    set_rules(keeper, bucket, rule("other", **EXPIRE))
    assert restore(keeper, bucket, "key", Days=1) == 202


def test_the_expiration_header_names_the_earliest_rule_in_calendar_days(s3, bucket):
    enable_versioning(s3, bucket)
    early = rule("logs/", ID="old logs", Expiration={"Days": 10_000})
    set_rules(s3, bucket, rule("logs", ID="late", Expiration={"Days": FOREVER}), early)
    replies = {
        "logs/put": put(s3, bucket, "logs/put"),
        "logs/copy": s3.copy_object(Bucket=bucket, Key="logs/copy", CopySource=f"{bucket}/logs/put"),
        "logs/parts": put_in_parts(s3, bucket, "logs/parts", [b"x"]),
    }
    for key, reply in replies.items():
        head, got = s3.head_object(Bucket=bucket, Key=key), s3.get_object(Bucket=bucket, Key=key)
        date = format_datetime(midnight_after(head["LastModified"], 10_000).astimezone(UTC), usegmt=True)
        expected = f'expiry-date="{date}", rule-id="old%20logs"'
        assert [each["Expiration"] for each in (reply, head, got)] == [expected] * 3
        assert "Expiration" not in s3.head_object(Bucket=bucket, Key=key, VersionId=reply["VersionId"])
    assert "Expiration" not in put(s3, bucket, "other")


def test_an_upload_says_when_it_will_be_aborted(s3, bucket):
    set_rules(
        s3, bucket, rule("tmp/", ID="tidy", AbortIncompleteMultipartUpload={"DaysAfterInitiation": 9000})
    )
    upload = Upload(s3, bucket, "tmp/key")
    [listed] = s3.list_multipart_uploads(Bucket=bucket)["Uploads"]
    for reply in (upload.created, s3.list_parts(**upload.names)):
        assert (reply["AbortDate"], reply["AbortRuleId"]) == (
            midnight_after(listed["Initiated"], 9000),
            "tidy",
        )
    assert "AbortDate" not in Upload(s3, bucket, "other").created
