"""A client that stops is cut off, and one that is only slow is not."""

import socket
import time
from contextlib import ExitStack

import pytest

from harness.protocols import ACCOUNT
from harness.server import Server
from harness.waiting import wait_until
from harness.warehouse import Warehouse
from limits.caps import MIB
from limits.sockets import connect, count_held, http2_opening, raw_client, read_to_end
from wire.signing import UNSIGNED_PAYLOAD

STALL = 0.5
CONFIG = '[limits]\nstall = "500ms"\n'
LARGE = 16 * MIB


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("stalls"), config=CONFIG) as impatient:
        raw = raw_client(impatient)
        for target, size in (("/stalls", 0), ("/stalls/large", LARGE), ("/stalls/small", 100 << 10)):
            assert raw.call("PUT", target, body=bytes(size)).status == 200
        yield impatient


def upload_head(server, size):
    headers = {"content-length": str(size)}
    return raw_client(server).signed("PUT", "/stalls/new", headers, payload_hash=UNSIGNED_PAYLOAD).head()


def wait_for_the_end(server, clients):
    wait_until(lambda: count_held(server, clients) == 0, "the server to hang up", timeout=60, interval=0.05)


def test_a_connection_that_sends_no_whole_request_is_closed(server):
    preface = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
    beginnings = [b"", b"P", preface[:-1], preface, http2_opening([], 1), b"GET / HTTP/1.1\r\nhost: a\r\n"]
    with ExitStack() as stack:
        wait_for_the_end(server, [stack.enter_context(connect(server, first)) for first in beginnings])


def test_an_idle_connection_is_closed_after_its_answer(server):
    with connect(server, raw_client(server).signed("HEAD", "/stalls").head()) as client:
        assert read_to_end(client).startswith(b"HTTP/1.1 200")


def test_an_unfinished_tls_handshake_is_closed(new_server):
    secure = new_server(config=CONFIG, tls=True)
    with connect(secure, b"\x16\x03") as client:
        wait_for_the_end(secure, [client])


@pytest.mark.parametrize("sent", [0, 2 * MIB])
def test_a_sender_that_stops_gets_a_timeout_and_stores_nothing(server, sent):
    with connect(server, upload_head(server, LARGE) + bytes(sent)) as client:
        assert b"<Code>RequestTimeout</Code>" in read_to_end(client)
    assert raw_client(server).call("HEAD", "/stalls/new").status == 404


def test_a_sender_that_trickles_gets_a_timeout(server):
    with connect(server, upload_head(server, LARGE)) as client:
        client.settimeout(STALL / 5)
        for _ in range(50):
            try:
                assert client.recv(100).startswith(b"HTTP/1.1 400")
                return
            except TimeoutError:
                client.sendall(b"x")
    pytest.fail("the server kept waiting")


def test_a_slow_but_steady_sender_is_served(server):
    raw = raw_client(server)
    request = raw.signed("PUT", "/stalls/steady", body=bytes(12_000))
    with raw.connect() as connection:
        connection.write(request.head())
        for _ in range(12):
            time.sleep(STALL / 5)
            connection.write(bytes(1000))
        assert connection.response("PUT").status == 200


def test_within_the_limit_a_silent_connection_is_held(new_server):
    patient = new_server()
    with connect(patient, b"P") as client:
        assert count_held(patient, [client]) == 1


def test_a_reader_that_stops_is_cut_off(server):
    with connect(server, raw_client(server).signed("GET", "/stalls/large").head()) as client:
        wait_for_the_end(server, [client])
        assert len(read_to_end(client)) < LARGE


@pytest.mark.parametrize("key", ["large", "small"])
def test_an_http2_reader_that_stops_one_stream_is_cut_off(server, key):
    """It goes on reading the socket, so only the stream shows the stall."""
    with connect(
        server, http2_opening([raw_client(server).signed("GET", f"/stalls/{key}")], window=1)
    ) as client:
        # Sooner than a ping would go unanswered.
        client.settimeout(10)
        assert 0 < len(read_to_end(client)) < 4096


def test_the_unread_body_of_a_refused_request_is_not_waited_for(server):
    request = raw_client(server).unsigned("PUT", "/stalls/new", {"content-length": str(32 * MIB + 1)})
    with connect(server, request.head()) as client:
        answer = read_to_end(client)
    assert answer.startswith(b"HTTP/1.1 403") and b"connection: close" in answer


def test_a_refused_load_is_read_only_so_far(server):
    lake = Warehouse(server)
    headers = lake.rest.headers | {"content-length": str(256 * MIB)}
    head = raw_client(server).unsigned("POST", "/_nunatak/v1/tables/not-a-name/rows", headers).head()
    with connect(server, head + bytes(64 * MIB)) as client, pytest.raises(ConnectionError):
        client.sendall(bytes(64 * MIB))


@pytest.mark.long
def test_a_stop_cuts_off_a_request_after_thirty_seconds(new_server):
    patient = new_server()
    raw = raw_client(patient)
    raw.call("PUT", "/stalls")
    headers = {"content-length": "1", "expect": "100-continue"}
    with connect(patient, raw.signed("PUT", "/stalls/new", headers, b"x").head()) as client:
        assert client.recv(100).startswith(b"HTTP/1.1 100")
        started = time.monotonic()
        patient.stop()
    assert time.monotonic() - started >= 30 and "were cut off" in patient.log_text()


@pytest.mark.long
def test_a_silent_webhook_is_called_again_after_thirty_seconds(new_server):
    with socket.create_server(("127.0.0.1", 0)) as hook:
        hook.settimeout(90)
        s3 = new_server(config=f'[webhooks.hook]\nurl = "http://127.0.0.1:{hook.getsockname()[1]}"').client(
            "s3"
        )
        s3.create_bucket(Bucket="files")
        queue = {"QueueArn": f"arn:aws:sqs:us-east-1:{ACCOUNT}:hook", "Events": ["s3:ObjectCreated:*"]}
        s3.put_bucket_notification_configuration(
            Bucket="files", NotificationConfiguration={"QueueConfigurations": [queue]}
        )
        started = time.monotonic()
        s3.put_object(Bucket="files", Key="key")
        with hook.accept()[0], hook.accept()[0] as second:
            assert time.monotonic() - started >= 29 and second.recv(4) == b"POST"
