"""From one Nunatak to another."""

import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from harness.server import Server
from harness.waiting import wait_until
from replication.bucket_pair import OFF, ON, Pair, remote, role, rule, tags, version_ids, versioned_bucket
from wire.client import RawClient
from wire.expect import denied, refused, status_of
from wire.objects import MIN_PART, Upload, keys, noise, put_in_parts, read
from wire.policies import allow, arn, deny, policy

KMS_OBJECTS = {"SourceSelectionCriteria": {"SseKmsEncryptedObjects": ON}}
TAG = {"Key": "kind", "Value": "gold"}


def described(s3, bucket, key):
    head = s3.head_object(Bucket=bucket, Key=key, ChecksumMode="ENABLED")
    return {name: head[name] for name in head.keys() - {"ResponseMetadata", "ReplicationStatus"}}


def marked(sequence, nonce=1, revision=0):
    return f"x-nunatak-replica={sequence:016x}{nonce:016x}.1700000000000.{revision}"


@pytest.fixture
def raw(server):
    return RawClient(server.port, server.access_key, server.secret_key)


def test_a_configuration_comes_back_and_goes(pair):
    near, source = pair.near, pair.source
    with refused(404, "ReplicationConfigurationNotFoundError"):
        near.get_bucket_replication(Bucket=source)
    to = {
        "StorageClass": "GLACIER_IR",
        "Account": "1" * 12,
        "EncryptionConfiguration": {"ReplicaKmsKeyID": "k"},
    }
    both = {"And": {"Prefix": "a/", "Tags": [TAG]}}
    rules = [
        rule(pair.target, ID="a", Priority=2, Filter=both, DeleteMarkerReplication=OFF, to=to, **KMS_OBJECTS),
        rule(pair.target, ID="b", Priority=1, Filter={"Prefix": "b"}, ExistingObjectReplication=ON, **OFF),
        {**ON, "ID": "old", "Prefix": "c", "Destination": {"Bucket": arn(pair.target)}},
    ]
    pair.configure(*rules)
    found = near.get_bucket_replication(Bucket=source)["ReplicationConfiguration"]
    assert found == {"Role": role("far"), "Rules": rules}
    with refused(409, "InvalidBucketState"):
        near.put_bucket_versioning(Bucket=source, VersioningConfiguration={"Status": "Suspended"})
    near.delete_bucket_replication(Bucket=source)
    assert pair.reports() == []
    near.put_bucket_versioning(Bucket=source, VersioningConfiguration={"Status": "Suspended"})
    with refused(400, "InvalidRequest"):
        pair.configure()


def test_what_is_wrong_or_not_built_is_refused(pair, bucket):
    target = pair.target
    for status, code, rules in [
        (501, "NotImplemented", [rule(target, to={"Metrics": ON})]),
        (501, "NotImplemented", [rule(target, to={"ReplicationTime": {**ON, "Time": {"Minutes": 15}}})]),
        (501, "NotImplemented", [rule(target, to={"AccessControlTranslation": {"Owner": "Destination"}})]),
        (501, "NotImplemented", [rule(target, SourceSelectionCriteria={"ReplicaModifications": ON})]),
        (400, "InvalidRequest", [rule(target, **KMS_OBJECTS)]),
        (400, "InvalidRequest", [rule(target, Filter={"Tag": TAG})]),
        (400, "InvalidRequest", [rule(target, Priority=1), rule(target, Priority=1)]),
        (400, "InvalidRequest", [rule("no-such-bucket")]),
        (400, "InvalidRequest", [rule(bucket)]),
        (400, "InvalidRequest", [rule(f"bucket-{number}") for number in range(29)]),
        (400, "InvalidArgument", [rule(target, ID="same"), rule(target, ID="same")]),
        (400, "InvalidArgument", [rule(f"{target}/folder")]),
        (400, "InvalidStorageClass", [rule(target, to={"StorageClass": "OUTPOSTS"})]),
        (400, "MalformedXML", [rule(target, Prefix="both")]),
    ]:
        with refused(status, code):
            pair.configure(*rules)
    sender = RawClient(pair.server.port, pair.server.access_key, pair.server.secret_key)
    whole = f"<Rule><Status>Enabled</Status><Destination><Bucket>{arn(target)}</Bucket></Destination></Rule>"
    document = (
        f"<ReplicationConfiguration><Role>{role('far')}</Role>{whole}<Speed/></ReplicationConfiguration>"
    )
    assert sender.call("PUT", f"/{pair.source}?replication", body=document.encode()).error == (
        501,
        "NotImplemented",
    )
    pair.remote = "unknown"
    with refused(400, "InvalidArgument"):
        pair.configure()
    assert pair.reports() == []


