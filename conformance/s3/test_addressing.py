"""The names here appear only in Host headers: every request goes to 127.0.0.1."""

import pytest

from wire.client import RawClient
from wire.objects import keys, read

PUBLIC = "lake.example.com"
FORWARDED = {"x-forwarded-proto": "https", "x-forwarded-for": "192.0.2.7", "via": "1.1 proxy"}
both_forms = pytest.mark.parametrize("form", ["signed", "presigned"])


@both_forms
@pytest.mark.parametrize("port", ["", ":9443"])
def test_localhost_is_always_a_base_for_virtual_hosts(s3, raw, bucket, form, port):
    host, sign = {"host": f"{bucket}.localhost{port}"}, getattr(raw, form)
    assert raw.send(sign("PUT", "/dir/a%20b", host, b"x")).status == 200
    assert keys(s3, bucket) == ["dir/a b"]
    assert raw.send(sign("GET", "/?list-type=2", host)).texts("Contents/Key") == ["dir/a b"]


@pytest.mark.parametrize("key", ["iceberg/v1/config", "_nunatak/health"])
def test_under_a_virtual_host_every_path_is_a_key(raw, bucket, key):
    host = {"host": f"{bucket}.localhost"}
    assert raw.call("PUT", f"/{key}", host, b"mine").status == 200
    assert raw.call("GET", f"/{key}", host).body == b"mine"


def test_configured_domains_are_bases_and_other_hosts_are_path_style(new_server):
    server = new_server(config='domains = ["s3.example.com"]')
    raw, host = (
        RawClient(server.port, server.access_key, server.secret_key),
        {"host": "my.data.s3.example.com"},
    )
    assert raw.call("PUT", "/", host).status == 200
    assert raw.call("PUT", "/key", host, b"x").status == 200
    assert read(server.client("s3"), "my.data", "key") == b"x"
    for name in ("s3.example.com", "s3.example.com:9000", "nots3.example.com", "nunatak:9000", "[::1]:9000"):
        assert raw.call("GET", "/my.data/key", {"host": name}).body == b"x", name
    assert raw.call("GET", "/", {"host": "absent.s3.example.com"}).error == (404, "NoSuchBucket")


@both_forms
@pytest.mark.parametrize("signed_for", [PUBLIC, f"{PUBLIC}:443"])
@pytest.mark.parametrize("delivered_as", [PUBLIC, f"{PUBLIC}:443"])
def test_a_proxy_may_add_or_drop_the_default_port(s3, raw, bucket, form, signed_for, delivered_as):
    request = getattr(raw, form)("PUT", f"/{bucket}/a%2Bb", {"host": signed_for}, b"x")
    request.headers |= FORWARDED | {"host": delivered_as}
    assert raw.send(request).error == (200, None)
    assert read(s3, bucket, "a+b") == b"x"


@both_forms
@pytest.mark.parametrize("delivered_as", ["other.example.com", f"{PUBLIC}:8443"])
def test_a_signature_holds_for_no_other_host(raw, bucket, form, delivered_as):
    request = getattr(raw, form)("GET", f"/{bucket}", {"host": PUBLIC})
    request.headers |= FORWARDED | {"host": delivered_as}
    assert raw.send(request).error == (403, "SignatureDoesNotMatch")
