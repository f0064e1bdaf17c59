from datetime import UTC, datetime, timedelta

import pytest

from wire.client import RawClient, target_of
from wire.expect import denied, refused, status_of
from wire.objects import read
from wire.policies import allow, policy

ACCOUNT = "000000000000"


@pytest.fixture(scope="module")
def sts(server):
    return server.client("sts")


def session(server, reply, service="s3", **changes):
    keys = reply["Credentials"]
    arguments = {
        "access_key": keys["AccessKeyId"],
        "secret_key": keys["SecretAccessKey"],
        "session_token": keys["SessionToken"],
    }
    return server.client(service, **arguments | changes)


def role_arn(name):
    return f"arn:aws:iam::{ACCOUNT}:role/{name}"


def assume(sts, name, **arguments):
    return sts.assume_role(RoleArn=role_arn(name), RoleSessionName="visit", **arguments)


def test_callers_learn_who_they_are(server, sts, add_user, stranger):
    user = add_user()
    identities = [each.get_caller_identity() for each in (sts, user.sts, stranger.sts)]
    assert [(each["Account"], each["Arn"]) for each in identities] == [
        (ACCOUNT, f"arn:aws:iam::{ACCOUNT}:root"),
        (ACCOUNT, user.arn),
        (stranger.account, stranger.arn),
    ]
    assert len({each["UserId"] for each in identities}) == 3
    with refused(403, "SignatureDoesNotMatch"):
        server.client("sts", secret_key="wrong").get_caller_identity()


def test_a_session_has_its_users_rights_for_the_time_asked(server, add_user, bucket, stored):
    reply = add_user(allow("s3:GetObject")).sts.get_session_token(DurationSeconds=900)
    left = reply["Credentials"]["Expiration"] - datetime.now(UTC)
    assert timedelta(minutes=14) < left <= timedelta(minutes=15)
    assert read(session(server, reply), bucket, "key") == b"stored"
    with denied():
        session(server, reply).put_object(**stored)
    with denied():
        session(server, reply, "sts").get_session_token()


def test_temporary_keys_work_only_with_their_own_token(server, sts):
    reply, other = sts.get_session_token(), sts.get_session_token()
    token = reply["Credentials"]["SessionToken"]
    middle = len(token) // 2
    altered = token[:middle] + ("B" if token[middle] == "A" else "A") + token[middle + 1 :]
    with refused(403, "InvalidAccessKeyId"):
        session(server, reply, session_token=None).list_buckets()
    with refused(400, "InvalidToken"):
        session(server, reply, session_token=altered).list_buckets()
    assert status_of(
        session(server, reply, session_token=other["Credentials"]["SessionToken"]).list_buckets
    ) in (400, 403)
    with refused(403, "SignatureDoesNotMatch"):
        session(server, reply, secret_key=other["Credentials"]["SecretAccessKey"]).list_buckets()


@pytest.mark.parametrize("version", ["s3v4", "s3"])
def test_temporary_keys_presign(server, sts, stored, version):
    url = session(server, sts.get_session_token(), signature_version=version).generate_presigned_url(
        "get_object", stored
    )
    assert RawClient(server.port, "", "").call_anonymously("GET", target_of(url)).body == b"stored"


def test_a_role_gives_its_own_rights_and_not_the_callers(server, sts, add_user, bucket, stored):
    role = add_user(allow("s3:GetObject"))
    reply = assume(sts, role.name)
    assumed = f"arn:aws:sts::{ACCOUNT}:assumed-role/{role.name}/visit"
    assert (
        reply["AssumedRoleUser"]["Arn"]
        == session(server, reply, "sts").get_caller_identity()["Arn"]
        == assumed
    )
    assert read(session(server, reply), bucket, "key") == b"stored"
    with denied():
        session(server, reply).put_object(**stored)


def test_a_session_policy_only_takes_rights_away(server, sts, add_user, stored):
    role = add_user(allow(["s3:GetObject", "s3:PutObject"]))
    reply = assume(sts, role.name, Policy=policy(allow(["s3:GetObject", "s3:DeleteObject"])))
    s3 = session(server, reply)
    assert [status_of(call, **stored) for call in (s3.get_object, s3.put_object, s3.delete_object)] == [
        200,
        403,
        403,
    ]
    # Or the session could shed its policy by starting another.
    with denied():
        assume(session(server, reply, "sts"), role.name)


def test_who_may_assume_a_role(add_user, stranger):
    role = add_user()
    callers = {
        "itself": role,
        "permitted": add_user(allow("sts:AssumeRole", role_arn(role.name))),
        "permitted-another": add_user(allow("sts:AssumeRole", role_arn("another")), allow("s3:*")),
        "stranger": stranger,
    }
    statuses = {name: status_of(assume, sts=each.sts, name=role.name) for name, each in callers.items()}
    assert statuses == {"itself": 200, "permitted": 200, "permitted-another": 403, "stranger": 403}


def test_a_bad_request_for_a_role_is_refused(sts, add_user):
    role = add_user()
    with denied():
        assume(sts, "never-added")
    with refused(400, "MalformedPolicyDocument"):
        assume(sts, role.name, Policy="{not json")
    with refused(400, "ValidationError"):
        assume(sts, role.name, DurationSeconds=43_201)


def test_a_session_ends_with_its_user_even_if_the_name_returns(server, add_user, tmp_path):
    user = add_user(allow("s3:*"))
    s3 = session(server, user.sts.get_session_token())
    s3.list_buckets()
    server.cli("user", "remove", user.name)
    assert status_of(s3.list_buckets) in (400, 403)
    (tmp_path / "policy.json").write_text(policy(allow("s3:*")))
    server.cli("user", "add", user.name, "--policy", tmp_path / "policy.json")
    assert status_of(s3.list_buckets) in (400, 403)


def test_a_session_survives_a_restart_but_fits_no_other_server(new_server):
    first = new_server()
    reply = first.client("sts").get_session_token()
    first.restart()
    assert status_of(session(first, reply).list_buckets) == 200
    assert status_of(session(new_server(), reply).list_buckets) in (400, 403)


def test_a_session_with_a_policy_cannot_assume_a_role_even_if_the_policy_allows_it(server, sts, add_user):
    first, second = add_user(allow("sts:AssumeRole")), add_user()
    for arguments, status in (({}, 200), ({"Policy": policy(allow("sts:AssumeRole"))}, 403)):
        chained = session(server, assume(sts, first.name, **arguments), "sts")
        assert status_of(assume, sts=chained, name=second.name) == status