def test_a_configuration_needs_the_right_to_pass_its_role(pair, tmp_path):
    (tmp_path / "policy").write_text(policy(allow("s3:*"), allow("iam:PassRole", role("far"))))
    user = pair.server.cli_json("user", "add", "planner", "--policy", tmp_path / "policy")
    pair.near = pair.server.client("s3", access_key=user["access_key"], secret_key=user["secret_key"])
    pair.configure()
    pair.remote = "proxied"
    with denied():
        pair.configure()


def test_a_replica_is_its_source_down_to_the_version_id(pair):
    pair.configure()
    headers = {"ContentType": "text/csv", "CacheControl": "no-cache", "Metadata": {"made-by": "a  test"}}
    bodies = {
        "empty": b"",
        "dt=1/a+b c%20é": b"small",
        "a//b": noise(300_000),
        "../x/./y": b"dots",
        "..": b"up",
    }
    for key, body in bodies.items():
        pair.put(key, body, Tagging="a%20b=c%2Bd", ChecksumAlgorithm="SHA256", **headers)
    parts = [noise(MIN_PART), b"tail"]
    put_in_parts(
        pair.near, pair.source, "parts", parts, ServerSideEncryption="AES256", StorageClass="STANDARD_IA"
    )
    composite = Upload(pair.near, pair.source, "composite", ChecksumAlgorithm="CRC32")
    composite.add(b"one part")
    composite.complete()
    pair.near.copy_object(Bucket=pair.source, Key="copy", CopySource=f"{pair.source}/parts")
    bodies |= {"parts": b"".join(parts), "copy": b"".join(parts), "composite": b"one part"}
    assert pair.drained()["failures"] == []
    for key, body in bodies.items():
        assert pair.replica(key) == body
        assert described(pair.far, pair.target, key) == described(pair.near, pair.source, key)
        assert pair.status(key) == "COMPLETED"
        assert pair.far.head_object(Bucket=pair.target, Key=key)["ReplicationStatus"] == "REPLICA"
    assert tags(pair.far, pair.target, "empty") == {"a b": "c+d"}


def test_rules_choose_the_objects_the_destinations_and_the_class(pair):
    second = versioned_bucket(pair.far)
    pair.put("logs/before")
    pair.configure(
        rule(pair.target, Priority=1, Filter={"Prefix": "logs/"}),
        rule(pair.target, Priority=3, Filter={"Prefix": "logs/old/"}, to={"StorageClass": "GLACIER_IR"}),
        rule(pair.target, Priority=4, **OFF),
        rule(second, Priority=2, Filter={"Tag": TAG}, DeleteMarkerReplication=OFF),
    )
    pair.put("other")
    pair.put("logs/old/a")
    pair.put("logs/gold", Tagging="kind=gold")
    pair.drained()
    classes = {
        each["Key"]: each["StorageClass"] for each in pair.far.list_objects_v2(Bucket=pair.target)["Contents"]
    }
    assert classes == {"logs/gold": "STANDARD", "logs/old/a": "GLACIER_IR"}
    assert (pair.status("other"), pair.status("logs/before")) == (None, None)
    pair.near.delete_object(Bucket=pair.source, Key="logs/gold")
    pair.drained()
    assert (keys(pair.far, pair.target), keys(pair.far, second)) == (["logs/old/a"], ["logs/gold"])


