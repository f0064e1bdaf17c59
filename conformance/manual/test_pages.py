"""Each page is followed on a server of its own, and must leave behind what it says."""

import gzip
import io
import re
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from botocore.exceptions import ClientError
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.exceptions import ForbiddenError

from harness.catalog import catalog_properties, pyiceberg_catalog, request_token
from harness.server import Server
from harness.spark import spark_rows, use_s3a_bucket
from harness.tools import TOOLS
from harness.trino import trino_on_catalog
from harness.waiting import wait_until
from manual.pages import PAGES, blocks
from manual.reader import ADDRESS, SNAPSHOT_ID, Reader, is_run, statement_runner
from tiers.peers import running_minio

# These have their command lines parsed, and what the commands do is tested beside their subject.
NOT_FOLLOWED = {
    "fuzz/README.md": "it compiles",
    "docs/backup.md": "it names a cloud bucket and stops the server; see conformance/safekeeping",
    "docs/benchmarks.md": "it measures for many minutes",
    "docs/cluster.md": "it needs several machines; see conformance/cluster",
    "docs/install.md": "it installs as root; see conformance/operations/test_packages.py",
    "docs/migrate.md": "it needs a cluster; see conformance/cluster",
    "docs/promises.md": "it runs the slowest tests",
}
ORDERS = "id,user_id,created\n1,7,2026-01-05T10:00:00Z\n2,99,2026-01-06T11:00:00Z\n"


@pytest.fixture
def reader_with(new_server, tmp_path):
    """Makes a reader who has set up a shell as in the quick start, on a server with these settings."""

    def make(config=None):
        server = new_server(config=config)
        reader = Reader(server, tmp_path)
        reader.env["ARN"] = server.client("s3tables").create_table_bucket(name="lake")["arn"]
        return reader

    return make


@pytest.fixture
def reader(reader_with):
    return reader_with()


@pytest.fixture
def newcomer(tmp_path):
    """Has only run `scripts/start`: the server made its own keys, and the shell has none."""
    server = Server(tmp_path)
    server.env, server.data_dir = {}, tmp_path / "nunatak-data"
    with server:
        keys = (server.data_dir / "root-keys.env").read_text()
        server.access_key, server.secret_key = re.findall(r"=(\S+)", keys)
        reader = Reader(server, tmp_path)
        reader.env = {name: value for name, value in reader.env.items() if not re.search("_KEY", name)}
        reader.env["PATH"] = reader.env["PATH"].split(":", 1)[1]
        yield reader


def load(server, table, rows=ORDERS):
    file = server.root / "rows.csv"
    file.write_text(rows)
    server.cli("ingest", file, table)


def table(reader, name):
    return pyiceberg_catalog(reader.server, "lake").load_table(name)


def column(reader, name, field):
    return sorted(table(reader, name).scan().to_arrow()[field].to_pylist())


def first_append(reader, name):
    snapshots = sorted(table(reader, name).snapshots(), key=lambda snapshot: snapshot.sequence_number)
    return next(each.snapshot_id for each in snapshots if each.summary["added-records"])


def parquet(**columns):
    file = io.BytesIO()
    pq.write_table(pa.table(columns), file)
    return file.getvalue()


def settings_for(reader, client):
    return reader.server.cli("connect", client).stdout.replace(f"127.0.0.1:{reader.server.port}", ADDRESS)


def give_spark(reader, shared_spark):
    """A session of its own, since the shared one may have met another catalog named `lake`."""
    spark = shared_spark.newSession()

    def run(statement):
        for name, value in reader.spark_settings().items():
            if spark.conf.get(name, None) != value:
                spark.conf.set(name.removeprefix("spark.hadoop."), value)
        return spark_rows(spark, statement)

    reader.runners["sql spark"] = statement_runner(run)
    return spark


def test_no_page_with_commands_is_forgotten():
    followed = set(re.findall(r'\.follow\("(\S+)"\)', Path(__file__).read_text()))
    with_commands = {page for page in PAGES if any(map(is_run, blocks(page)))}
    assert with_commands - set(NOT_FOLLOWED) == followed


def test_the_client_pages_show_what_connect_prints(reader):
    for client in ("aws-cli", "duckdb", "pyiceberg", "spark", "trino"):
        assert blocks(f"docs/clients/{client}.md")[0].text == settings_for(reader, client)


