"""Any node serves any request, and a node that does not fit the others does not start."""

import os
import secrets
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import requests

from cluster.nodes import Cluster
from cluster.postgres import Postgres
from cluster.roster import Admin
from harness.catalog import TIMEOUT, PlainRest
from harness.certificates import issue_for_loopback
from harness.commits import LightWriter
from harness.server import Server
from harness.table_contents import ids_of
from harness.waiting import wait_until
from harness.warehouse import NAMESPACE, Warehouse
from imports.landing import Landing, parquet
from pull.command import Pull
from wire.expect import refused

EVENTS = f"namespaces/{NAMESPACE}/tables/events"


@pytest.fixture
def lake(cluster):
    return Warehouse(cluster.nodes[0])


def test_racing_appends_through_all_nodes_are_merged_and_their_files_guarded(cluster, lake):
    table = lake.create_table()
    catalogs = [PlainRest(node, lake.name) for node in cluster.nodes]
    appends = [LightWriter(cluster.nodes[n % 3], table).append_request(n) for n in range(18)]
    with ThreadPoolExecutor(9) as pool:
        list(pool.map(lambda n: catalogs[(n + 1) % 3].post(EVENTS, appends[n]), range(18)))
    assert ids_of(table.refresh()) == list(range(18))
    live = next(iter(table.scan().plan_files())).file.file_path
    for node in cluster.nodes:
        with refused(403, "AccessDenied"):
            node.client("s3").delete_object(Bucket=lake.name, Key=lake.key_of(live))


def test_loads_through_all_nodes_at_once_all_land(cluster, lake, tmp_path):
    table = lake.create_table()

    def load(n):
        (tmp_path / f"{n}.csv").write_text(f"id,kind\n{n},load\n")
        cluster.nodes[n % 3].cli("ingest", tmp_path / f"{n}.csv", lake.full_name())

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(load, range(12)))
    assert ids_of(table.refresh()) == list(range(12))


def test_a_request_that_is_resent_to_other_nodes_is_carried_out_once(cluster, lake):
    headers = lake.rest.headers | {"Idempotency-Key": str(uuid.uuid4())}

    def create(node):
        url = f"{node.url}/iceberg/v1/{lake.name}/namespaces"
        return requests.post(url, json={"namespace": ["once"]}, headers=headers, timeout=TIMEOUT).status_code

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(create, cluster.nodes)) == [200, 200, 200]


def test_a_watch_takes_files_that_arrive_through_any_node(cluster, lake):
    landing = Landing(lake)
    landing.put_each([0])
    landing.run("--watch")
    # Each node has a new watch's folder listed once. Later files are found only by word from their node.
    time.sleep(2)
    for n, node in enumerate(cluster.nodes, 1):
        node.client("s3").put_object(Bucket=landing.bucket, Key=f"in/{n}.parquet", Body=parquet([n]))
    landing.wait_for(range(4))


def test_any_node_reports_on_a_pull(cluster, lake):
    table = lake.create_table()
    lake.rest.post(EVENTS, LightWriter(lake.server, table).append_request(1))
    copy = Warehouse(cluster.front)
    assert Pull(lake, copy).run().statuses == {"sales.events": "copied"}
    assert ids_of(copy.catalog.load_table("sales.events")) == [1]


def test_a_namespace_too_long_for_the_index_is_refused(lake):
    levels = [secrets.token_hex(127) for _ in range(9)]
    for depth in range(1, 9):
        lake.rest.post("namespaces", {"namespace": levels[:depth]})
    reply = lake.rest.send("POST", "namespaces", {"namespace": levels})
    assert reply.status_code == 400 and "2048 bytes" in reply.text


def test_a_cold_object_is_read_through_every_node(cluster):
    name, body = f"bucket-{uuid.uuid4().hex[:16]}", secrets.token_bytes(300_000)
    s3 = cluster.nodes[0].client("s3")
    s3.create_bucket(Bucket=name)
    s3.put_object(Bucket=name, Key="cold", Body=body, StorageClass="STANDARD_IA")

    def has_moved():
        buckets = Admin(cluster.nodes[1]).send("GET", "tiers").json()["buckets"]
        return any(bucket["name"] == name and "infrequent" in bucket["tiers"] for bucket in buckets)

    wait_until(has_moved, "the move")
    stored = cluster.objects.store.sizes(cluster.objects.bucket)
    assert sum(size for key, size in stored.items() if "/infrequent/" in key) >= len(body)
    for node in cluster.nodes:
        assert node.client("s3").get_object(Bucket=name, Key="cold")["Body"].read() == body


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("master key", "not the master key"),
        ("no master key", "share the master key"),
        ("root keys", "other root keys"),
        ("folder", "shared_folders"),
        ("tls", "TLS"),
    ],
)
def test_a_node_that_does_not_fit_is_refused(cluster, tmp_path, change, cause):
    other_key, config, env = tmp_path / "other.key", cluster.config, dict(cluster.env)
    if change in ("master key", "no master key"):
        config = config.replace(str(cluster.master_key_file), str(other_key))
    if change == "master key":
        other_key.write_text(secrets.token_hex(32))
    elif change == "root keys":
        env["NUNATAK_SECRET_KEY"] = secrets.token_hex(20)
    elif change == "folder":
        config += f'\n[tiers.archive]\nurl = "file://{tmp_path}"\n'
    elif change == "tls":
        env["NUNATAK_METADATA"] = f"{cluster.database}?sslmode=require"
    node = Server(tmp_path / "node", env=env, config=config)
    with pytest.raises(RuntimeError, match=cause), node:
        pass
    assert cluster.postgres.password not in node.log_text()


@pytest.mark.long
def test_the_database_is_reached_over_tls_and_verified_when_asked(object_store, tmp_path):
    (tmp_path / "stranger").mkdir()
    pem, stranger = issue_for_loopback(tmp_path), issue_for_loopback(tmp_path / "stranger")
    with Postgres(tmp_path / "postgres") as postgres:
        cluster = Cluster(tmp_path / "cluster", postgres, object_store, nodes=1)
        data = Path(postgres.sql(cluster.database, "SHOW data_directory"))
        for name, source in ("server.crt", pem.certificate), ("server.key", pem.key):
            (data / name).write_bytes(source.read_bytes())
            (data / name).chmod(0o600)
            os.chown(data / name, data.stat().st_uid, data.stat().st_gid)
        postgres.sql(cluster.database, "ALTER SYSTEM SET ssl = on")
        postgres.restart()
        (node,) = cluster.nodes
        encrypted = (
            "SELECT bool_and(ssl) FROM pg_stat_ssl JOIN pg_stat_activity USING (pid)"
            " WHERE application_name = 'nunatak'"
        )
        with cluster:
            assert postgres.sql(cluster.database, encrypted) == "t"
        node.env["NUNATAK_METADATA"] = f"{cluster.database}?sslmode=verify-full&sslrootcert={pem.authority}"
        with node:
            assert postgres.sql(cluster.database, encrypted) == "t"
        node.env["NUNATAK_METADATA"] = (
            f"{cluster.database}?sslmode=verify-full&sslrootcert={stranger.authority}"
        )
        with pytest.raises(RuntimeError, match="certificate"), node:
            pass
