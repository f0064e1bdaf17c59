"""How often a request goes to the database, once its node has seen the bucket and the caller."""

import uuid

import pytest

from cluster.roster import Admin
from wire.expect import refused
from wire.policies import allow, policy


def add_user(node, tmp_path):
    name = f"user-{uuid.uuid4().hex[:12]}"
    (tmp_path / name).write_text(policy(allow("s3:*")))
    user = node.cli_json("user", "add", name, "--policy", tmp_path / name)
    return name, {"access_key": user["access_key"], "secret_key": user["secret_key"]}


def keys_of(caller, node, tmp_path):
    if caller == "root":
        return {}
    _, keys = add_user(node, tmp_path)
    if caller == "user":
        return keys
    session = node.client("sts", **keys).get_session_token()["Credentials"]
    return {
        "access_key": session["AccessKeyId"],
        "secret_key": session["SecretAccessKey"],
        "session_token": session["SessionToken"],
    }


@pytest.fixture
def name(cluster):
    name = f"bucket-{uuid.uuid4().hex[:16]}"
    cluster.nodes[0].client("s3").create_bucket(Bucket=name)
    return name


@pytest.mark.parametrize("caller", ["root", "user", "session"])
def test_a_read_takes_one_and_a_write_two(cluster, name, caller, tmp_path):
    writer, node = cluster.nodes[:2]
    for key, size in ("small", 1000), ("large", 200_000):
        writer.client("s3").put_object(Bucket=name, Key=key, Body=bytes(size))
    s3, admin = node.client("s3", **keys_of(caller, node, tmp_path)), Admin(node)
    # A session names its user's key, which names the user.
    for _ in range(2):
        s3.head_bucket(Bucket=name)

    def cost(operation, key, **arguments):
        before = admin.s3_round_trips()
        reply = operation(Bucket=name, Key=key, **arguments)
        if "Body" in reply:
            assert len(reply["Body"].read()) == reply["ContentLength"] > 0
        return admin.s3_round_trips() - before

    costs = {
        "head": cost(s3.head_object, "small"),
        "small get": cost(s3.get_object, "small"),
        "large get": cost(s3.get_object, "large"),
        "put": cost(s3.put_object, "new", Body=b"1"),
        "overwrite": cost(s3.put_object, "new", Body=b"2"),
        "delete": cost(s3.delete_object, "new"),
    }
    assert costs == {"head": 1, "small get": 1, "large get": 1, "put": 2, "overwrite": 2, "delete": 2}


def test_what_a_node_remembers_never_changes_an_answer(cluster, name, tmp_path):
    one, other = cluster.nodes[:2]
    user, keys = add_user(one, tmp_path)
    here, there = one.client("s3"), other.client("s3", **keys)
    for body in b"first", b"second":
        here.put_object(Bucket=name, Key="key", Body=body)
        assert there.get_object(Bucket=name, Key="key")["Body"].read() == body
        here.delete_object(Bucket=name, Key="key")
        here.delete_bucket(Bucket=name)
        with refused(404, "NoSuchBucket"):
            there.get_object(Bucket=name, Key="key")
        here.create_bucket(Bucket=name)
    assert Admin(one).send("DELETE", f"users/{user}").ok
    with refused(403, "InvalidAccessKeyId"):
        there.get_object(Bucket=name, Key="key")
