import pytest

from wire.client import RawClient
from wire.expect import status_of
from wire.objects import put_in_parts, read
from wire.policies import allow, arn, deny, policy

# Each is judged on a loopback listing with prefix=logs/2040 and max-keys=10, and with no delimiter.
LISTING_CONDITIONS = [
    ("StringEquals", "s3:prefix", ["other", "logs/2040"], True),
    ("StringEquals", "s3:prefix", "logs/*", False),
    ("StringEquals", "S3:Prefix", "logs/2040", True),
    ("StringEqualsIgnoreCase", "s3:prefix", "LOGS/2040", True),
    ("StringNotEquals", "s3:prefix", ["other", "logs/2040"], False),
    ("StringLike", "s3:prefix", "log?/*", True),
    ("StringNotLike", "s3:prefix", "logs/*", False),
    ("StringEquals", "s3:delimiter", "/", False),
    ("StringNotEquals", "s3:delimiter", "/", True),
    ("StringEqualsIfExists", "s3:delimiter", "/", True),
    ("StringEqualsIfExists", "s3:prefix", "other", False),
    ("Null", "s3:delimiter", "true", True),
    ("Null", "s3:prefix", "true", False),
    ("NumericLessThanEquals", "s3:max-keys", 10, True),
    ("NumericLessThan", "s3:max-keys", "9", False),
    ("DateGreaterThan", "aws:CurrentTime", "2020-01-01T00:00:00Z", True),
    ("DateLessThan", "aws:CurrentTime", "2020-01-01T00:00:00Z", False),
    ("Bool", "aws:SecureTransport", False, True),
    ("Bool", "aws:SecureTransport", "true", False),
    ("IpAddress", "aws:SourceIp", "127.0.0.0/8", True),
    ("IpAddress", "aws:SourceIp", ["192.0.2.0/24", "2001:db8::/32"], False),
    ("NotIpAddress", "aws:SourceIp", "127.0.0.1", False),
    ("StringEquals", "aws:PrincipalAccount", "000000000000", True),
    ("ArnLike", "aws:PrincipalArn", "arn:aws:iam::*:user/user-*", True),
    ("ArnLike", "aws:PrincipalArn", "arn:aws:iam::*:role/*", False),
]


@pytest.mark.parametrize(("operator", "key", "values", "holds"), LISTING_CONDITIONS)
def test_an_operator(add_user, bucket, operator, key, values, holds):
    user = add_user(allow("s3:ListBucket", Condition={operator: {key: values}}))
    status = status_of(user.s3.list_objects_v2, Bucket=bucket, Prefix="logs/2040", MaxKeys=10)
    assert status == (200 if holds else 403)


def test_all_conditions_of_a_statement_must_hold(add_user, bucket):
    condition = {
        "StringEquals": {"s3:prefix": "a/", "s3:delimiter": "/"},
        "NumericEquals": {"s3:max-keys": "5"},
    }
    list_objects = add_user(allow("s3:ListBucket", Condition=condition)).s3.list_objects_v2
    fitting = {"Bucket": bucket, "Prefix": "a/", "Delimiter": "/", "MaxKeys": 5}
    changes = [{}, {"Prefix": "b/"}, {"Delimiter": "-"}, {"MaxKeys": 6}]
    assert [status_of(list_objects, **fitting | change) for change in changes] == [200, 403, 403, 403]


@pytest.mark.parametrize(
    ("condition", "fitting", "unfitting"),
    [
        ({"StringEquals": {"s3:x-amz-acl": "private"}}, {"ACL": "private"}, {"ACL": "public-read"}),
        (
            {"StringEquals": {"s3:x-amz-server-side-encryption": "AES256"}},
            {"ServerSideEncryption": "AES256"},
            {},
        ),
        (
            {"StringEquals": {"s3:RequestObjectTag/team": "ice"}},
            {"Tagging": "team=ice"},
            {"Tagging": "team=rock"},
        ),
        ({"ForAllValues:StringEquals": {"s3:RequestObjectTagKeys": ["a", "b"]}}, {}, {"Tagging": "a=1&c=1"}),
        ({"ForAnyValue:StringEquals": {"s3:RequestObjectTagKeys": ["a", "b"]}}, {"Tagging": "a=1&c=1"}, {}),
        ({"Null": {"s3:if-none-match": "false"}}, {"IfNoneMatch": "*"}, {}),
    ],
    ids=["acl", "encryption", "tag", "all-tag-keys", "any-tag-key", "if-none-match"],
)
def test_a_condition_on_an_upload(add_user, bucket, condition, fitting, unfitting):
    put = add_user(allow("s3:PutObject*", Condition=condition)).s3.put_object
    assert [status_of(put, Bucket=bucket, Key="key", **arguments) for arguments in (unfitting, fitting)] == [
        403,
        200,
    ]


