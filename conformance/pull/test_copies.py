"""What a copy holds."""

import json
import struct

import pyarrow as pa
import pytest

from harness.protocols import PROTOCOLS
from maintenance import avro, puffin
from maintenance.manifests import DELETED
from maintenance.table import Table
from pull.command import Pull, signing_keys
from pull.judging import assert_same_history


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_every_snapshot_and_ref_is_copied(old, lake, copy, protocol, version):
    source = Table.create(old, version=version, properties={"owner": "finance"})
    first = source.append_ids(1, 2, 3, kind="a")
    source.append_ids(4, 5, 6, kind="b")
    source.set_ref("start", first, "tag")
    source.set_ref("side", first)
    source.append([{"id": 50, "kind": "c"}], "side")
    source.delete_positions(2, 5)
    source.partition_by(kind="identity")
    source.sort_by(id="desc")
    source.add_column("note", "string")
    source.append([{"id": 7, "kind": "a", "note": "new"}, {"id": 8, "kind": "b", "note": None}])
    source.delete_keys({"id": 3})
    source.remove_file_of(8)

    report = Pull(old, lake, protocol).run().events
    assert (report["status"], report["location"]) == ("copied", copy.location)
    assert report["files"] == len(copy.stored()) - 1
    assert_same_history(source, copy)
    assert copy.query("SELECT id FROM {table} ORDER BY id") == [(1,), (4,), (6,), (7,)]

    manifests = copy.reader.manifests(copy.load().head())
    entries = [entry for listed in manifests for entry in avro.read(copy.store.get(listed["manifest_path"]))]
    [deleted] = [entry["data_file"]["file_path"] for entry in entries if entry["status"] == DELETED]
    assert deleted in copy.stored()


def test_files_from_anywhere_come_home(old, source, copy, pull):
    other = f"{old.name}-raw"
    old.s3.create_bucket(Bucket=other)
    paths = [
        f"{source.location}/data/kind=a b%2F/part.parquet",
        f"{source.location}/data/{'long' * 240}.parquet",
        f"{source.location.replace('s3://', 's3a://')}/data/part.parquet",
        f"s3://{other}/one/part.parquet",
        f"s3://{other}/two/part.parquet",
    ]
    for number, path in enumerate(paths):
        source.append([{"id": number * 2}, {"id": number * 2 + 1}], path=path)
    source.delete_positions(0, 2, 4, 6, 8)

    pull.run()
    assert_same_history(source, copy)
    assert f"{copy.location}/data/kind=a b%2F/part.parquet" in copy.stored()
    assert copy.ids() == [1, 3, 5, 7, 9]


def test_a_vector_names_the_copy_in_its_footer_too(old, copy, pull):
    source = Table.create(old, version=3)
    source.append_ids(1, 2)
    source.delete_positions(1)
    pull.run()

    [data], [vector] = copy.data_files(), copy.delete_files()
    body = copy.store.get(vector.path)
    (length,) = struct.unpack("<I", body[-12:-8])
    [blob] = json.loads(body[-12 - length : -12])["blobs"]
    assert blob["properties"]["referenced-data-file"] == vector.file["referenced_data_file"] == data.path
    assert puffin.decode_vector(body[blob["offset"] :][: blob["length"]]) == {0}


def test_statistics_are_kept_and_paths_in_properties_are_not(source, copy, pull):
    snapshot, path, body = source.append_ids(1), f"{source.location}/metadata/a.stats", b"PFA1 sketches"
    source.store.put(path, body)
    statistics = {
        "snapshot-id": snapshot,
        "statistics-path": path,
        "file-size-in-bytes": len(body),
        "file-footer-size-in-bytes": 4,
        "blob-metadata": [],
    }
    source.update({"action": "set-statistics", "statistics": statistics})
    dropped = {"write.data.path": "s3://elsewhere/data", "checkpoints": f"{source.location}/checkpoints"}
    source.set_properties(dropped | {"owner": "finance"})
    pull.run()

    metadata, moved = copy.load().json, f"{copy.location}/metadata/a.stats"
    assert metadata["statistics"] == [statistics | {"statistics-path": moved}]
    assert copy.store.get(moved) == body
    assert source.load().json["properties"] == metadata["properties"] | dropped
    assert not dropped.keys() & metadata["properties"].keys()


def test_format_1_with_and_without_manifest_lists(old, lake, copy, pull):
    table, source = old.create_table(properties={"format-version": "1"}), Table(old)
    rows = pa.table({"id": [1, 2], "kind": ["a", "b"]})
    table.append(rows)
    pull.run()
    assert lake.catalog.load_table("sales.events").scan().to_arrow().to_pydict() == rows.to_pydict()

    metadata = source.load().json
    [snapshot] = metadata["snapshots"]
    snapshot["manifests"] = [listed["manifest_path"] for listed in source.reader.manifests(snapshot)]
    del snapshot["manifest-list"]
    location = f"s3://{old.name}/early"
    source.store.put(f"{location}/v1.metadata.json", json.dumps(metadata | {"location": location}).encode())
    old.rest.post(
        "namespaces/sales/register", {"name": "early", "metadata-location": f"{location}/v1.metadata.json"}
    )
    pull.env |= signing_keys(old)
    pull.run("--tables", "sales.early")

    early = Table(lake, "early")
    [[manifest]] = [each["manifests"] for each in early.load().json["snapshots"]]
    [entry] = avro.read(early.store.get(manifest))
    assert {manifest, entry["data_file"]["file_path"]} <= early.stored()
    assert entry["snapshot_id"] == snapshot["snapshot-id"]


def test_a_dry_run_counts_what_a_pull_fetches_and_writes_nothing(source, lake, pull):
    source.append_each(range(20))
    source.delete_positions(3)
    planned = pull.run("--dry-run").events
    assert "would be copied" in pull.run("--dry-run", as_json=False).stdout
    assert lake.s3.list_objects_v2(Bucket=lake.name)["KeyCount"] == 0
    assert lake.catalog.list_tables("sales") == []

    done = pull.run().events
    assert planned == done | {"location": None}
    fetched = [path for path in source.reachable() if not path.endswith(".json")]
    assert (done["files"], done["bytes"]) == (
        len(fetched),
        sum(len(source.store.get(path)) for path in fetched),
    )
