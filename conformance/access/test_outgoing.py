"""The server calls out only to where an administrator said. Every address here is a mock on loopback."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import requests

from harness.catalog import PlainRest
from harness.protocols import ACCOUNT, TABLES, Caller
from harness.waiting import wait_until
from harness.warehouse import NAMESPACE, Warehouse
from replication.table_link import configuration
from wire.expect import status_of
from wire.policies import allow

STATUSES = [302, 307]


class Mock(ThreadingHTTPServer):
    """Notes each request, and redirects it if it has somewhere to send it."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.paths, self.redirect = [], (200, "")


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        self.rfile.read(int(self.headers["content-length"] or 0))
        self.server.paths.append(self.path)
        status, elsewhere = self.server.redirect
        self.send_response(status)
        self.send_header("location", elsewhere + self.path)
        self.send_header("content-length", "0")
        self.end_headers()

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = answer

    def log_message(self, *_):
        """Keeps the tests' output clean."""


def serving():
    with Mock() as mock:
        threading.Thread(target=mock.serve_forever, args=(0.01,), daemon=True).start()
        yield mock
        mock.shutdown()


@pytest.fixture
def elsewhere():
    """No administrator has named it, and every test ends by checking that it was never called."""
    for mock in serving():
        yield mock
        assert mock.paths == []


@pytest.fixture(params=STATUSES)
def redirecting(request, elsewhere):
    for mock in serving():
        mock.redirect = (request.param, elsewhere.url)
        yield mock


def own(server, rest, method, path, body=None):
    return requests.request(method, f"{server.url}/_nunatak/v1/{path}", json=body, headers=rest.headers)


def s3_options(mock):
    keys = {"access_key_id": "key", "secret_access_key": "secret"}
    return keys | {"endpoint": mock.url, "region": "us-east-1", "allow_http": "true"}


def pull(lake, **members):
    body = {"catalog": "rest", "region": "us-east-1", "bucket": lake.name} | members
    started = own(lake.server, lake.rest, "POST", "pulls", body).json()

    def ended():
        report = own(lake.server, lake.rest, "GET", f"pulls/{started['id']}").json()
        return report["finished"] and report

    return wait_until(ended, "the pull to end", interval=0.02)


def test_webhooks_tiers_and_replication_follow_no_redirect(new_server, redirecting):
    remote = {"url": redirecting.url, "access_key": "remote", "secret_key": "remote-secret"}
    inline = ", ".join(f'{name} = "{value}"' for name, value in s3_options(redirecting).items())
    config = f'[webhooks.hook]\nurl = "{redirecting.url}/hook"\n[remotes.far]\n'
    config += "".join(f'{name} = "{value}"\n' for name, value in remote.items())
    config += f'[tiers.infrequent]\nurl = "s3://cold/"\noptions = {{ {inline} }}\n'
    lake, bucket = Warehouse(new_server(config=config)), {"Bucket": "files"}
    s3 = lake.s3
    lake.create_table()
    lake.s3tables.put_table_bucket_replication(
        tableBucketARN=lake.arn, configuration=configuration("far", f"{lake.arn}-copy")
    )
    s3.create_bucket(**bucket)
    s3.put_bucket_versioning(**bucket, VersioningConfiguration={"Status": "Enabled"})
    queue = {"QueueArn": f"arn:aws:sqs:us-east-1:{ACCOUNT}:hook", "Events": ["s3:ObjectCreated:*"]}
    s3.put_bucket_notification_configuration(
        **bucket, NotificationConfiguration={"QueueConfigurations": [queue]}
    )
    rule = {"Status": "Enabled", "Prefix": "", "Destination": {"Bucket": "arn:aws:s3:::copy"}}
    replication = {"Role": f"arn:aws:iam::{ACCOUNT}:role/far", "Rules": [rule]}
    status_of(s3.put_bucket_replication, **bucket, ReplicationConfiguration=replication)
    s3.put_object(**bucket, Key="key", Body=bytes(1 << 20), StorageClass="STANDARD_IA")

    def callers():
        return {path.split("?")[0].removeprefix("/_nunatak/v1").split("/")[1] for path in redirecting.paths}

    # The second attempt shows that the first has ended.
    wait_until(
        lambda: redirecting.paths.count("/hook") > 1 and callers() >= {"hook", "cold", "copy", "replicas"},
        "calls",
        timeout=60,
        interval=0.02,
    )


