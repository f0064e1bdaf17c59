"""Vended keys and remote signing, for a user who has no `s3:` rights of its own."""

from urllib.parse import urljoin

import pytest
import requests

from harness.commits import LightWriter
from harness.protocols import TABLES, object_at, vended_client
from harness.table_contents import ids_of
from harness.warehouse import EVENTS
from wire.expect import denied, status_of
from wire.policies import allow

EVENTS_PATH = f"{TABLES}/events"


@pytest.fixture
def writer(add_caller):
    return add_caller(allow("s3tables:*"))


@pytest.fixture
def reader(add_caller):
    return add_caller(allow("s3tables:Get*"))


@pytest.fixture
def readable(lake, bucket):
    """Stored objects, each with whether access to the table `events` should reach it."""
    table = lake.create_table()
    files = LightWriter(lake.server, table)
    named = files.row_file(1, f"s3://{bucket}/landing/a.parquet")
    lake.rest.post(EVENTS_PATH, files.request(named))
    neighbours = [f"s3://{bucket}/landing/b.parquet", f"{named.file_path}.bak", f"{table.location()}-2/a"]
    for location in neighbours:
        files.put(location, b"private")
    closed = dict.fromkeys([*neighbours, lake.create_table("other").metadata_location], False)
    return {table.metadata_location: True, named.file_path: True} | closed


def refreshed(caller, config):
    url = urljoin(f"{caller.server.url}/iceberg/", config["client.refresh-credentials-endpoint"])
    assert url.startswith(f"{caller.server.url}/")
    return requests.get(url, headers=caller.rest.headers).json()["storage-credentials"][0]["config"]


def signed_remotely(caller, method, location, body=None, headers=None):
    """The reply of the signer if it refuses, or else of S3."""
    uri = location.replace("s3:/", caller.server.url, 1)
    request = {"region": "us-east-1", "method": method, "uri": uri, "headers": headers or {}}
    reply = caller.rest.send("POST", f"{EVENTS_PATH}/sign", request)
    if not reply.ok:
        return reply
    signed = reply.json()
    assert signed["uri"].startswith(f"{caller.server.url}/")
    fields = {name: ", ".join(values) for name, values in (request["headers"] | signed["headers"]).items()}
    return requests.request(method, signed["uri"], headers=fields, data=body)


def test_keys_reach_the_tables_files_and_not_their_neighbours(writer, bucket, readable):
    first = writer.rest.get(EVENTS_PATH)["config"]
    for config in (first, refreshed(writer, first)):
        s3 = vended_client(writer.server, config)
        statuses = {location: status_of(s3.get_object, **object_at(location)) for location in readable}
        assert statuses == {location: 200 if reached else 403 for location, reached in readable.items()}
        for name in (bucket, writer.warehouse.name):
            assert status_of(s3.list_objects_v2, Bucket=name) == 403
            assert status_of(s3.put_object, Bucket=name, Key="landing/new") == 403
    assert ids_of(writer.load("rest")) == [1]


def test_a_readers_keys_do_not_write(lake, reader, writer):
    new = object_at(f"{lake.create_table().location()}/data/new")
    clients = [vended_client(lake.server, each.rest.get(EVENTS_PATH)["config"]) for each in (reader, writer)]
    assert [status_of(s3.put_object, **new) for s3 in clients] == [403, 200]
    assert [status_of(s3.delete_object, **new) for s3 in clients] == [403, 204]


def test_keys_do_not_open_the_catalog(lake):
    lake.create_table()
    config = lake.rest.get(EVENTS_PATH)["config"]
    api = lake.server.client(
        "s3tables",
        access_key=config["s3.access-key-id"],
        secret_key=config["s3.secret-access-key"],
        session_token=config["s3.session-token"],
    )
    assert status_of(api.delete_table, **lake.address()) == 403


def test_a_staged_tables_keys_are_refreshed(lake, writer):
    other = lake.create_table("other")
    staged = writer.rest.post(TABLES, {"name": "events", "schema": EVENTS.model_dump(), "stage-create": True})
    config = refreshed(writer, staged["config"])
    assert config["s3.session-token"] != staged["config"]["s3.session-token"]
    s3 = vended_client(lake.server, config)
    assert status_of(s3.put_object, **object_at(f"{staged['metadata']['location']}/data/a")) == 200
    with denied():
        s3.get_object(**object_at(other.metadata_location))


def test_a_client_that_asks_for_signing_gets_no_keys(lake, rest):
    lake.create_table()
    rest.headers["X-Iceberg-Access-Delegation"] = "remote-signing"
    reply = rest.get(EVENTS_PATH)
    assert reply["config"]["s3.remote-signing-enabled"] == "true"
    assert reply["config"]["s3.signer.endpoint"].endswith(f"{EVENTS_PATH}/sign")
    assert "s3.secret-access-key" not in str(reply)


def test_signed_requests_write_read_and_delete(lake, reader, writer):
    location = f"{lake.create_table().location()}/data/kind%3Da%20b/new"
    assert signed_remotely(reader, "PUT", location, b"hello").status_code == 403
    assert signed_remotely(writer, "PUT", location, b"hello").status_code == 200
    assert signed_remotely(reader, "GET", location, headers={"Range": ["bytes=1-3"]}).content == b"ell"
    assert [signed_remotely(each, "DELETE", location).status_code for each in (reader, writer)] == [403, 204]


def test_signing_reaches_the_tables_files_and_not_their_neighbours(root, writer, readable):
    for caller in (writer, root):
        statuses = {location: signed_remotely(caller, "GET", location).status_code for location in readable}
        assert statuses == {location: 200 if reached else 403 for location, reached in readable.items()}


def test_signing_does_not_copy_another_tables_file(lake, root):
    table, other = lake.create_table(), lake.create_table("other")
    for source, status in ((table, 200), (other, 403)):
        headers = {"x-amz-copy-source": [source.metadata_location.removeprefix("s3:/")]}
        assert signed_remotely(root, "PUT", f"{table.location()}/copy", headers=headers).status_code == status