def test_readme(newcomer):
    assert "ATTACH 'nunatak-demo'" in newcomer.follow("README.md")


def test_quick_start(newcomer):
    newcomer.follow("docs/quick-start.md")
    assert column(newcomer, "sales.orders", "total") == [12, 30, 45]
    assert newcomer.server.client("s3").head_object(Bucket="files", Key="orders.csv")["ContentLength"]


def test_pyiceberg(reader):
    reader.follow("docs/clients/pyiceberg.md")
    assert column(reader, "shop.stock", "units") == [15, 20, 30]


def test_duckdb(reader):
    reader.server.client("s3").create_bucket(Bucket="files")
    reader.stand_ins[SNAPSHOT_ID] = lambda: first_append(reader, "shop.stock")
    reader.follow("docs/clients/duckdb.md")
    assert column(reader, "shop.stock", "units") == [15, 30]


@pytest.mark.long
def test_aws_cli(reader):
    reader.follow("docs/clients/aws-cli.md")
    assert table(reader, "web.visits").schema().column_names == ["page"]
    with pytest.raises(ClientError, match="PreconditionFailed"):
        reader.server.client("s3").put_object(Bucket="reports", Key="lock", IfNoneMatch="*")


@pytest.mark.long
def test_spark(reader, shared_spark):
    give_spark(reader, shared_spark)
    reader.follow("docs/clients/spark.md")
    assert column(reader, "shop.stock", "units") == [15, 20, 30]


@pytest.mark.trino
@pytest.mark.timeout(600)
def test_trino(reader, tmp_path):
    settings = reader.server.cli("connect", "trino").stdout
    reader.stand_ins[SNAPSHOT_ID] = lambda: first_append(reader, "shop.stock")
    with trino_on_catalog(tmp_path / "trino", reader.server, "lake", catalog_file=settings) as trino:
        reader.runners["sql trino"] = statement_runner(trino.run)
        reader.follow("docs/clients/trino.md")
    assert column(reader, "shop.stock", "units") == [10, 20]


def test_moving_from_minio(reader, tmp_path):
    (tmp_path / "minio").mkdir()
    with running_minio(tmp_path / "minio") as minio:
        minio.s3.create_bucket(Bucket="photos")
        labels = {"ContentType": "image/jpeg", "Metadata": {"place": "Nuuk"}}
        minio.s3.put_object(Bucket="photos", Key="2025/a b.jpg", Body=b"ice", **labels)
        reader.stand_ins["endpoint=https:"] = lambda: "allow_http=true --option endpoint=https:"
        reader.stand_ins["https://minio.example.com"] = lambda: minio.options()["endpoint"]
        reader.env |= {"MINIO_ROOT_USER": minio.access_key, "MINIO_ROOT_PASSWORD": minio.secret_key}
        reader.env |= {"UPLOADER_SECRET": "as it was in MinIO", "MC_UPDATE": "off", "MC_REGION": "us-east-1"}
        reader.follow("docs/from-minio.md")

        s3 = reader.server.client("s3", access_key="uploader", secret_key="as it was in MinIO")
        copied, mounted = (
            s3.get_object(Bucket=name, Key="2025/a b.jpg") for name in ("photos", "old-photos")
        )
        assert copied["Body"].read() == mounted["Body"].read() == b"ice"
        assert {name: copied[name] for name in labels} == labels


def test_moving_from_s3_tables(reader, new_server):
    aws = new_server(config='account = "111122223333"')
    aws.client("s3tables").create_table_bucket(name="prod")
    load(aws, "prod.sales.orders")
    reader.stand_ins["https://s3tables.us-east-1.amazonaws.com"] = lambda: aws.url
    reader.env |= {"KEY_AT_AWS": aws.access_key, "SECRET_AT_AWS": aws.secret_key}
    reader.follow("docs/from-s3-tables.md")
    aws.stop()
    assert column(reader, "sales.orders", "user_id") == [7, 99]


@pytest.mark.long
def test_pull(reader, new_server):
    old = new_server()
    old.client("s3tables").create_table_bucket(name="prod")
    load(old, "prod.sales.orders")
    reader.stand_ins["https://old.example.com"] = lambda: old.url
    reader.stand_ins["client-id:client-secret"] = lambda: f"{old.access_key}:{old.secret_key}"
    reader.follow("docs/pull.md")
    assert column(reader, "sales.orders", "user_id") == [7, 99]


