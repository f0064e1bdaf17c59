"""A load goes to the table that its sender was allowed to write, and with that sender's rights."""

import socket
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPResponse

import pytest

from harness.catalog import TIMEOUT, request_token
from ingest.target import Target
from wire.policies import allow, deny

BODY = b"id\n1\n"
COLUMNS = {"id": "long"}


@pytest.fixture
def login(server, add_user):
    def login(*statements):
        user = add_user(*statements)
        token = request_token(server, client_id=user.access_key, client_secret=user.secret_key)
        return {"Authorization": f"Bearer {token.json()['access_token']}"}

    return login


def post_around(table, meanwhile, login=None):
    """The status of a load whose body follows `meanwhile`. The server asks for it after checking rights."""
    server, login = table.lake.server, login or table.lake.rest.headers
    head = (
        f"POST {table.url.removeprefix(server.url)}/rows HTTP/1.1\r\nHost: 127.0.0.1:{server.port}\r\n"
        f"Authorization: {login['Authorization']}\r\n"
        f"Content-Length: {len(BODY)}\r\nExpect: 100-continue\r\n\r\n"
    )
    with socket.create_connection(("127.0.0.1", server.port), TIMEOUT) as connection:
        connection.sendall(head.encode())
        assert connection.recv(100).startswith(b"HTTP/1.1 100")
        meanwhile()
        connection.sendall(BODY)
        with HTTPResponse(connection) as reply:
            reply.begin()
            return reply.status


def test_a_load_follows_its_table_through_a_rename(new_table, lake):
    table, renamed = new_table(COLUMNS), new_table()

    def replace():
        lake.catalog.rename_table(("sales", table.name), ("sales", renamed.name))
        Target.create(lake, table.name, COLUMNS)

    assert post_around(table, replace) == 200
    assert (renamed.tuples(), table.tuples()) == ([(1,)], [])


@pytest.mark.parametrize("is_made_again", [False, True])
def test_a_load_ends_with_its_table(new_table, lake, is_made_again):
    table = new_table(COLUMNS)

    def drop():
        lake.catalog.drop_table(("sales", table.name))
        if is_made_again:
            Target.create(lake, table.name, COLUMNS)

    assert post_around(table, drop) == 404
    assert table.tuples() == [] if is_made_again else not table.exists()


@pytest.mark.parametrize(("may_write", "status", "rows"), [(True, 200, [(1,)]), (False, 403, [])])
def test_a_table_that_another_creates_meanwhile_needs_the_right_to_write(
    table, lake, login, may_write, status, rows
):
    denials = [] if may_write else [deny("s3tables:UpdateTableMetadataLocation")]
    creator = login(allow("s3tables:*"), *denials)
    assert post_around(table, lambda: Target.create(lake, table.name, COLUMNS), creator) == status
    assert table.tuples() == rows


def test_a_shared_commit_lends_nobody_the_right_to_write_in_the_tables_location(new_table, lake, login):
    bucket = f"{lake.name}-plain"
    lake.s3.create_bucket(Bucket=bucket)
    table, outsider = new_table(COLUMNS, location=f"s3://{bucket}/events"), login(allow("s3tables:*"))

    def post(number):
        return table.try_post([{"id": number}], login=None if number % 4 else outsider).status_code

    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(post, range(48))) == [403, 200, 200, 200] * 12
    assert table.ids() == [number for number in range(48) if number % 4]
