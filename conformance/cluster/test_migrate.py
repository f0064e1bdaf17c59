"""`nunatak migrate`."""

import json
import shutil
import subprocess

import pyarrow as pa
import pytest

from cluster.nodes import Cluster, Objects
from harness.catalog import pyiceberg_catalog
from harness.tools import nunatak_binary
from harness.warehouse import NAMESPACE, Warehouse
from tiers.places import file_sizes, on_minio
from tiers.server import TieredServer, toml
from wire.objects import MIB, Upload, noise, read

BODIES = {"empty": b"", "small": noise(100), "large": noise(2 * MIB), "cold": noise(200_000)}
SEALED = noise(50_000)


@pytest.fixture
def new_source(new_server):
    """A running node with `BODIES`, one of them on a tier."""

    def start(**settings):
        source = new_server(TieredServer, **settings)
        source.new_bucket()
        for key, body in BODIES.items():
            storage_class = "STANDARD_IA" if key == "cold" else "STANDARD"
            source.s3.put_object(Bucket="data", Key=key, Body=body, StorageClass=storage_class)
        source.wait_for_spread("data", hot=3, infrequent=1)
        return source

    return start


@pytest.fixture
def target_for(tmp_path_factory, postgres, object_store):
    """A cluster that has not started, with the source's keys."""

    def prepare(source, **options):
        folder = tmp_path_factory.mktemp("target")
        target = Cluster(folder, postgres, object_store, nodes=2, env=source.env, **options)
        shutil.copy(source.data_dir / "master.key", target.master_key_file)
        return target

    return prepare


def arguments(source, target):
    config = target.master_key_file.with_name("cluster.toml")
    config.write_text(target.config)
    return ["migrate", "--data", source.data_dir, "--config", config, "--json"]


def migrate(source, target):
    return json.loads(source.cli(*arguments(source, target)).stdout)


def refusal(source, target):
    result = source.cli(*arguments(source, target), check=False)
    assert (result.returncode, result.stdout) == (1, "")
    return result.stderr


def contents(server):
    s3 = server.client("s3")
    return {key: read(s3, "data", key) for key in BODIES}


def test_everything_arrives_after_an_interruption(new_source, target_for, store_proxy):
    source = new_source()
    source.s3.put_object(Bucket="data", Key="sealed", Body=SEALED, ServerSideEncryption="AES256")
    source.s3.copy_object(Bucket="data", Key="twin", CopySource="data/small")
    upload = Upload(source.s3, "data", "unfinished")
    upload.add(b"a part from before")
    user = source.cli_json("user", "add", "mover", "--own-account")
    lake = Warehouse(source)
    lake.create_table().append(pa.table({"id": [1, 2], "kind": ["a", "b"]}))
    listing = source.s3.list_objects_v2(Bucket="data")["Contents"]
    target = target_for(source, store_port=store_proxy.port)
    assert "another server is using" in refusal(source, target)
    source.stop()
    files = {name: file_sizes(source.data_dir / name) for name in ("bodies", "tiers")}

    stall = store_proxy.stall(r"PUT .*/bodies/", lands=True)
    command = [nunatak_binary(), *arguments(source, target)]
    with subprocess.Popen(command, env=source.client_env() | source.env) as interrupted:
        try:
            stall.wait()
        finally:
            interrupted.kill()
    stall.drop()
    with pytest.raises(RuntimeError, match="has not finished"):
        target.nodes[0].start()

    report = migrate(source, target)
    assert report["bodies_verified"] == len(target.objects.bodies()) + 1
    assert report["bodies_copied"] < len(target.objects.bodies())
    assert report["source_can_start"]
    assert files == {name: file_sizes(source.data_dir / name) for name in files}

    with target:
        s3 = target.front.client("s3")
        assert s3.list_objects_v2(Bucket="data")["Contents"] == listing
        assert contents(target.front) == BODIES
        assert (read(s3, "data", "sealed"), read(s3, "data", "twin")) == (SEALED, BODIES["small"])
        s3.complete_multipart_upload(**upload.names, MultipartUpload={"Parts": upload.parts})
        assert read(s3, "data", "unfinished") == b"a part from before"
        keys = {name: user[name] for name in ("access_key", "secret_key")}
        assert target.front.client("s3", **keys).list_buckets()["Buckets"] == []
        table = pyiceberg_catalog(target.front, lake.name).load_table((NAMESPACE, "events"))
        table.append(pa.table({"id": [3], "kind": ["c"]}))
        assert sorted(table.scan().to_arrow()["id"].to_pylist()) == [1, 2, 3]

    assert "already served" in refusal(source, target)
    source.start()
    assert contents(source) == BODIES


def test_a_wrong_key_a_damaged_body_and_a_changed_source_are_refused(new_source, target_for):
    source = new_source()
    source.settle()
    source.stop()
    target = target_for(source)
    key = target.master_key_file.read_text()
    target.master_key_file.write_text("0" * 64)
    assert "is not the master key" in refusal(source, target)
    target.master_key_file.write_text(key)

    [name] = file_sizes(source.data_dir / "bodies")
    body = source.data_dir / "bodies" / name
    intact = body.read_bytes()
    body.write_bytes(bytes([intact[0] ^ 1]) + intact[1:])
    assert f"body {name} fails its checksum" in refusal(source, target)
    body.write_bytes(intact)
    assert migrate(source, target)["bodies_verified"] == 3

    source.start()
    source.stop()
    assert "holds other data" in refusal(source, target)


def test_a_tier_outside_the_folder_is_handed_over(new_source, target_for, object_store):
    tier = on_minio(object_store).settings
    source = new_source(tiers={"infrequent": tier})
    source.stop()
    assert "the tier infrequent holds bytes" in refusal(source, target_for(source))

    target = target_for(source, config=f"[tiers]\ninfrequent = {toml(tier)}\n")
    assert not migrate(source, target)["source_can_start"]
    with target:
        assert contents(target.front) == BODIES
    with pytest.raises(RuntimeError, match="a cluster has taken over"):
        source.start()


@pytest.mark.long
def test_bodies_that_are_in_an_object_store_stay_there(new_source, target_for, object_store):
    objects = Objects(object_store)
    source = new_source(storage={"objects": {"url": objects.url, "options": object_store.options()}})
    source.stop()
    assert "their marker cannot be read" in refusal(source, target_for(source))

    target = target_for(source, objects=objects)
    report = migrate(source, target)
    assert (report["bodies_verified"], report["bodies_copied"], report["source_can_start"]) == (3, 0, False)
    with target:
        assert contents(target.front) == BODIES
