import ssl

import httpx
import pytest

from harness.server import Server
from wire.client import RawClient
from wire.expect import denied
from wire.objects import MIB, noise, put_in_parts, read
from wire.policies import arn, deny, policy


@pytest.fixture(scope="module")
def secure(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("tls"), tls=True) as server:
        server.client("s3").create_bucket(Bucket="secure")
        yield server


def send(client, server, form, method, path, body=b""):
    request = getattr(RawClient(server.port, server.access_key, server.secret_key), form)(
        method, path, body=body
    )
    return client.request(method, server.url + request.target, headers=request.headers, content=body)


def exercise_http2(client, server, bucket, form):
    def round_trip(size):
        assert send(client, server, form, "PUT", f"/{bucket}/{size}", noise(size)).status_code == 200
        reply = send(client, server, form, "GET", f"/{bucket}/{size}")
        return reply.http_version, reply.content == noise(size)

    return {round_trip(size) for size in (0, 100, 2 * MIB)}


@pytest.mark.parametrize("size", [0, 5, 3 * MIB])
def test_boto3_sends_trailing_checksums_over_tls(secure, size):
    s3, sent = secure.client("s3"), []
    s3.meta.events.register("before-send.s3", lambda request, **_: sent.append(request.headers))
    s3.put_object(Bucket="secure", Key="key", Body=noise(size))
    assert sent[0]["X-Amz-Content-SHA256"] == b"STREAMING-UNSIGNED-PAYLOAD-TRAILER"
    put_in_parts(s3, "secure", "parts", [noise(size)])
    assert read(s3, "secure", "key") == read(s3, "secure", "parts") == noise(size)


@pytest.mark.parametrize("form", ["signed", "presigned"])
def test_http2_by_alpn(secure, form):
    trust = ssl.create_default_context(cafile=secure.ca_file)
    with httpx.Client(http2=True, verify=trust, trust_env=False) as client:
        assert exercise_http2(client, secure, "secure", form) == {("HTTP/2", True)}


@pytest.mark.parametrize("form", ["signed", "presigned"])
def test_http2_by_prior_knowledge(server, bucket, form):
    with httpx.Client(http1=False, http2=True, trust_env=False) as client:
        assert exercise_http2(client, server, bucket, form) == {("HTTP/2", True)}


def test_an_unfinished_handshake_holds_up_nobody(secure):
    raw = RawClient(secure.port, secure.access_key, secure.secret_key)
    with raw.connect() as silent, raw.connect() as plain:
        silent.write(b"\x16\x03")
        plain.write(raw.signed("GET", "/").head())
        assert not plain.hang_up().startswith(b"HTTP/1.1 200")
        assert secure.client("s3", read_timeout=5, connect_timeout=5).list_buckets()["Buckets"]


def test_a_policy_can_demand_tls(server, secure, bucket):
    in_the_clear = {"Bool": {"aws:SecureTransport": "false"}}
    document = policy(deny("s3:PutObject", arn(f"{bucket}/*"), Principal="*", Condition=in_the_clear))
    over_tls, plain = secure.client("s3"), server.client("s3")
    over_tls.create_bucket(Bucket=bucket)
    for s3 in (over_tls, plain):
        s3.put_bucket_policy(Bucket=bucket, Policy=document)
    over_tls.put_object(Bucket=bucket, Key="key", Body=b"x")
    with denied():
        plain.put_object(Bucket=bucket, Key="key", Body=b"x")