def test_a_condition_on_the_tags_of_the_stored_object(s3, add_user, stored):
    user = add_user(allow("s3:GetObject", Condition={"StringEquals": {"s3:ExistingObjectTag/share": "yes"}}))
    assert status_of(user.s3.get_object, **stored) == 403
    s3.put_object_tagging(**stored, Tagging={"TagSet": [{"Key": "share", "Value": "yes"}]})
    assert status_of(user.s3.get_object, **stored) == 200


def test_a_demand_for_encryption_lets_the_parts_of_an_encrypted_upload_through(s3, bucket):
    unencrypted = {"Null": {"s3:x-amz-server-side-encryption": "true"}}
    document = policy(deny("s3:PutObject", arn(f"{bucket}/*"), Principal="*", Condition=unencrypted))
    s3.put_bucket_policy(Bucket=bucket, Policy=document)
    assert status_of(s3.create_multipart_upload, Bucket=bucket, Key="key") == 403
    assert (
        put_in_parts(s3, bucket, "key", [b"x"], ServerSideEncryption="AES256")["ServerSideEncryption"]
        == "AES256"
    )


def test_a_client_cannot_claim_another_address_or_tls_by_a_header(s3, server, bucket, stored):
    conditions = [{"IpAddress": {"aws:SourceIp": "192.0.2.7"}}, {"Bool": {"aws:SecureTransport": "true"}}]
    statements = [
        allow("s3:GetObject", arn(f"{bucket}/*"), Principal="*", Condition=each) for each in conditions
    ]
    s3.put_bucket_policy(Bucket=bucket, Policy=policy(*statements))
    claims = {"x-forwarded-for": "192.0.2.7", "x-real-ip": "192.0.2.7", "x-forwarded-proto": "https"}
    reply = RawClient(server.port, "", "").call_anonymously("GET", f"/{bucket}/key", claims)
    assert reply.error == (403, "AccessDenied")


def test_a_prefix_in_the_query_satisfies_no_condition_on_get_object(server, add_user, bucket, stored):
    user = add_user(allow("s3:*", Condition={"StringLike": {"s3:prefix": "public/*"}}))
    raw = RawClient(server.port, user.access_key, user.secret_key)
    assert raw.call("GET", f"/{bucket}?prefix=public%2F").status == 200
    assert raw.call("GET", f"/{bucket}/key?prefix=public%2F").error == (403, "AccessDenied")


def test_a_copy_is_judged_by_the_tags_of_its_source(s3, add_user, bucket, stored):
    shared = {"StringEquals": {"s3:ExistingObjectTag/share": "yes"}}
    user = add_user(allow("s3:GetObject*", Condition=shared), allow("s3:PutObject*"))
    s3.put_object(Bucket=bucket, Key="copy", Tagging="share=yes")
    copy = {"Bucket": bucket, "Key": "copy", "CopySource": stored}
    assert status_of(user.s3.copy_object, **copy) == 403
    s3.put_object(Bucket=bucket, Key="copy")
    s3.put_object_tagging(**stored, Tagging={"TagSet": [{"Key": "share", "Value": "yes"}]})
    assert status_of(user.s3.copy_object, **copy) == 200


def test_a_demand_for_an_acl_lets_the_parts_of_an_upload_with_it_through(s3, add_user, bucket):
    user = add_user(allow("s3:PutObject*", Condition={"StringEquals": {"s3:x-amz-acl": "private"}}))
    assert status_of(user.s3.create_multipart_upload, Bucket=bucket, Key="key") == 403
    put_in_parts(user.s3, bucket, "key", [b"x"], ACL="private")
    assert read(s3, bucket, "key") == b"x"
