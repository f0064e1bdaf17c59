"""Each client runs what `nunatak connect` prints, which is what the Connect page shows."""

import subprocess
import sys
from importlib.metadata import version
from importlib.resources import files

import pyarrow as pa
import pytest

from harness.environment import isolated_environment
from harness.spark import spark_rows
from harness.tools import jars, program
from harness.trino import trino_on_catalog
from harness.warehouse import Warehouse


@pytest.fixture(scope="module")
def lake(server):
    lake = Warehouse(server)
    lake.create_table().append(pa.table({"id": [20, 22], "kind": ["a", "b"]}))
    return lake


def snippet(lake, client):
    text = lake.server.cli("connect", client, "--warehouse", lake.name).stdout
    assert lake.server.secret_key not in text
    return text


def run(lake, *command, text):
    """With nothing in the environment but the two variables that the snippets name."""
    keys = {"NUNATAK_ACCESS_KEY": lake.server.access_key, "NUNATAK_SECRET_KEY": lake.server.secret_key}
    result = subprocess.run(
        command, input=text, env=isolated_environment() | keys, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_aws_cli(lake):
    assert lake.name in run(lake, "bash", "-e", text=snippet(lake, "aws-cli"))


def test_pyiceberg(lake):
    query = "print(catalog.load_table('sales.events').scan().to_arrow()['id'].to_pylist())"
    printed = run(lake, sys.executable, "-", text=snippet(lake, "pyiceberg") + query)
    assert printed.splitlines() == ["[('sales',)]", "[20, 22]"]


def test_duckdb(lake):
    # A user's DuckDB downloads these on first use. Here it must reach nothing but the server.
    setup = "SET autoinstall_known_extensions = false;\n"
    for name in ("httpfs", "avro", "iceberg"):
        folder = files(f"duckdb_extension_{name}") / "extensions" / f"v{version('duckdb')}"
        setup += f"LOAD '{folder}/{name}.duckdb_extension';\n"
    setup += f"SET s3_endpoint = '127.0.0.1:{lake.server.port}';\n"
    script = setup + snippet(lake, "duckdb") + "SELECT sum(id) FROM lake.sales.events;"
    printed = run(lake, program("duckdb"), "-bail", "-csv", "-noheader", text=script).splitlines()
    assert printed[0].startswith("lake,sales,events") and printed[-1] == "42"


def test_spark(lake, shared_spark):
    """A process has one session, so the options that the shell would pass are given to that."""
    words = run(
        lake, "bash", text='spark-sql() { printf "%s\\n" "$@"; }\n' + snippet(lake, "spark")
    ).splitlines()
    (first, packages), *options = zip(words[::2], words[1::2], strict=True)
    installed = {jar.name for jar in jars("spark")}
    assert first == "--packages" and "{1}-{2}.jar".format(*packages.split(",")[0].split(":")) in installed
    for flag, setting in options:
        name, value = setting.split("=", 1)
        assert flag == "--conf"
        if shared_spark.conf.get(name, None) != value:
            shared_spark.conf.set(name, value)
    assert spark_rows(shared_spark, "SELECT sum(id) FROM lake.sales.events") == [(42,)]


@pytest.mark.trino
@pytest.mark.timeout(600)
def test_trino(lake, tmp_path):
    with trino_on_catalog(tmp_path, lake.server, lake.name, catalog_file=snippet(lake, "trino")) as trino:
        assert trino.run("SELECT sum(id) FROM sales.events") == [(42,)]


def test_without_a_warehouse_the_first_table_bucket_is_taken(lake):
    first = lake.s3tables.list_table_buckets()["tableBuckets"][0]["name"]
    assert f"ATTACH '{first}'" in lake.server.cli("connect", "duckdb").stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [(["flink"], "possible values"), (["spark", "--warehouse", "a'; ls"], "only letters")],
)
def test_what_cannot_be_printed_safely_is_refused(server, arguments, cause):
    result = server.cli("connect", *arguments, check=False)
    assert (result.returncode != 0, result.stdout, cause in result.stderr) == (True, "", True)