def test_delete_markers_are_replicated_and_deletes_of_versions_are_not(pair):
    version = pair.configure().put("key")
    pair.near.delete_object(Bucket=pair.source, Key="key")
    pair.drained()
    both = version_ids(pair.near, pair.source)
    pair.near.delete_object(Bucket=pair.source, Key="key", VersionId=version)
    pair.drained()
    assert len(both) == 2 and version_ids(pair.far, pair.target) == both
    assert keys(pair.far, pair.target) == []


def test_later_changes_of_tags_and_locks_follow(sender, s3):
    pair = Pair.between(sender, s3, "far", ObjectLockEnabledForBucket=True).configure()
    until = datetime.now(UTC).replace(microsecond=0) + timedelta(days=2)
    old = {"VersionId": pair.put("key", ObjectLockMode="GOVERNANCE", ObjectLockRetainUntilDate=until)}
    pair.put("key", Tagging="age=new")
    pair.drained()
    assert s3.head_object(Bucket=pair.target, Key="key", **old)["ObjectLockRetainUntilDate"] == until
    names, sooner = {"Bucket": pair.source, "Key": "key", **old}, until - timedelta(days=1)
    pair.tag("key", {"age": "<old>"}, **old)
    pair.near.put_object_legal_hold(**names, LegalHold={"Status": "ON"})
    retention = {"Mode": "GOVERNANCE", "RetainUntilDate": sooner}
    pair.near.put_object_retention(**names, Retention=retention, BypassGovernanceRetention=True)
    pair.near.delete_object_tagging(Bucket=pair.source, Key="key")
    assert pair.drained()["failures"] == []
    head = s3.head_object(Bucket=pair.target, Key="key", **old)
    assert (head["ObjectLockLegalHoldStatus"], head["ObjectLockRetainUntilDate"]) == ("ON", sooner)
    assert (tags(s3, pair.target, "key", **old), tags(s3, pair.target, "key")) == ({"age": "<old>"}, {})
    assert version_ids(s3, pair.target) == version_ids(pair.near, pair.source)


def test_kms_objects_go_when_asked_for_and_a_customers_never(pair, server):
    server.cli("kms", "add", pair.target)
    to = {"EncryptionConfiguration": {"ReplicaKmsKeyID": pair.target}}
    pair.configure(
        rule(pair.target, Priority=1),
        rule(pair.target, Priority=2, Filter={"Prefix": "sent"}, to=to, **KMS_OBJECTS),
    )
    for key in ("sent", "left"):
        pair.put(key, b"secret", ServerSideEncryption="aws:kms")
    customer = {"SSECustomerAlgorithm": "AES256", "SSECustomerKey": noise(32)}
    pair.put("customer", **customer)
    [failure] = pair.drained()["failures"]
    assert failure["key"] == "customer" and "SSE-C" in failure["reason"]
    assert (pair.status("left"), pair.status("customer", **customer)) == (None, "FAILED")
    assert keys(pair.far, pair.target) == ["sent"] and pair.replica("sent") == b"secret"
    assert pair.far.head_object(Bucket=pair.target, Key="sent")["SSEKMSKeyId"] == pair.target


def test_a_refused_version_blocks_nothing_and_its_retry_does_not_become_current(pair):
    refusal = deny("s3:PutObject", arn(f"{pair.target}/*"), Principal="*")
    refusal["Condition"] = {"StringEquals": {"s3:RequestObjectTag/kind": "gold"}}
    pair.far.put_bucket_policy(Bucket=pair.target, Policy=policy(refusal))
    first = pair.configure().put("key", b"first", Tagging="kind=gold")
    pair.put("key", b"second")
    report = pair.drained()
    assert (report["failed"], pair.status("key", VersionId=first), pair.status("key")) == (
        1,
        "FAILED",
        "COMPLETED",
    )
    assert "AccessDenied" in report["last_error"]["message"]
    assert f"{pair.source}/key ({first})" in pair.server.cli("replication", "status").stdout
    pair.far.delete_bucket_policy(Bucket=pair.target)
    assert pair.server.cli_json("replication", "retry", pair.source) == {"retried": 1}
    assert pair.drained()["failed"] == 0
    assert pair.history("key") == [b"first", b"second"]
    assert pair.server.cli("replication", "retry", "no-such-bucket", check=False).returncode == 1


