from datetime import UTC, datetime, timedelta

import pytest

from wire.client import RawClient
from wire.expect import denied, status_of
from wire.objects import Upload, keys, put_in_parts, read
from wire.policies import allow, arn, deny

# Each action, with a call that needs it.
OBJECT_CALLS = {
    "s3:GetObject": ("get_object", {}),
    "s3:PutObject": ("put_object", {}),
    "s3:GetObjectTagging": ("get_object_tagging", {}),
    "s3:PutObjectTagging": ("put_object_tagging", {"Tagging": {"TagSet": []}}),
    "s3:DeleteObjectTagging": ("delete_object_tagging", {}),
    "s3:GetObjectAcl": ("get_object_acl", {}),
    "s3:PutObjectAcl": ("put_object_acl", {"ACL": "private"}),
    "s3:DeleteObject": ("delete_object", {}),
}
BUCKET_CALLS = {
    "s3:ListBucket": ("list_objects_v2", {}),
    "s3:ListBucketVersions": ("list_object_versions", {}),
    "s3:ListBucketMultipartUploads": ("list_multipart_uploads", {}),
    "s3:GetBucketVersioning": ("get_bucket_versioning", {}),
    "s3:PutBucketVersioning": ("put_bucket_versioning", {"VersioningConfiguration": {"Status": "Enabled"}}),
    "s3:PutBucketTagging": ("delete_bucket_tagging", {}),
    "s3:PutBucketCORS": ("delete_bucket_cors", {}),
    "s3:PutEncryptionConfiguration": ("delete_bucket_encryption", {}),
    "s3:PutBucketPublicAccessBlock": ("delete_public_access_block", {}),
    "s3:GetBucketNotification": ("get_bucket_notification_configuration", {}),
    "s3:DeleteBucketPolicy": ("delete_bucket_policy", {}),
    "s3:GetBucketAcl": ("get_bucket_acl", {}),
}


def writable(user, bucket, candidates):
    return [key for key in candidates if status_of(user.s3.put_object, Bucket=bucket, Key=key) == 200]


@pytest.mark.parametrize("action", OBJECT_CALLS | BUCKET_CALLS)
def test_an_action_allows_its_own_call_and_no_other(add_user, bucket, stored, action):
    user = add_user(allow(action, arn(f"{bucket}/key" if action in OBJECT_CALLS else bucket)))
    allowed = [
        name
        for calls, names in [(OBJECT_CALLS, stored), (BUCKET_CALLS, {"Bucket": bucket})]
        for name, (operation, arguments) in calls.items()
        if status_of(getattr(user.s3, operation), **names, **arguments) != 403
    ]
    assert allowed == [action]


@pytest.mark.parametrize(
    ("pattern", "matching"),
    [
        ("/in/*", ["in/", "in/a.csv", "in/deep/b.txt"]),
        ("/in/?.csv", ["in/a.csv"]),
        ("/*.csv", ["in/a.csv", "IN/a.csv"]),
        ("/${*}", ["*"]),
        ("", []),
    ],
)
def test_resources_match_by_wildcard(add_user, bucket, pattern, matching):
    user = add_user(allow("S3:put*", arn(bucket + pattern)))
    assert (
        writable(user, bucket, ["in", "in/", "in/a.csv", "in/deep/b.txt", "IN/a.csv", "inxacsv", "*"])
        == matching
    )


def test_a_variable_gives_each_user_a_home(add_user, bucket):
    user = add_user(allow("s3:PutObject", arn(f"{bucket}/${{aws:username}}/*")))
    assert writable(user, bucket, [f"{user.name}/a", "other/a", "${aws:username}/a"]) == [f"{user.name}/a"]


@pytest.mark.parametrize("order", [1, -1])
def test_a_deny_beats_an_allow_in_any_order(add_user, bucket, order):
    user = add_user(*[allow("s3:*"), deny("s3:PutObject", arn(f"{bucket}/locked/*"))][::order])
    assert writable(user, bucket, ["open/a", "locked/a"]) == ["open/a"]


def test_not_action_and_not_resource(add_user, bucket):
    user = add_user({"Effect": "Allow", "NotAction": "s3:Delete*", "NotResource": arn(f"{bucket}/locked/*")})
    assert writable(user, bucket, ["open/a", "locked/a"]) == ["open/a"]
    with denied():
        user.s3.delete_object(Bucket=bucket, Key="open/a")


@pytest.mark.parametrize(
    ("actions", "status"), [(["s3:GetObject"], 403), (["s3:GetObject", "s3:ListBucket"], 404)]
)
def test_only_who_may_list_learns_that_a_key_is_missing(add_user, bucket, actions, status):
    assert status_of(add_user(allow(actions)).s3.get_object, Bucket=bucket, Key="missing") == status


@pytest.mark.parametrize("missing", [None, "s3:GetObject", "s3:PutObject"])
def test_a_copy_needs_rights_on_both_ends(s3, add_user, bucket, stored, missing):
    rights = {"s3:GetObject": arn(f"{bucket}/key"), "s3:PutObject": arn(f"{bucket}/copy")}
    user = add_user(*(allow(action, resource) for action, resource in rights.items() if action != missing))
    expected = 403 if missing else 200
    assert status_of(user.s3.copy_object, Bucket=bucket, Key="copy", CopySource=stored) == expected
    upload = Upload(s3, bucket, "copy")
    assert status_of(user.s3.upload_part_copy, **upload.names, PartNumber=1, CopySource=stored) == expected
    assert ("copy" in keys(s3, bucket)) == ("Parts" in s3.list_parts(**upload.names)) == (missing is None)


