import pytest

from wire.expect import denied, refused, status_of
from wire.objects import put_in_parts, read

GROUPS = "http://acs.amazonaws.com/groups/global/"


def grants(acl):
    """Who has what, with the owner as `owner` and a group by its short name."""
    names = [
        each["Grantee"].get("ID") or each["Grantee"]["URI"].removeprefix(GROUPS) for each in acl["Grants"]
    ]
    names = ["owner" if name == acl["Owner"]["ID"] else name for name in names]
    return {(name, each["Permission"]) for name, each in zip(names, acl["Grants"], strict=True)}


def set_ownership(s3, bucket, ownership):
    s3.put_bucket_ownership_controls(
        Bucket=bucket, OwnershipControls={"Rules": [{"ObjectOwnership": ownership}]}
    )


@pytest.mark.parametrize(
    ("canned", "extra", "statuses"),
    [
        ("private", set(), [403, 403]),
        ("public-read", {("AllUsers", "READ")}, [200, 200]),
        ("public-read-write", {("AllUsers", "READ"), ("AllUsers", "WRITE")}, [200, 200]),
        ("authenticated-read", {("AuthenticatedUsers", "READ")}, [200, 403]),
    ],
)
def test_a_canned_acl(s3, stranger, anonymous, bucket, stored, canned, extra, statuses):
    others = (stranger.s3, anonymous)
    s3.put_bucket_acl(Bucket=bucket, ACL=canned)
    assert [status_of(each.list_objects_v2, Bucket=bucket) for each in others] == statuses
    assert [status_of(each.get_object, **stored) for each in others] == [403, 403]
    assert (status_of(anonymous.put_object, Bucket=bucket, Key="new") == 200) == (
        canned == "public-read-write"
    )
    s3.put_object_acl(**stored, ACL=canned)
    assert [status_of(each.get_object, **stored) for each in others] == statuses
    for acl in (s3.get_bucket_acl(Bucket=bucket), s3.get_object_acl(**stored)):
        assert grants(acl) == {("owner", "FULL_CONTROL")} | extra


@pytest.mark.parametrize("permission", ["Read", "Write", "ReadACP", "WriteACP", "FullControl"])
def test_a_grant_on_a_bucket_gives_just_its_permission(s3, stranger, bucket, permission):
    grant = {f"Grant{permission}": f'id="{stranger.canonical_id}"'}
    s3.put_bucket_acl(Bucket=bucket, **grant)
    statuses = {
        "Read": status_of(stranger.s3.list_objects_v2, Bucket=bucket),
        "Write": status_of(stranger.s3.put_object, Bucket=bucket, Key="new"),
        "ReadACP": status_of(stranger.s3.get_bucket_acl, Bucket=bucket),
        "WriteACP": status_of(stranger.s3.put_bucket_acl, Bucket=bucket, **grant),
    }
    assert statuses == {name: 200 if permission in (name, "FullControl") else 403 for name in statuses}
    assert status_of(stranger.s3.delete_bucket, Bucket=bucket) == 403


def test_a_grantee_named_by_email_is_stored_by_id(s3, add_user, bucket, stored):
    email = f"{bucket}@example.com"
    reader = add_user(flags=["--own-account", "--email", email])
    grant = {"Grantee": {"Type": "AmazonCustomerByEmail", "EmailAddress": email}, "Permission": "READ"}
    s3.put_object_acl(
        **stored, AccessControlPolicy={"Owner": s3.get_object_acl(**stored)["Owner"], "Grants": [grant]}
    )
    assert grants(s3.get_object_acl(**stored)) == {(reader.canonical_id, "READ")}
    assert read(reader.s3, bucket, "key") == b"stored"
    with denied():
        reader.s3.get_object_acl(**stored)


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        ({"ACL": "wide-open"}, "InvalidArgument"),
        ({"GrantRead": f'id="{"0" * 63}1"'}, "InvalidArgument"),
        ({"GrantRead": 'emailAddress="nobody@example.com"'}, "UnresolvableGrantByEmailAddress"),
        ({"ACL": "private", "GrantRead": f'uri="{GROUPS}AllUsers"'}, "InvalidRequest"),
    ],
)
def test_a_bad_acl_is_refused(s3, bucket, arguments, code):
    with refused(400, code):
        s3.put_bucket_acl(Bucket=bucket, **arguments)


def test_an_acl_comes_with_its_write_and_is_never_inherited(s3, anonymous, bucket, stored):
    put_in_parts(s3, bucket, "key", [b"public"], ACL="public-read")
    assert read(anonymous, bucket, "key") == b"public"
    s3.copy_object(Bucket=bucket, Key="copy", CopySource=stored)
    s3.put_object(**stored, Body=b"private")
    assert [status_of(anonymous.get_object, Bucket=bucket, Key=key) for key in ("copy", "key")] == [403, 403]


@pytest.mark.parametrize(
    ("ownership", "acl", "writer_owns", "owner_reads"),
    [
        ("ObjectWriter", "private", True, 403),
        ("ObjectWriter", "bucket-owner-read", True, 200),
        ("ObjectWriter", "bucket-owner-full-control", True, 200),
        ("BucketOwnerPreferred", "private", True, 403),
        ("BucketOwnerPreferred", "bucket-owner-full-control", False, 200),
    ],
)
def test_who_owns_another_accounts_upload(
    stranger, add_user, bucket, ownership, acl, writer_owns, owner_reads
):
    owner, names = add_user(flags=["--own-account"]), {"Bucket": f"{bucket}-shared", "Key": "key"}
    owner.s3.create_bucket(Bucket=names["Bucket"], ObjectOwnership=ownership)
    owner.s3.put_bucket_acl(Bucket=names["Bucket"], GrantWrite=f'id="{stranger.canonical_id}"')
    stranger.s3.put_object(**names, ACL=acl)
    [entry] = owner.s3.list_objects(Bucket=names["Bucket"])["Contents"]
    assert entry["Owner"]["ID"] == (stranger if writer_owns else owner).canonical_id
    assert status_of(owner.s3.get_object, **names) == owner_reads
    assert status_of(owner.s3.delete_object, **names) == 204


def test_enforced_ownership_turns_acls_off_until_it_is_lifted(s3, anonymous, bucket, stored):
    s3.put_object_acl(**stored, ACL="public-read")
    set_ownership(s3, bucket, "BucketOwnerEnforced")
    rules = s3.get_bucket_ownership_controls(Bucket=bucket)["OwnershipControls"]["Rules"]
    assert rules == [{"ObjectOwnership": "BucketOwnerEnforced"}]
    assert status_of(anonymous.get_object, **stored) == 403
    assert grants(s3.get_object_acl(**stored)) == {("owner", "FULL_CONTROL")}
    for call in (s3.put_object, s3.put_object_acl):
        with refused(400, "AccessControlListNotSupported"):
            call(**stored, ACL="public-read")
    s3.put_object(Bucket=bucket, Key="new", ACL="bucket-owner-full-control")
    s3.delete_bucket_ownership_controls(Bucket=bucket)
    with refused(404, "OwnershipControlsNotFoundError"):
        s3.get_bucket_ownership_controls(Bucket=bucket)
    assert status_of(anonymous.get_object, **stored) == 200


def test_ownership_cannot_be_enforced_while_the_bucket_has_grants(s3, bucket):
    s3.put_bucket_acl(Bucket=bucket, ACL="public-read")
    with refused(400, "InvalidBucketAclWithObjectOwnership"):
        set_ownership(s3, bucket, "BucketOwnerEnforced")
