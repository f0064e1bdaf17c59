import json

import pytest

from wire.expect import denied, refused, status_of
from wire.objects import read
from wire.policies import allow, arn, deny, policy


def attach(s3, bucket, *statements):
    s3.put_bucket_policy(Bucket=bucket, Policy=policy(*statements))


def reading(bucket, principal, effect=allow):
    return effect("s3:GetObject", arn(f"{bucket}/*"), Principal=principal)


def test_a_policy_holds_until_it_is_deleted(s3, anonymous, bucket, stored):
    attach(s3, bucket, reading(bucket, "*"))
    assert json.loads(s3.get_bucket_policy(Bucket=bucket)["Policy"])["Statement"] == [reading(bucket, "*")]
    assert read(anonymous, bucket, "key") == b"stored"
    assert (
        status_of(anonymous.put_object, **stored) == status_of(anonymous.list_objects, Bucket=bucket) == 403
    )
    s3.delete_bucket_policy(Bucket=bucket)
    with refused(404, "NoSuchBucketPolicy"):
        s3.get_bucket_policy(Bucket=bucket)
    with denied():
        anonymous.get_object(**stored)


@pytest.mark.parametrize(
    "change",
    [
        {"Effect": "Maybe"},
        {"Principal": None},
        {"Action": None},
        {"Resource": None},
        {"Resource": arn("another-bucket/*")},
        {"Condition": {"StringResembles": {"s3:prefix": "a"}}},
        {"Condition": {"IpAddress": {"aws:SourceIp": "not an address"}}},
        {"Conditions": {"Bool": {"aws:SecureTransport": "true"}}},
        {"NotAction": "s3:PutObject"},
    ],
    ids=str,
)
def test_a_statement_that_cannot_be_obeyed_is_refused(s3, bucket, change):
    statement = {name: value for name, value in (reading(bucket, "*") | change).items() if value is not None}
    with refused(400, "MalformedPolicy"):
        attach(s3, bucket, statement)


def test_a_policy_is_json_of_at_most_20_kilobytes(s3, bucket):
    with refused(400, "MalformedPolicy"):
        s3.put_bucket_policy(Bucket=bucket, Policy="{not json")
    with refused(400):
        attach(s3, bucket, allow("s3:GetObject", [arn(f"{bucket}/{n}") for n in range(600)], Principal="*"))


def test_a_principal_names_who_is_let_in(s3, add_user, stranger, anonymous, bucket, stored):
    named, other = add_user(), add_user()
    clients = {"named": named.s3, "other": other.s3, "stranger": stranger.s3, "anonymous": anonymous}
    for principal, expected in [
        ({"AWS": named.arn}, ["named"]),
        ({"AWS": [named.arn, stranger.arn]}, ["named", "stranger"]),
        ({"AWS": stranger.account}, ["stranger"]),
        # Naming an account leaves it to that account to give its users the right.
        ({"AWS": "arn:aws:iam::000000000000:root"}, []),
        ({"AWS": "*"}, list(clients)),
    ]:
        attach(s3, bucket, reading(bucket, principal))
        assert [
            name for name, each in clients.items() if status_of(each.head_object, **stored) == 200
        ] == expected


def test_access_across_accounts_needs_the_consent_of_both(add_user, stranger, bucket):
    theirs = f"{bucket}-theirs"
    stranger.s3.create_bucket(Bucket=theirs)
    entitled, unentitled = add_user(allow("s3:ListBucket")), add_user()
    assert status_of(entitled.s3.list_objects_v2, Bucket=theirs) == 403
    attach(
        stranger.s3,
        theirs,
        allow("s3:ListBucket", arn(theirs), Principal={"AWS": [entitled.arn, unentitled.arn]}),
    )
    assert status_of(entitled.s3.list_objects_v2, Bucket=theirs) == 200
    assert status_of(unentitled.s3.list_objects_v2, Bucket=theirs) == 403


def test_a_deny_on_either_side_beats_every_allow(s3, add_user, anonymous, bucket, stored):
    barred, administrator = add_user(deny("s3:GetObject")), add_user(allow("s3:*"))
    attach(s3, bucket, reading(bucket, "*"))
    assert status_of(barred.s3.get_object, **stored) == 403
    s3.put_object_acl(**stored, ACL="public-read")
    attach(s3, bucket, reading(bucket, "*"), reading(bucket, "*", deny))
    assert [status_of(each.get_object, **stored) for each in (administrator.s3, anonymous, s3)] == [403] * 3


def test_the_owner_cannot_lock_itself_out_of_the_policy(s3, bucket):
    attach(s3, bucket, deny("s3:*", [arn(bucket), arn(f"{bucket}/*")], Principal="*"))
    with denied():
        s3.list_objects_v2(Bucket=bucket)
    s3.get_bucket_policy(Bucket=bucket)
    s3.delete_bucket_policy(Bucket=bucket)
    assert s3.list_objects_v2(Bucket=bucket)["KeyCount"] == 0


def test_anonymous_callers_own_nothing_and_override_no_headers(s3, anonymous, bucket, stored):
    with denied():
        anonymous.create_bucket(Bucket=f"{bucket}-new")
    attach(s3, bucket, reading(bucket, "*"))
    with refused(400, "InvalidRequest"):
        anonymous.get_object(**stored, ResponseContentType="text/html")