def test_an_outage_and_a_kill_lose_nothing(proxied, proxy):
    proxy.go_down()
    for number in range(20):
        proxied.put(f"key-{number % 4}", b"%02d" % number)
    proxied.near.delete_object(Bucket=proxied.source, Key="key-0", VersionId=proxied.put("key-0", b""))
    wait_until(lambda: proxied.reports()[0]["last_error"], "an error", interval=0.02)
    proxied.server.kill()
    proxied.server.start()
    [report] = proxied.reports()
    assert (report["pending"], report["pending_bytes"], report["failed"]) == (21, 40, 0)
    assert report["lag_seconds"] > 0 and proxied.status("key-1") == "PENDING"
    proxy.come_up()
    report = proxied.drained()
    assert (report["pending_bytes"], report["lag_seconds"], report["failed"]) == (0, 0, 0)
    assert version_ids(proxied.far, proxied.target) == version_ids(proxied.near, proxied.source)


def test_wrong_keys_are_an_outage_and_removing_the_rules_ends_it(sender, s3):
    pair = Pair.between(sender, s3, "stranger").configure()
    pair.put("key")
    error = wait_until(lambda: pair.reports()[0]["last_error"], "an error", interval=0.02)
    assert "InvalidAccessKeyId" in error["message"] and pair.status("key") == "PENDING"
    assert "not-a-secret-here" not in sender.log_text()
    pair.near.delete_bucket_replication(Bucket=pair.source)
    assert pair.status("key") is None


def test_a_lost_answer_makes_no_second_version(proxied, proxy):
    stall = proxy.stall(r"PUT .*/key\?", lands=True)
    proxied.put("key", noise(200_000), Tagging="a=1")
    stall.wait()
    proxied.tag("key", {"a": "2"})
    proxied.put("other")
    proxied.reaches("other")
    assert proxied.status("key") == "PENDING"
    stall.drop()
    proxied.reaches("key")
    assert proxied.history("key") == [noise(200_000)]
    assert tags(proxied.far, proxied.target, "key") == {"a": "2"}


def test_a_request_of_a_killed_sender_that_lands_late_changes_nothing(proxied, proxy):
    stall = proxy.stall(r"PUT .*/key\?")
    proxied.put("key", b"first")
    stall.wait()
    proxied.server.kill()
    proxy.stalls.remove(stall)
    proxied.server.start()
    proxied.put("key", b"second")
    proxied.reaches("key")
    stall.release()
    wait_until(
        lambda: len(proxy.replies(f"PUT /{proxied.target}/key")) == 3, "the late request", interval=0.02
    )
    assert proxied.history("key") == [b"first", b"second"]


def test_lifecycle_rules_wait_for_a_pending_version(proxied, proxy):
    proxy.go_down()
    proxied.configure(rule(proxied.target, Filter={"Prefix": "sent"}))
    expiry = {**ON, "Filter": {}, "NoncurrentVersionExpiration": {"NoncurrentDays": 1}}
    proxied.near.put_bucket_lifecycle_configuration(
        Bucket=proxied.source, LifecycleConfiguration={"Rules": [expiry]}
    )

    def versions_left(*expected):
        left = [key for key, _ in version_ids(proxied.near, proxied.source)]
        return left == list(expected)

    for key in ("sent", "unsent"):
        proxied.put(key, b"first")
        proxied.put(key, b"second")
    wait_until(lambda: versions_left("sent", "sent", "unsent"), "the other key's expiry", interval=0.02)
    proxy.come_up()
    wait_until(lambda: versions_left("sent", "unsent"), "the expiry", interval=0.02)
    proxied.drained()
    assert proxied.history("sent") == [b"first", b"second"]


