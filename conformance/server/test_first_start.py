import json
import re
import stat

from harness.server import free_port
from wire.client import RawClient

KEY_PAIR = re.compile(
    rb"access_?key\w*\W+([\w/+]+).*?secret_?\w*key[^\w/+]+([\w/+]+)", re.IGNORECASE | re.DOTALL
)


def generated_keys(data_dir):
    """The one file at the top of the data folder that holds a key pair, and that pair."""
    matches = [(path, KEY_PAIR.search(path.read_bytes())) for path in data_dir.iterdir() if path.is_file()]
    [(path, match)] = [(path, match) for path, match in matches if match]
    return path, match[1].decode(), match[2].decode()


def test_the_first_start_makes_private_keys_that_later_starts_keep(serve, tmp_path):
    port = free_port()
    first = serve(port, "--listen", f"127.0.0.1:{port}")
    path, access_key, secret_key = generated_keys(tmp_path / "nunatak-data")
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    raw = RawClient(port, access_key, secret_key)
    assert raw.call("PUT", "/first").status == 200
    output = first.stop()
    assert f"http://127.0.0.1:{port}" in output.stdout
    assert access_key in output.stdout or path.name in output.stdout
    assert secret_key not in output.stderr

    serve(port, "--listen", f"127.0.0.1:{port}")
    assert raw.call("GET", "/").texts("Buckets/Bucket/Name") == ["first"]


def test_there_is_no_built_in_key_pair(serve, tmp_path):
    for name in ("one", "two"):
        port = free_port()
        serve(port, "--listen", f"127.0.0.1:{port}", "--data", name).stop()
    assert not set(generated_keys(tmp_path / "one")) & set(generated_keys(tmp_path / "two"))


def test_health_needs_no_key(server):
    reply = RawClient(server.port, "", "").call_anonymously("GET", "/_nunatak/health")
    assert (reply.status, json.loads(reply.body)) == (200, {"status": "ok"})


def test_a_second_server_on_one_folder_is_refused(server, s3, run):
    result = run("serve", "--data", server.data_dir, "--listen", f"127.0.0.1:{free_port()}", env=server.env)
    assert result.returncode != 0
    assert str(server.data_dir) in result.stderr
    assert "Owner" in s3.list_buckets()


def test_a_port_in_use_is_named(server, run):
    result = run("serve", "--listen", f"127.0.0.1:{server.port}")
    assert result.returncode != 0
    assert str(server.port) in result.stderr
