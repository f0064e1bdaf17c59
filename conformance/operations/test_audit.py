import json
import stat
from datetime import UTC, datetime, timedelta

import pytest
import requests
from botocore.exceptions import ClientError

from harness.protocols import TABLES
from harness.waiting import wait_until
from wire.client import RawClient
from wire.policies import allow, arn

ROOT = "arn:aws:iam::000000000000:root"


def read(file):
    """The whole lines of a log that may be growing."""
    return [json.loads(line) for line in file.read_text().split("\n")[:-1]]


@pytest.fixture
def audited(server):
    """Runs an action, and gives the lines that it added."""
    client = RawClient(server.port, server.access_key, server.secret_key)

    def so_far():
        mark = client.call("DELETE", "/absent/mark").headers["x-amz-request-id"]

        def up_to_mark():
            lines = read(server.root / "audit.jsonl")
            return lines if lines and lines[-1]["request_id"] == mark else None

        return wait_until(up_to_mark, "the audit log", interval=0.02)

    def audited(action):
        before = so_far()
        action()
        return so_far()[len(before) : -1]

    return audited


def brief(lines):
    return [(line["api"], line["operation"], line["resource"], line["outcome"]) for line in lines]


def test_a_change_says_who_did_what_and_a_read_says_nothing(server, s3, bucket, audited):
    key, replies = 'a "b"\\\u00e9\n', []

    def work():
        replies.append(s3.put_object(Bucket=bucket, Key=key, Body=b"content"))
        s3.get_object(Bucket=bucket, Key=key)["Body"].read()
        s3.list_objects_v2(Bucket=bucket)
        server.client("sts").get_caller_identity()

    [line] = audited(work)
    assert abs(datetime.fromisoformat(line.pop("time")) - datetime.now(UTC)) < timedelta(minutes=1)
    assert line == {
        "request_id": replies[0]["ResponseMetadata"]["RequestId"],
        "principal": ROOT,
        "access_key": server.access_key,
        "address": "127.0.0.1",
        "api": "s3",
        "operation": "PutObject",
        "resource": f"s3://{bucket}/{key}",
        "status": 200,
        "outcome": "succeeded",
    }
    assert stat.S_IMODE((server.root / "audit.jsonl").stat().st_mode) == 0o600


def test_each_key_of_a_batch_has_its_own_outcome(bucket, add_user, audited):
    user = add_user(allow("s3:DeleteObject", arn(f"{bucket}/mine")))
    keys = [{"Key": "mine"}, {"Key": "theirs", "VersionId": "null"}]
    lines = audited(lambda: user.s3.delete_objects(Bucket=bucket, Delete={"Objects": keys}))
    assert brief(lines) == [
        ("s3", "DeleteObjects", f"s3://{bucket}/mine", "succeeded"),
        ("s3", "DeleteObjects", f"s3://{bucket}/theirs", "denied"),
    ]
    assert [(line["principal"], line.get("version_id")) for line in lines] == [
        (user.arn, None),
        (user.arn, "null"),
    ]


def test_a_form_names_its_signer_and_a_wrong_signature_names_nobody(server, s3, bucket, audited):
    form = s3.generate_presigned_post(bucket, "posted")

    def work():
        requests.post(form["url"], data=form["fields"], files={"file": b"content"}).raise_for_status()
        with pytest.raises(ClientError):
            server.client("s3", secret_key="mistyped").delete_bucket(Bucket=bucket)

    lines = audited(work)
    assert brief(lines) == [
        ("s3", "PostObject", f"s3://{bucket}/posted", "succeeded"),
        ("s3", "DeleteBucket", f"s3://{bucket}", "denied"),
    ]
    assert [line["principal"] for line in lines] == [ROOT, None]


