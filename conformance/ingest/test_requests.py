"""The HTTP route: its parameters, its ways to log in and the rights that it needs."""

import socket

import pytest
import requests
from botocore.auth import S3SigV4Auth, SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from harness.catalog import TIMEOUT, request_token
from harness.environment import REGION
from ingest.target import Target, message_of
from wire.policies import allow, deny

BODY = b"id,name\n1,a\n"
READ = allow(["s3tables:Get*", "s3tables:List*"])
WRITE = allow(["s3tables:UpdateTableMetadataLocation", "s3tables:PutTableData"])
CREATE = allow("s3tables:CreateTable")
SIGNERS = pytest.mark.parametrize("signer", [SigV4Auth, S3SigV4Auth], ids=["no hash header", "hash header"])


@pytest.fixture
def login(server, add_user):
    """Gives the headers of a new user with these statements."""

    def login(*statements, **options):
        user = add_user(*statements, **options)
        token = request_token(server, client_id=user.access_key, client_secret=user.secret_key)
        return {"Authorization": f"Bearer {token.json()['access_token']}"}

    return login


def post_signed(table, signer, *, sent=BODY):
    server = table.lake.server
    request = AWSRequest("POST", f"{table.url}/rows?schema=id%20int%2C%20name%20string", data=BODY)
    signer(Credentials(server.access_key, server.secret_key), "nunatak", REGION).add_auth(request)
    return requests.post(request.url, data=sent, headers=dict(request.headers), timeout=TIMEOUT)


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("keys", "id", "keys"),
        ("dry-run", "true", "dry-run"),
        ("dry_run", "perhaps", "dry_run"),
        ("mode", "merge", "merge"),
        ("format", "xlsx", "xlsx"),
        ("encoding", "klingon", "klingon"),
        ("delimiter", "abc", "delimiter"),
        ("decimal", ";", "decimal"),
        ("date_order", "myd", "myd"),
        ("header", "first", "header"),
    ],
)
def test_a_wrong_parameter_is_a_400_that_names_it(table, name, value, cause):
    reply = table.try_post(BODY, **{name: value})
    assert (reply.status_code, cause in message_of(reply), table.exists()) == (400, True, False), reply.text


def test_a_table_needs_its_full_name(table):
    table.full_name = "events"
    assert table.try_post(BODY).status_code == 400


def test_the_body_may_be_chunked_and_of_any_content_type(table):
    """The type is the one that `curl --data-binary` sends."""
    headers = table.lake.rest.headers | {"Content-Type": "application/x-www-form-urlencoded"}
    chunks = iter([b"id,na", b"me\n1,caf\xc3", b"\xa9\n"])
    reply = requests.post(f"{table.url}/rows", data=chunks, headers=headers, timeout=TIMEOUT)
    assert reply.status_code == 200, reply.text
    assert table.tuples() == [(1, "café")]


def test_a_body_that_is_cut_off_loads_nothing(table, server):
    head = (
        f"POST {table.url.removeprefix(server.url)}/rows HTTP/1.1\r\nHost: 127.0.0.1:{server.port}\r\n"
        f"Authorization: {table.lake.rest.headers['Authorization']}\r\nContent-Length: 1000\r\n\r\n"
    )
    with table.unchanged(), socket.create_connection(("127.0.0.1", server.port), TIMEOUT) as connection:
        connection.sendall(head.encode() + BODY)
        connection.shutdown(socket.SHUT_WR)
        assert not connection.recv(100).startswith(b"HTTP/1.1 2")
    table.post("id,name\n2,b\n")
    assert table.tuples() == [(2, "b")]


@SIGNERS
def test_a_request_can_be_signed(table, signer):
    reply = post_signed(table, signer)
    assert reply.status_code == 200, reply.text
    assert (table.types()["id"], table.tuples()) == ("int", [(1, "a")])


@SIGNERS
def test_a_body_that_differs_from_the_signed_one_is_refused(table, signer):
    with table.unchanged():
        assert message_of(post_signed(table, signer, sent=BODY.replace(b"1", b"2")))


@pytest.mark.parametrize("headers", [{}, {"Authorization": "Bearer wrong"}], ids=["none", "wrong"])
def test_a_load_needs_a_login(table, headers):
    assert table.try_post(BODY, login=headers).status_code in (401, 403)
    assert not table.exists()


def test_loading_and_publishing_need_the_rights_of_a_commit(table, login):
    table.post(BODY, idempotency_key=table.name)
    table.post(BODY, branch="staging")
    outsiders = [
        login(READ),
        login(allow("s3tables:*"), deny("s3tables:PutTableData")),
        login(allow("s3tables:*"), deny("s3tables:GetTableData")),
        login(flags=["--own-account"]),
    ]
    loads = [{}, {"mode": "overwrite"}, {"key": "id"}, {"idempotency_key": table.name}]
    with table.unchanged():
        for outsider in outsiders:
            replies = [table.try_post(BODY, login=outsider, **options) for options in loads]
            replies.append(table.try_publish("staging", outsider))
            assert [reply.status_code for reply in replies] == [403] * 5

    writer = login(READ, WRITE)
    assert table.try_publish("staging", writer).status_code == 200
    table.post("id,name,price\n2,b,5\n", login=writer)
    assert table.tuples() == [(1, "a", None), (1, "a", None), (2, "b", 5)]


def test_a_new_table_or_namespace_needs_the_right_to_create_it(table, lake, login):
    assert "s3tables:CreateTable" in table.refuse(BODY, login=login(READ, WRITE))
    creator = login(READ, WRITE, CREATE)
    assert table.post(BODY, login=creator)["created"]

    elsewhere = Target(lake)
    elsewhere.full_name = f"{lake.name}.private.events"
    assert "s3tables:CreateNamespace" in elsewhere.refuse(BODY, login=creator)
    assert "s3tables:CreateTable" in elsewhere.refuse(
        BODY, login=login(READ, allow("s3tables:CreateNamespace"))
    )
    assert ("private",) not in lake.catalog.list_namespaces()
    assert elsewhere.post(BODY, login=login(READ, WRITE, CREATE, allow("s3tables:CreateNamespace")))[
        "created"
    ]