def test_put_object_covers_a_multipart_upload(s3, add_user, bucket):
    put_in_parts(add_user(allow("s3:PutObject")).s3, bucket, "key", [b"x"])
    assert read(s3, bucket, "key") == b"x"


@pytest.mark.parametrize(
    ("action", "arguments"),
    [("s3:PutObjectTagging", {"Tagging": "a=1"}), ("s3:PutObjectAcl", {"ACL": "public-read"})],
)
def test_an_upload_with_tags_or_an_acl_needs_that_right_too(add_user, stored, action, arguments):
    with denied():
        add_user(allow("s3:PutObject")).s3.put_object(**stored, **arguments)
    add_user(allow(["s3:PutObject", action])).s3.put_object(**stored, **arguments)


def test_a_batch_delete_is_judged_key_by_key(s3, add_user, bucket, stored):
    s3.put_object(Bucket=bucket, Key="mine", Body=b"x")
    user = add_user(allow("s3:DeleteObject", arn(f"{bucket}/mine")))
    reply = user.s3.delete_objects(Bucket=bucket, Delete={"Objects": [{"Key": "key"}, {"Key": "mine"}]})
    assert [(each["Key"], each["Code"]) for each in reply["Errors"]] == [("key", "AccessDenied")]
    assert keys(s3, bucket) == ["key"]


def test_versions_have_their_own_actions(s3, add_user, bucket):
    s3.put_bucket_versioning(Bucket=bucket, VersioningConfiguration={"Status": "Enabled"})
    version = {
        "Bucket": bucket,
        "Key": "key",
        "VersionId": s3.put_object(Bucket=bucket, Key="key")["VersionId"],
    }
    plain = add_user(allow(["s3:GetObject", "s3:PutObject", "s3:DeleteObject"])).s3
    assert status_of(plain.get_object, **version) == status_of(plain.delete_object, **version) == 403
    assert status_of(plain.copy_object, Bucket=bucket, Key="copy", CopySource=version) == 403
    trusted = add_user(allow(["s3:GetObjectVersion", "s3:DeleteObjectVersion"])).s3
    assert (status_of(trusted.get_object, **version), status_of(trusted.delete_object, **version)) == (
        200,
        204,
    )


def test_bypassing_governance_is_a_right_of_its_own(s3, add_user, bucket):
    names = {"Bucket": f"{bucket}-locked", "Key": "key"}
    s3.create_bucket(Bucket=names["Bucket"], ObjectLockEnabledForBucket=True)
    until = datetime.now(UTC) + timedelta(days=1)
    version = s3.put_object(**names, ObjectLockMode="GOVERNANCE", ObjectLockRetainUntilDate=until)[
        "VersionId"
    ]
    for actions, status in [(["s3:Delete*"], 403), (["s3:Delete*", "s3:BypassGovernanceRetention"], 204)]:
        delete = add_user(allow(actions)).s3.delete_object
        assert status_of(delete, **names, VersionId=version, BypassGovernanceRetention=True) == status


def test_a_presigned_url_has_its_signers_rights_at_the_time_of_use(server, add_user, stored):
    user = add_user(allow("s3:GetObject"))
    raw, path = RawClient(server.port, user.access_key, user.secret_key), f"/{stored['Bucket']}/key"
    download = raw.presigned("GET", path)
    assert raw.send(download).body == b"stored"
    assert raw.send(raw.presigned("PUT", path)).error == (403, "AccessDenied")
    server.cli("user", "remove", user.name)
    assert raw.send(download).error == (403, "InvalidAccessKeyId")


def test_a_deny_on_kms_decrypt_closes_the_objects_under_that_key(server, s3, add_user, bucket, stored):
    server.cli("kms", "add", bucket)
    sealed = {"Bucket": bucket, "Key": "sealed"}
    s3.put_object(**sealed, Body=b"sealed", ServerSideEncryption="aws:kms", SSEKMSKeyId=bucket)
    user = add_user(allow("s3:*"), deny("kms:Decrypt", f"arn:aws:kms:us-east-1:000000000000:key/{bucket}"))
    assert [status_of(user.s3.get_object, **names) for names in (stored, sealed)] == [200, 403]
    assert status_of(user.s3.copy_object, Bucket=bucket, Key="copy", CopySource=sealed) == 403
    assert status_of(add_user(allow("s3:*")).s3.get_object, **sealed) == 200


def test_a_bucket_created_with_tags_needs_the_right_to_tag(s3, add_user, bucket):
    name, tags = f"{bucket}-tagged", [{"Key": "team", "Value": "ice"}]
    arguments = {"Bucket": name, "CreateBucketConfiguration": {"Tags": tags}}
    assert status_of(add_user(allow("s3:CreateBucket")).s3.create_bucket, **arguments) == 403
    add_user(allow(["s3:CreateBucket", "s3:TagResource"])).s3.create_bucket(**arguments)
    assert s3.get_bucket_tagging(Bucket=name)["TagSet"] == tags