@pytest.mark.parametrize("count", [300, pytest.param(5000, marks=pytest.mark.long)])
def test_existing_versions_are_filled_in_across_a_kill(proxied, proxy, count):
    near, proxied.source = proxied.near, f"old-{proxied.source}"
    near.create_bucket(Bucket=proxied.source)
    near.put_object(Bucket=proxied.source, Key="null", Body=b"unversioned")
    near.put_bucket_versioning(Bucket=proxied.source, VersioningConfiguration=ON)
    proxied.put("null", b"versioned")
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda number: proxied.put(f"key-{number // 3}"), range(count)))
    stall = proxy.stall(r"PUT .*/key-1\?", lands=True)
    proxied.configure(rule(proxied.target, ExistingObjectReplication=ON))
    stall.wait()
    proxied.server.kill()
    stall.drop()
    proxied.server.start()
    assert proxied.drained()["failed"] == 0
    assert version_ids(proxied.far, proxied.target)[:-1] == version_ids(near, proxied.source)[:-1]
    assert proxied.history("null") == [b"unversioned", b"versioned"]


def test_two_sites_that_replicate_to_each_other_agree_and_come_to_rest(tmp_path):
    # Each one's configuration names the other's port and keys.
    one, other = Server(tmp_path / "one"), Server(tmp_path / "other")
    for site, peer in ((one, other), (other, one)):
        site._config = remote("peer", peer.port, peer.access_key, peer.secret_key)
    with one, other:
        out = Pair.between(one, other.client("s3"), "peer").configure()
        back = Pair(other, out.far, out.target, out.near, out.source, "peer").configure()
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda number: (out, back)[number % 2].put("key", b"%d" % number), range(20)))
        assert (out.drained()["failed"], back.drained()["failed"], out.drained()["failed"]) == (0, 0, 0)
        assert len(out.history("key")) == 20 and out.history("key") == back.history("key")


def test_replicas_take_the_order_of_their_ids_and_old_changes_are_ignored(s3, raw):
    bucket, base = versioned_bucket(s3), 1_700_000_000_000_000
    for body, mark in [(b"c", marked(base, 9)), (b"a", marked(base - 5)), (b"b", marked(base, 2))] * 2:
        assert raw.call("PUT", f"/{bucket}/key?{mark}", body=body).status == 200
    assert [read(s3, bucket, key, VersionId=each) for key, each in version_ids(s3, bucket)] == [
        b"c",
        b"b",
        b"a",
    ]
    for revision in (2, 1):
        document = f"<Tagging><TagSet><Tag><Key>n</Key><Value>{revision}</Value></Tag></TagSet></Tagging>"
        target = f"/{bucket}/key?tagging=&{marked(base, 9, revision)}"
        assert raw.call("PUT", target, body=document.encode()).status == 200
    assert tags(s3, bucket, "key") == {"n": "2"}
    assert raw.call("PUT", f"/{bucket}/key?{marked(2**64 - 1)}").error == (400, "InvalidArgument")


def test_only_a_caller_with_the_right_marks_a_replica(s3, server, add_user):
    bucket, mark = versioned_bucket(s3), marked(1_700_000_000_000_000)
    plain = ["s3:PutObject", "s3:DeleteObject"]
    writer, replicator = (
        RawClient(server.port, user.access_key, user.secret_key)
        for user in (add_user(allow(plain)), add_user(allow([*plain, "s3:ReplicateObject"])))
    )
    assert writer.call("PUT", f"/{bucket}/key?{mark}").error == (403, "AccessDenied")
    assert status_of(s3.head_object, Bucket=bucket, Key="key") == 404
    assert replicator.call("PUT", f"/{bucket}/key?{mark}").status == 200
    assert replicator.call("DELETE", f"/{bucket}/key?{mark}").error == (403, "AccessDenied")


@pytest.mark.parametrize("count", [20, pytest.param(1000, marks=pytest.mark.long)])
def test_the_lag_is_under_two_seconds(pair, count):
    pair.configure().put("first")
    pair.reaches("first")
    lags = []
    for number in range(count):
        pair.put(str(number), noise(4096))
        written = time.monotonic()
        pair.reaches(str(number))
        lags.append(time.monotonic() - written)
    print(f"lag: median {statistics.median(lags) * 1000:.0f} ms, longest {max(lags) * 1000:.0f} ms")
    assert statistics.median(lags) < 2
