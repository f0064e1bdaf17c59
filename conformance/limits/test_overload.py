"""More clients than there is room for get `SlowDown`, and memory stays bounded."""

import resource
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest

from harness.catalog import error_of
from harness.protocols import TABLES
from harness.server import Server
from harness.waiting import wait_until
from harness.warehouse import Warehouse
from limits.caps import MIB, within
from limits.sockets import connect, http2_opening, raw_client
from wire.signing import UNSIGNED_PAYLOAD

CONNECTIONS = 2000
LARGE = 8 * MIB
SLOW_DOWN = (503, "SlowDown")


@pytest.fixture(scope="module")
def cramped(tmp_path_factory):
    """A request waits a quarter of `stall` for room."""
    config = '[limits]\nbuffer_memory_mb = 16\nstall = "4s"'
    with Server(tmp_path_factory.mktemp("cramped"), config=config) as server:
        raw = raw_client(server)
        for target, size in (("/load", 0), ("/load/large", LARGE), ("/load/small", 100)):
            assert raw.call("PUT", target, body=bytes(size)).status == 200
        yield server


@contextmanager
def all_memory_taken(server):
    """By a document of 16 MiB that keeps arriving, slowly."""
    headers = Warehouse(server).rest.headers | {"content-length": str(16 * MIB)}
    head = raw_client(server).unsigned("POST", "/iceberg/v1/namespaces", headers).head()
    done = threading.Event()

    def trickle(client):
        while not done.wait(0.2):
            client.sendall(b" " * 4096)

    with connect(server, head + b" " * (12 * MIB)) as client, ThreadPoolExecutor(1) as pool:
        trickling = pool.submit(trickle, client)
        try:
            yield
        finally:
            done.set()
        trickling.result()


def test_two_thousand_connections_are_held_and_all_served(new_server):
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    server = new_server()
    raw = raw_client(server)
    raw.call("PUT", "/held")
    raw.call("PUT", "/held/key", body=b"stored")
    request = raw.signed("GET", "/held/key").head()
    with ExitStack() as stack, within(server, mib=200, seconds=30):
        connections = [stack.enter_context(raw.connect()) for _ in range(CONNECTIONS)]
        for _ in range(2):
            for connection in connections:
                connection.write(request)
            assert Counter(each.response("GET").body for each in connections) == {b"stored": CONNECTIONS}


def test_a_connection_beyond_the_limit_waits_until_another_ends(new_server):
    server = new_server(config="[limits]\nconnections = 4")
    request = raw_client(server).unsigned("GET", "/_nunatak/health").head()
    with ExitStack() as stack:
        clients = [stack.enter_context(connect(server, request)) for _ in range(5)]
        assert all(client.recv(1000).startswith(b"HTTP/1.1 200") for client in clients[:4])
        clients[4].settimeout(0.3)
        with pytest.raises(TimeoutError):
            clients[4].recv(1000)
        clients[0].close()
        clients[4].settimeout(10)
        assert clients[4].recv(1000).startswith(b"HTTP/1.1 200")


def test_many_large_uploads_are_stored_or_told_to_slow_down(cramped):
    raw, body = raw_client(cramped), bytes(2 * MIB)

    def upload(number):
        return raw.send(raw.signed("PUT", f"/load/{number}", body=body, payload_hash=UNSIGNED_PAYLOAD)).error

    with within(cramped, mib=120, seconds=60), ThreadPoolExecutor(100) as pool:
        outcomes = list(pool.map(upload, range(100)))
    assert {(200, None)} <= set(outcomes) <= {(200, None), SLOW_DOWN}
    for number, outcome in enumerate(outcomes):
        assert raw.call("HEAD", f"/load/{number}").status == (404 if outcome == SLOW_DOWN else 200)


def test_many_unread_downloads_are_told_to_slow_down(cramped):
    raw = raw_client(cramped)
    request = raw.signed("GET", "/load/large").head()
    with ExitStack() as stack, within(cramped, mib=100, seconds=30):
        clients = [stack.enter_context(connect(cramped, request)) for _ in range(300)]
        statuses = Counter(client.recv(12)[9:] for client in clients)
        assert statuses.keys() == {b"200", b"503"} and statuses[b"200"] <= 50, statuses
    wait_until(
        lambda: raw.call("GET", "/load/large").body == bytes(LARGE), "the memory to return", timeout=60
    )


def test_without_room_small_requests_go_on_and_a_commit_gets_500_and_never_503(cramped):
    raw, lake = raw_client(cramped), Warehouse(cramped)
    lake.create_table()

    def commit(size):
        updates = [{"action": "set-properties", "updates": {"size": str(size)}, "padding": " " * size}]
        return lake.rest.send("POST", f"{TABLES}/events", {"requirements": [], "updates": updates})

    with all_memory_taken(cramped), ThreadPoolExecutor() as pool:
        upload = pool.submit(raw.call, "PUT", "/load/refused", body=bytes(MIB))
        download, large_commit = pool.submit(raw.call, "GET", "/load/large"), pool.submit(commit, MIB // 2)
        assert raw.call("GET", "/load/small").body == bytes(100)
        assert raw.call("PUT", "/load/small", body=bytes(100)).status == 200
        assert commit(1).status_code == 200
        assert (upload.result().error, download.result().error) == (SLOW_DOWN, SLOW_DOWN)
        assert error_of(large_commit.result()) == (500, "CommitStateUnknownException")
    assert lake.catalog.load_table("sales.events").properties["size"] == "1"
    assert commit(MIB // 2).status_code == 200


def test_requests_beyond_the_limit_are_refused_and_a_commit_gets_500(new_server):
    """HTTP/2 lets a few connections carry more requests than there may be."""
    server = new_server(config="[limits]\nconnections = 12")
    raw, lake = raw_client(server), Warehouse(server)
    lake.create_table()
    unfinished = raw.unsigned("POST", "/iceberg/v1/oauth/tokens", {"content-length": "1"})
    with ExitStack() as stack:
        for _ in range(6):
            stack.enter_context(connect(server, http2_opening([unfinished] * 190, 1, has_body=True)))
        wait_until(
            lambda: raw.call("GET", "/").error == SLOW_DOWN,
            "the requests to pile up",
            timeout=60,
            interval=0.02,
        )
        assert error_of(lake.rest.send("POST", f"{TABLES}/events", {})) == (
            500,
            "CommitStateUnknownException",
        )
        assert error_of(lake.rest.send("GET", f"{TABLES}/events")) == (503, "ServiceUnavailableException")
    wait_until(lambda: raw.call("GET", "/").status == 200, "the requests to end", timeout=60, interval=0.02)


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("limits.connections = 0", "limits.connections is from 1"),
        ("limits.buffer_memory_mb = 15", "limits.buffer_memory_mb is from 16"),
        ('limits.stall = "25h"', "limits.stall is at most 24h"),
        ("storage.reserve_mb = 15", "storage.reserve_mb is at least 16"),
        ('token_lifetime = "367d"', "token_lifetime"),
    ],
)
def test_a_setting_out_of_range_stops_the_start(new_server, setting, cause):
    with pytest.raises(RuntimeError, match=cause):
        new_server(config=setting)
