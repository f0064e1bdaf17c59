import re

import pytest

from harness.catalog import pyiceberg_catalog

BUCKET = "nunatak-demo"


def rows_of(server, table, bucket=BUCKET, **scan):
    return pyiceberg_catalog(server, bucket).load_table(table).scan(**scan).to_arrow()


def test_the_demo_shows_compaction_a_plugin_and_tiers_and_can_be_removed(server, s3):
    report = server.cli_json("demo")
    compaction, plugin = report["compaction"], report["plugin"]
    assert (compaction["before"]["files"], compaction["after"]["files"]) == (40, 1)
    orders = rows_of(server, "shop.orders").sort_by("id")
    assert orders["id"].to_pylist() == list(range(compaction["records"]))
    in_oslo = rows_of(server, "geo.deliveries__keyed", row_filter=f"cell = '{plugin['cell']}'")
    assert 0 < len(in_oslo) < plugin["records"] / 4
    assert all(abs(lat - 59.91) < 0.21 for lat in in_oslo["lat"].to_pylist())
    assert report["tiers"].keys() == {"hot", "infrequent", "archive_instant", "archive", "deep_archive"}
    assert server.cli_json("tiers")["cost"]["saving"] > 0
    assert server.cli_json("demo", "--remove")["removed"] is True
    assert BUCKET not in [bucket["Name"] for bucket in s3.list_buckets()["Buckets"]]


@pytest.mark.long
def test_a_second_run_gives_the_same_lake_and_its_suggestions_work(server, s3):
    plugin = server.cli_json("demo")["plugin"]
    orders = rows_of(server, "shop.orders").sort_by("id")
    story = server.cli("demo").stdout
    assert rows_of(server, "shop.orders").sort_by("id") == orders
    assert len(rows_of(server, "geo.deliveries__keyed")) == plugin["records"]
    assert f"SELECT * FROM geo.deliveries__keyed WHERE cell = '{plugin['cell']}'" in story
    suggested = re.findall(r"^  nunatak (.*)", story, re.MULTILINE)
    assert suggested[-1].endswith("--remove")
    for command in suggested:
        server.cli(*command.split())
    assert BUCKET not in [bucket["Name"] for bucket in s3.list_buckets()["Buckets"]]
    assert server.cli_json("demo", "--remove")["removed"] is False


def test_a_bucket_that_the_demo_did_not_make_is_left_alone(server, s3, bucket, lake):
    lake.create_table()
    for name in (bucket, lake.name):
        before = s3.list_objects_v2(Bucket=name).get("Contents")
        refused = server.cli("demo", "--bucket", name, check=False)
        assert (refused.returncode, name in refused.stderr) == (1, True)
        server.cli("demo", "--bucket", name, "--remove", check=False)
        assert s3.list_objects_v2(Bucket=name).get("Contents") == before
    assert lake.catalog.list_tables("sales") == [("sales", "events")]
