import pytest

from wire.expect import denied, refused, status_of
from wire.policies import allow, policy


def client_with(server, keys):
    return server.client("s3", access_key=keys["access_key"], secret_key=keys["secret_key"])


def test_a_new_user_has_no_rights(add_user, bucket, stored):
    user = add_user()
    assert (user.account, user.arn) == ("000000000000", f"arn:aws:iam::000000000000:user/{user.name}")
    assert status_of(user.s3.list_buckets) == 403
    assert status_of(user.s3.create_bucket, Bucket=f"{bucket}-new") == 403
    assert status_of(user.s3.list_objects_v2, Bucket=bucket) == 403
    for call in (user.s3.get_object, user.s3.put_object, user.s3.delete_object):
        assert status_of(call, **stored) == 403


def test_a_new_policy_replaces_the_old_at_once(server, add_user, stored, tmp_path):
    user = add_user(allow("s3:GetObject"))
    user.s3.head_object(**stored)
    (tmp_path / "policy.json").write_text(policy(allow("s3:PutObject")))
    server.cli("user", "policy", user.name, tmp_path / "policy.json")
    user.s3.put_object(**stored)
    with denied():
        user.s3.get_object(**stored)


def test_keys_are_rotated_and_go_with_their_user(server, add_user):
    user = add_user(allow("s3:*"))
    added = server.cli_json("user", "add-key", user.name)
    second = client_with(server, added)
    assert status_of(user.s3.list_buckets) == status_of(second.list_buckets) == 200
    server.cli("user", "remove-key", user.name, user.access_key)
    with refused(403, "InvalidAccessKeyId"):
        user.s3.list_buckets()
    second.list_buckets()
    listing = server.cli("user", "list", "--json").stdout
    assert user.name in listing
    assert added["secret_key"] not in listing
    server.cli("user", "remove", user.name)
    with refused(403, "InvalidAccessKeyId"):
        second.list_buckets()
    assert user.name not in server.cli("user", "list").stdout


def test_names_and_keys_are_unique(server, add_user):
    user = add_user()
    assert server.cli("user", "add", user.name, check=False).returncode != 0
    for taken in (user.access_key, server.access_key):
        clash = server.cli(
            "user", "add", "twin", "--access-key", taken, "--secret-key", "s" * 40, check=False
        )
        assert clash.returncode != 0
    assert user.sts.get_caller_identity()["Arn"] == user.arn


@pytest.mark.parametrize(
    "text", ["not json", policy(allow("s3:*") | {"Effect": "Maybe"})], ids=["syntax", "effect"]
)
def test_a_bad_policy_adds_no_user(server, tmp_path, text):
    (tmp_path / "policy.json").write_text(text)
    result = server.cli("user", "add", "half-made", "--policy", tmp_path / "policy.json", check=False)
    assert result.returncode != 0
    assert result.stderr
    assert "half-made" not in server.cli("user", "list").stdout


@pytest.mark.parametrize("command", [("user", "add", "promoted"), ("user", "list"), ("kms", "add", "mine")])
def test_rights_over_s3_are_not_rights_over_the_server(server, add_user, monkeypatch, command):
    user = add_user(allow("s3:*"))
    with monkeypatch.context() as patch:
        patch.setattr(server, "access_key", user.access_key)
        patch.setattr(server, "secret_key", user.secret_key)
        result = server.cli(*command, check=False)
    assert (result.returncode != 0, result.stdout) == (True, "")


def test_an_account_has_its_own_buckets(s3, stranger, bucket, stored):
    assert stranger.arn == f"arn:aws:iam::{stranger.account}:root"
    assert stranger.account != "000000000000"
    theirs = f"{bucket}-theirs"
    stranger.s3.create_bucket(Bucket=theirs)
    listing = stranger.s3.list_buckets()
    assert [each["Name"] for each in listing["Buckets"]] == [theirs]
    assert listing["Owner"] == {"ID": stranger.canonical_id, "DisplayName": stranger.name}
    assert s3.list_buckets(Prefix=theirs)["Buckets"] == []
    with refused(409, "BucketAlreadyExists"):
        stranger.s3.create_bucket(Bucket=bucket)
    with denied():
        stranger.s3.get_object(**stored)


def test_a_users_bucket_belongs_to_the_account(s3, add_user, bucket):
    add_user(allow("s3:CreateBucket")).s3.create_bucket(Bucket=f"{bucket}-made")
    assert status_of(s3.head_bucket, Bucket=f"{bucket}-made", ExpectedBucketOwner="000000000000") == 200
    with denied():
        s3.list_objects_v2(Bucket=f"{bucket}-made", ExpectedBucketOwner="111122223333")


def test_a_user_with_chosen_keys_survives_a_crash(new_server, tmp_path):
    server, keys = new_server(), {"access_key": "CHOSENACCESSKEY00001", "secret_key": "chosen/secret+key" * 2}
    (tmp_path / "policy.json").write_text(policy(allow("s3:ListAllMyBuckets")))
    flags = ["--access-key", keys["access_key"], "--secret-key", keys["secret_key"]]
    server.cli("user", "add", "chooser", *flags, "--policy", tmp_path / "policy.json")
    server.kill()
    server.start()
    assert client_with(server, keys).list_buckets()["Buckets"] == []