def test_tables_have_one_name_in_every_protocol(server, lake, rest, audited):
    glue, database = server.client("glue"), {"CatalogId": lake.name, "DatabaseName": "sales"}
    stale = {"requirements": [{"type": "assert-current-schema-id", "current-schema-id": 7}], "updates": []}

    def work():
        lake.create_table()
        rest.send("POST", f"{TABLES}/events", stale)
        rest.send("POST", f"{TABLES}/events/plan", {})
        lake.s3tables.rename_table(**lake.address(), newName="orders")
        server.cli("table", "pause", lake.full_name("orders"))
        glue.get_table(**database, Name="orders")
        glue.delete_table(**database, Name="orders")

    lines, events, orders = audited(work), lake.full_name(), lake.full_name("orders")
    assert brief(lines) == [
        ("iceberg", "CreateTable", events, "succeeded"),
        ("iceberg", "UpdateTable", events, "conflict"),
        ("s3tables", "RenameTable", events, "succeeded"),
        ("s3tables", "RenameTable", orders, "succeeded"),
        ("nunatak", "PauseTable", orders, "succeeded"),
        ("glue", "DeleteTable", orders, "succeeded"),
    ]
    assert {line["principal"] for line in lines} == {ROOT}


def test_no_secret_is_written(server, s3, bucket, audited):
    url = s3.generate_presigned_url("put_object", {"Bucket": bucket, "Key": "shared"})

    def work():
        server.cli("user", "add", "ana", "--access-key", "ANA" * 6, "--secret-key", "hush" * 10)
        requests.put(url, data=b"hush").raise_for_status()

    lines = audited(work)
    assert brief(lines) == [
        ("nunatak", "AddUser", "/_nunatak/v1/users/ana", "succeeded"),
        ("s3", "PutObject", f"s3://{bucket}/shared", "succeeded"),
    ]
    assert not any(secret in json.dumps(lines) for secret in ("hush", "Signature", server.secret_key))


def test_an_upload_that_breaks_off_is_recorded(server, bucket):
    client = RawClient(server.port, server.access_key, server.secret_key)
    with client.connect() as connection:
        connection.write(client.signed("PUT", f"/{bucket}/cut", body=bytes(1000)).head() + bytes(10))

    def recorded():
        return [line for line in read(server.root / "audit.jsonl") if line["resource"].endswith("/cut")]

    assert wait_until(recorded, "the line", interval=0.02)[0]["outcome"] in ("refused", "unknown")


def test_the_log_is_bounded_keeps_the_newest_and_is_complete_at_a_stop(new_server, tmp_path):
    file = tmp_path / "audit.jsonl"
    file.write_text('{"torn')
    server = new_server(config=f'[audit]\nfile = "{file}"\nmax_size_mb = 1\nkeep_files = 2')
    s3 = server.client("s3")
    s3.create_bucket(Bucket="files")
    wait_until(lambda: file.read_text().endswith("}\n"), "the first line", interval=0.02)
    assert json.loads(file.read_text().splitlines()[1])["operation"] == "CreateBucket"
    keys = [f"{number:01000}" for number in range(4000)]
    for start in range(0, len(keys), 1000):
        s3.delete_objects(Bucket="files", Delete={"Objects": [{"Key": key} for key in keys[start:][:1000]]})
    server.stop()

    files = sorted(tmp_path.glob("audit*"), reverse=True)
    assert [each.name for each in files] == ["audit.jsonl.2", "audit.jsonl.1", "audit.jsonl"]
    assert max(each.stat().st_size for each in files) <= 1 << 20
    kept = [line["resource"].removeprefix("s3://files/") for each in files for line in read(each)]
    assert len(kept) > 1500
    assert kept == keys[-len(kept) :]


def test_lines_that_cannot_be_written_are_owned_up_to_and_stop_no_request(new_server, tmp_path):
    folder = tmp_path / "log"
    folder.mkdir()
    server = new_server(config=f'[audit]\nfile = "{folder}/audit.jsonl"')
    folder.rename(tmp_path / "away")
    server.client("s3").create_bucket(Bucket="files")
    wait_until(lambda: "the audit log cannot be written" in server.log_text(), "the error", interval=0.02)
    (tmp_path / "away").rename(folder)
    assert wait_until(lambda: read(folder / "audit.jsonl"), "the gap's line", interval=0.02)[0]["lost"] == 1


def test_a_log_that_cannot_be_opened_stops_the_start(new_server, tmp_path):
    with pytest.raises(RuntimeError, match=r"cannot write audit\.file"):
        new_server(config=f'[audit]\nfile = "{tmp_path}/absent/audit.jsonl"')
