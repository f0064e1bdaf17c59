import json

import pytest

from harness.server import free_port
from wire.client import RawClient

SOURCES = ["file", "environment", "flag"]


def key_pair(source):
    return f"{source.upper():X<20}", f"{source:x<40}"


@pytest.mark.parametrize("strongest", SOURCES)
def test_flags_beat_the_environment_which_beats_the_file(serve, tmp_path, strongest):
    ports = {source: free_port() for source in SOURCES}
    listen = {source: f"127.0.0.1:{port}" for source, port in ports.items()}
    access_key, secret_key = key_pair("file")
    (tmp_path / "nunatak.toml").write_text(
        f'data = "from-file"\nlisten = "{listen["file"]}"\n'
        f'access_key = "{access_key}"\nsecret_key = "{secret_key}"\n'
    )
    env, flags = {"NUNATAK_CONFIG": "nunatak.toml"}, []
    if strongest != "file":
        access_key, secret_key = key_pair("environment")
        env |= {"NUNATAK_DATA": "from-environment", "NUNATAK_LISTEN": listen["environment"]}
        env |= {"NUNATAK_ACCESS_KEY": access_key, "NUNATAK_SECRET_KEY": secret_key}
    if strongest == "flag":
        env["NUNATAK_CONFIG"] = "absent.toml"
        flags = ["--data", "from-flag", "--listen", listen["flag"], "--config", "nunatak.toml"]

    port = ports[strongest]
    serve(port, *flags, env=env)
    assert [path.name for path in tmp_path.glob("from-*")] == [f"from-{strongest}"]
    assert RawClient(port, access_key, secret_key).call("GET", "/").status == 200
    assert RawClient(port, *key_pair("file")).call("GET", "/").status == (200 if strongest == "file" else 403)


@pytest.mark.parametrize(
    ("config", "env", "named"),
    [
        ('lisen = "x"', {}, "lisen"),
        ('[maintenance]\nqiet = "1s"', {}, "qiet"),
        ('[webhooks.hook]\ntoken = "t"', {}, "url"),
        ('day = "a while"', {}, "day"),
        ('[tls]\ncert = "absent.pem"\nkey = "absent.pem"', {}, "absent.pem"),
        ("not toml", {}, "nunatak.toml"),
        (None, {}, "nunatak.toml"),
        ("", {"NUNATAK_DAY": "a while"}, "day"),
        ("", {"NUNATAK_ACCESS_KEY": "ONLYHALFOFAPAIR00001"}, "secret"),
    ],
)
def test_a_bad_setting_stops_the_start_and_is_named(run, tmp_path, config, env, named):
    if config is not None:
        (tmp_path / "nunatak.toml").write_text(config)
    result = run("serve", "--config", "nunatak.toml", "--listen", f"127.0.0.1:{free_port()}", env=env)
    assert result.returncode != 0
    assert named in result.stderr.lower()
    assert "panicked" not in result.stderr


def test_region_and_account_can_be_set(new_server):
    server = new_server(config='region = "eu-north-1"\naccount = "111122223333"')
    s3 = server.client("s3", region_name="eu-north-1")
    s3.create_bucket(Bucket="north", CreateBucketConfiguration={"LocationConstraint": "eu-north-1"})
    assert s3.get_bucket_location(Bucket="north")["LocationConstraint"] == "eu-north-1"
    assert server.client("sts", region_name="eu-north-1").get_caller_identity()["Account"] == "111122223333"


def test_json_logs_are_one_object_a_line(serve):
    port = free_port()
    output = serve(port, "--listen", f"127.0.0.1:{port}", "--log-format", "json").stop()
    records = [json.loads(line) for line in output.stderr.splitlines()]
    assert records
    assert all({"timestamp", "level"} <= record.keys() for record in records)