def test_operations(reader, tmp_path):
    load(reader.server, "lake.sales.orders")
    reader.stand_ins["/mnt/backups"] = lambda: tmp_path
    reader.follow("docs/operations.md")

    keys = reader.server.cli_json("user", "add-key", "analyst")
    login = {"credential": f"{keys['access_key']}:{keys['secret_key']}"}
    catalog = RestCatalog("lake", **catalog_properties(reader.server, "lake") | login)
    assert len(catalog.load_table("sales.orders").scan().to_arrow()) == 2
    with pytest.raises(ForbiddenError):
        catalog.drop_table("sales.orders")

    trial = Server(tmp_path / "second", env=reader.server.env)
    trial.data_dir = tmp_path / "trial"
    with trial:
        trial.cli("check")
        assert trial.cli_json("table", "show", "lake.sales.orders")["records"] == 2


def test_ingest(reader, tmp_path):
    (tmp_path / "orders.csv").write_text(ORDERS)
    (tmp_path / "day.csv").write_text("id,user_id,created\n3,8,2026-01-07T09:00:00Z\n")
    changes = b'{"id": 2, "updated_at": 1, "version": 1, "name": "Bolt", "op": "I"}\n'
    (tmp_path / "changes.jsonl.gz").write_bytes(gzip.compress(changes))
    (tmp_path / "prices.parquet").write_bytes(parquet(price=[5]))
    reader.follow("docs/ingest.md")
    assert column(reader, "sales.orders", "id") == [1, 2, 3]
    assert column(reader, "sales.customers", "name") == ["Acme", "Bolt"]
    assert column(reader, "sales.prices", "price") == [5]


def test_import(reader):
    s3 = reader.server.client("s3")
    s3.create_bucket(Bucket="raw")
    s3.put_object(Bucket="raw", Key="orders/a.parquet", Body=parquet(id=[1, 2]))
    reader.follow("docs/import.md")
    assert column(reader, "sales.orders", "id") == [1, 2]


@pytest.mark.long
def test_erase(reader):
    load(reader.server, "lake.sales.orders")
    reader.follow("docs/erase.md")
    assert column(reader, "sales.orders", "user_id") == [7]


@pytest.mark.long
def test_plugins(reader):
    load(reader.server, "lake.geo.points", "lat,lon\n57.64911,10.40744\n")
    reader.env["TOKEN"] = request_token(reader.server).json()["access_token"]
    reader.follow("docs/plugins.md")
    assert "geohash" in table(reader, "geo.points").properties["nunatak.partition-by"]


@pytest.mark.long
def test_tiers(reader, tmp_path_factory):
    photos = tmp_path_factory.mktemp("photos")
    (photos / "a.jpg").write_bytes(b"ice")
    reader.stand_ins["/srv/photos"] = lambda: photos
    reader.follow("docs/tiers.md")
    assert reader.server.client("s3").get_object(Bucket="photos", Key="a.jpg")["Body"].read() == b"ice"


@pytest.mark.long
def test_console(reader):
    assert "ATTACH 'lake'" in reader.follow("docs/console.md")


@pytest.mark.long
def test_maintenance_and_retention(reader):
    load(reader.server, "lake.sales.orders")
    s3tables = reader.server.client("s3tables")
    address = {"tableBucketARN": reader.env["ARN"], "namespace": "sales", "name": "orders"}
    reader.env["TABLE_ARN"] = arn = s3tables.get_table(**address)["tableARN"]
    reader.stand_ins[SNAPSHOT_ID] = lambda: first_append(reader, "sales.orders")
    reader.follow("docs/maintenance.md")
    reader.follow("docs/retention.md")

    compaction = s3tables.get_table_maintenance_configuration(**address)["configuration"]["icebergCompaction"]
    assert compaction["settings"]["icebergCompaction"]["targetFileSizeMB"] == 128
    expiration = s3tables.get_table_record_expiration_configuration(tableArn=arn)["configuration"]
    assert expiration["settings"] == {"days": 90}
    assert set(table(reader, "sales.orders").refs()) == {"main", "year-end"}


@pytest.mark.long
def test_s3(reader_with, new_server):
    reader = reader_with(f'[webhooks.audit]\nurl = "{new_server().url}"')
    s3 = reader.server.client("s3")
    s3.create_bucket(Bucket="files")
    reader.follow("docs/s3.md")
    (rule,) = s3.get_bucket_notification_configuration(Bucket="files")["QueueConfigurations"]
    assert rule["QueueArn"].endswith(":audit")


