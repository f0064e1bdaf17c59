"""Backing a cluster up with the tools of its back ends."""

import shutil

import pyarrow as pa
import pytest

from cluster.nodes import Cluster
from harness.catalog import pyiceberg_catalog
from harness.table_contents import ids_of
from harness.waiting import wait_until
from harness.warehouse import Warehouse
from wire.objects import noise, read

BODIES = {"hot": noise(1000), "cold": noise(200_000)}


@pytest.mark.long
def test_a_dump_and_a_later_copy_of_the_prefix_are_a_backup(new_cluster, postgres, object_store, tmp_path):
    original = new_cluster(nodes=1, config='[storage]\ngrace = "1h"\n')
    lake = Warehouse(original.front)
    lake.create_table().append(pa.table({"id": [1], "kind": ["a"]}))
    lake.s3.create_bucket(Bucket="data")
    lake.s3.put_object(Bucket="data", Key="hot", Body=BODIES["hot"])
    lake.s3.put_object(Bucket="data", Key="cold", Body=BODIES["cold"], StorageClass="STANDARD_IA")
    source = original.objects.bucket
    wait_until(lambda: any(key.endswith(".0") for key in object_store.sizes(source)), "the move")
    refused = original.front.cli("backup", tmp_path / "backup", check=False)
    assert refused.returncode == 1 and "a backup of a cluster is not implemented" in refused.stderr

    copy = Cluster(tmp_path / "copy", postgres, object_store, nodes=2, env=original.env)
    shutil.copy(original.master_key_file, copy.master_key_file)
    postgres.copy_database(original.database, copy.database)
    for key in BODIES:
        lake.s3.delete_object(Bucket="data", Key=key)
    for key in object_store.sizes(source):
        object_store.s3.copy_object(Bucket=copy.objects.bucket, Key=key, CopySource=f"{source}/{key}")
    original.front.stop()

    with copy:
        assert {key: read(copy.front.client("s3"), "data", key) for key in BODIES} == BODIES
        table = pyiceberg_catalog(copy.front, lake.name).load_table("sales.events")
        table.append(pa.table({"id": [2], "kind": ["b"]}))
        assert ids_of(table) == [1, 2]
        report = copy.front.cli_json("check")
        assert (report["tables"], report["damaged"], report["unreadable"]) == (1, 0, 0)
