import pytest

from wire.expect import refused, status_of
from wire.policies import allow, arn, policy

SETTINGS = ["BlockPublicAcls", "IgnorePublicAcls", "BlockPublicPolicy", "RestrictPublicBuckets"]


def block(s3, bucket, setting):
    configuration = {name: name == setting for name in SETTINGS}
    s3.put_public_access_block(Bucket=bucket, PublicAccessBlockConfiguration=configuration)
    return configuration


def listing_policy(bucket, principal="*", **elements):
    return policy(allow("s3:ListBucket", arn(bucket), Principal=principal, **elements))


def test_the_configuration_is_kept_until_it_is_deleted(s3, bucket):
    configuration = block(s3, bucket, "IgnorePublicAcls")
    assert s3.get_public_access_block(Bucket=bucket)["PublicAccessBlockConfiguration"] == configuration
    s3.delete_public_access_block(Bucket=bucket)
    with refused(404, "NoSuchPublicAccessBlockConfiguration"):
        s3.get_public_access_block(Bucket=bucket)


@pytest.mark.parametrize("setting", SETTINGS)
def test_each_setting_stops_one_thing(s3, anonymous, bucket, stored, setting):
    s3.put_object_acl(**stored, ACL="public-read")
    s3.put_bucket_policy(Bucket=bucket, Policy=listing_policy(bucket))
    block(s3, bucket, setting)
    statuses = {
        "IgnorePublicAcls": status_of(anonymous.get_object, **stored),
        "RestrictPublicBuckets": status_of(anonymous.list_objects_v2, Bucket=bucket),
        "BlockPublicAcls": status_of(s3.put_object, Bucket=bucket, Key="new", ACL="public-read"),
        "BlockPublicPolicy": status_of(s3.put_bucket_policy, Bucket=bucket, Policy=listing_policy(bucket)),
    }
    assert {name: status for name, status in statuses.items() if status >= 300} == {setting: 403}


@pytest.mark.parametrize(
    ("acl", "status"), [("public-read", 403), ("authenticated-read", 403), ("private", 200)]
)
def test_public_acls_are_blocked_on_every_way_in(s3, bucket, stored, acl, status):
    block(s3, bucket, "BlockPublicAcls")
    assert status_of(s3.put_bucket_acl, Bucket=bucket, ACL=acl) == status
    assert status_of(s3.put_object_acl, **stored, ACL=acl) == status
    assert status_of(s3.create_multipart_upload, **stored, ACL=acl) == status
    assert status_of(s3.copy_object, Bucket=bucket, Key="copy", CopySource=stored, ACL=acl) == status


@pytest.mark.parametrize(
    ("principal", "condition", "public"),
    [
        ("*", None, True),
        ({"AWS": "*"}, {"StringLike": {"s3:prefix": "open/*"}}, True),
        ("*", {"IpAddress": {"aws:SourceIp": "0.0.0.0/0"}}, True),
        ("*", {"IpAddress": {"aws:SourceIp": "192.0.2.0/24"}}, False),
        ("*", {"StringEquals": {"aws:PrincipalAccount": "000000000000"}}, False),
        ({"AWS": "arn:aws:iam::000000000000:root"}, None, False),
    ],
)
def test_which_policies_are_public(s3, bucket, principal, condition, public):
    document = listing_policy(bucket, principal, **({"Condition": condition} if condition else {}))
    s3.put_bucket_policy(Bucket=bucket, Policy=document)
    assert s3.get_bucket_policy_status(Bucket=bucket)["PolicyStatus"] == {"IsPublic": public}
    block(s3, bucket, "BlockPublicPolicy")
    assert status_of(s3.put_bucket_policy, Bucket=bucket, Policy=document) == (403 if public else 204)


def test_a_restricted_bucket_still_serves_its_own_account(s3, add_user, stranger, bucket):
    s3.put_bucket_policy(Bucket=bucket, Policy=listing_policy(bucket))
    block(s3, bucket, "RestrictPublicBuckets")
    assert [status_of(each.s3.list_objects_v2, Bucket=bucket) for each in (add_user(), stranger)] == [
        200,
        403,
    ]