def test_a_mount_follows_no_redirect(lake, redirecting):
    name, body = f"{lake.name}-mount", {"url": "s3://source", "options": s3_options(redirecting)}
    if own(lake.server, lake.rest, "PUT", f"mounts/{name}", body).ok:
        assert status_of(lake.s3.get_object, Bucket=name, Key="key") == 503
        own(lake.server, lake.rest, "DELETE", f"mounts/{name}")
    assert redirecting.paths


@pytest.mark.parametrize("login", [{"token": "token"}, {"credential": "id:secret"}], ids=["catalog", "oauth"])
def test_a_pull_follows_no_redirect_from_the_catalog(lake, redirecting, login):
    assert pull(lake, endpoint=redirecting.url, **login)["error"]
    assert redirecting.paths


def test_a_pull_follows_no_redirect_from_the_store(lake, redirecting):
    source = Warehouse(lake.server)
    own(lake.server, source.rest, "POST", f"tables/{source.full_name()}/rows", {"id": 1}).raise_for_status()
    token = source.rest.headers["Authorization"].removeprefix("Bearer ")
    catalog = {"endpoint": f"{lake.server.url}/iceberg", "warehouse": source.name, "token": token}
    assert pull(lake, **catalog, s3_endpoint=redirecting.url)["tables"][0]["status"] == "failed"
    assert redirecting.paths


def test_a_user_with_every_right_but_administration_cannot_name_an_address(lake, add_user, elsewhere):
    user = add_user(allow(["s3:*", "s3tables:*", "sts:*", "iam:*"]))
    caller, url, server = Caller(lake, user.access_key, user.secret_key), elsewhere.url, lake.server
    rest, table = PlainRest(caller.server, lake.name), lake.create_table()
    user.s3.create_bucket(Bucket=f"{lake.name}-files")
    bucket = {"Bucket": f"{lake.name}-files"}
    user.s3.put_bucket_versioning(**bucket, VersioningConfiguration={"Status": "Enabled"})
    snapshot = {"snapshot-id": 1, "sequence-number": 1, "timestamp-ms": table.metadata.last_updated_ms}
    snapshot |= {"manifest-list": f"{url}/list.avro", "summary": {"operation": "append"}}
    commit = {"requirements": [], "updates": [{"action": "add-snapshot", "snapshot": snapshot}]}
    fresh = {"name": "fresh", "schema": table.schema().model_dump()}
    replies = {
        "mount": own(server, rest, "PUT", "mounts/mine", {"url": "s3://a", "options": s3_options(elsewhere)}),
        "pull": own(
            server,
            rest,
            "POST",
            "pulls",
            {"catalog": "rest", "endpoint": url, "region": "a", "bucket": lake.name},
        ),
        "import": own(server, rest, "POST", f"tables/{lake.full_name()}/imports", {"source": f"{url}/in/"}),
        "register": rest.send(
            "POST", f"namespaces/{NAMESPACE}/register", {"name": "a", "metadata-location": f"{url}/a.json"}
        ),
        "location": rest.send("POST", TABLES, fresh | {"location": f"{url}/table"}),
        "manifest list": rest.send("POST", f"{TABLES}/events", commit),
    }
    statuses = {name: reply.status_code for name, reply in replies.items()}
    queue = {"QueueConfigurations": [{"QueueArn": url, "Events": ["s3:ObjectCreated:*"]}]}
    statuses["webhook"] = status_of(
        user.s3.put_bucket_notification_configuration, **bucket, NotificationConfiguration=queue
    )
    rule = {"Status": "Enabled", "Prefix": "", "Destination": {"Bucket": "arn:aws:s3:::copy"}}
    statuses["replication"] = status_of(
        user.s3.put_bucket_replication, **bucket, ReplicationConfiguration={"Role": url, "Rules": [rule]}
    )
    statuses["table replication"] = status_of(
        caller.s3tables.put_table_bucket_replication,
        tableBucketARN=lake.arn,
        configuration=configuration("far", f"{lake.arn}-copy") | {"role": url},
    )
    statuses["copy"] = status_of(user.s3.copy_object, **bucket, Key="copy", CopySource=f"{url}/bucket/key")
    assert {name: status for name, status in statuses.items() if status not in (400, 403, 404)} == {}

    # An endpoint among a table's properties is for its clients, and the server reads its own store.
    rest.post(TABLES, fresh | {"properties": {"s3.endpoint": url}})
    own(server, rest, "POST", f"tables/{lake.full_name('fresh')}/rows", {"id": 1}).raise_for_status()
    lake.maintain("fresh")