@pytest.mark.long
def test_monitoring(reader):
    reader.follow("docs/monitoring.md")
    assert "prometheus" in reader.server.cli("user", "list").stdout
    s3tables = reader.server.client("s3tables")
    assert s3tables.get_table_bucket_metrics_configuration(tableBucketARN=reader.env["ARN"])["id"]


def remote(name, server):
    keys = f'access_key = "{server.access_key}"\nsecret_key = "{server.secret_key}"'
    return f'[remotes.{name}]\nurl = "{server.url}"\n{keys}\n'


@pytest.mark.long
def test_bucket_replication(reader_with, new_server):
    oslo = new_server()
    reader = reader_with(remote("oslo", oslo))
    here, there = reader.server.client("s3"), oslo.client("s3")
    there.create_bucket(Bucket="photos-copy")
    there.put_bucket_versioning(Bucket="photos-copy", VersioningConfiguration={"Status": "Enabled"})
    here.create_bucket(Bucket="photos")
    here.put_object(Bucket="photos", Key="a.jpg", Body=b"ice")
    reader.follow("docs/replication.md")
    wait_until(lambda: there.list_objects_v2(Bucket="photos-copy")["KeyCount"], "the copy")


@pytest.mark.long
def test_table_replication(reader_with, new_server):
    standby = new_server()
    standby.client("s3tables").create_table_bucket(name="lake-copy")
    reader = reader_with(remote("standby", standby))
    load(reader.server, "lake.sales.orders")
    address = {"tableBucketARN": reader.env["ARN"], "namespace": "sales", "name": "orders"}
    arn = reader.server.client("s3tables").get_table(**address)["tableARN"]

    def promote_at_the_standby():
        wait_until(lambda: "completed" in reader.server.cli("replication", "status").stdout, "the replica")
        variables = " ".join(f"{name}={value}" for name, value in standby.env.items())
        return f"NUNATAK_URL={standby.url} {variables} nunatak table promote"

    reader.stand_ins["--table-arn ARN"] = lambda: f"--table-arn {arn}"
    reader.stand_ins["nunatak table promote"] = promote_at_the_standby
    reader.follow("docs/table-replication.md")
    load(standby, "lake-copy.sales.orders")
    assert standby.cli_json("table", "show", "lake-copy.sales.orders")["records"] == 4


@pytest.mark.long
def test_commits_and_keyed_tables(reader, shared_spark):
    load(reader.server, "lake.sales.orders")
    load(reader.server, "lake.geo.points", "lat,lon\n57.64911,10.40744\n0.5,0.5\n")
    (leaked,) = (task.file.file_path for task in table(reader, "sales.orders").scan().plan_files())
    reader.stand_ins["s3://lake/TABLE_UUID/data/leaked.parquet"] = lambda: leaked
    reader.shell(reader.server.cli("connect", "spark").stdout)
    give_spark(reader, shared_spark)

    assert reader.follow("docs/keyed-tables.md") == "57.64911 10.40744 u4pr"
    reader.follow("docs/commits.md")
    orders = table(reader, "sales.orders")
    assert orders.properties["nunatak.merge-appends"] == "false"
    assert not orders.io.new_input(leaked).exists()


@pytest.mark.long
def test_plugin_tutorial(reader):
    printed = reader.follow("docs/plugin-tutorial.md")
    rows, opened, files = map(int, re.findall(r"\d+", printed))
    assert rows > 0 and opened <= 2 and files > 10


@pytest.mark.long
def test_tpch_example(reader, shared_spark, tmp_path):
    (tmp_path / ".tools").symlink_to(TOOLS)
    reader.stand_ins["--scale-factor 1"] = lambda: "--scale-factor 0.01"
    # The shared JVM has no keys in its environment.
    use_s3a_bucket(give_spark(reader, shared_spark), reader.server, "tpch-raw")
    answer = reader.follow("docs/example-tpch.md")

    query = blocks("docs/example-tpch.md")[-1].text.split(";")[1]
    on_the_file = query.replace("lake.tpch.lineitem", f"'{tmp_path}/tpch/lineitem.parquet'")
    assert answer.strip() == str(duckdb.sql(on_the_file).fetchone()[0])
