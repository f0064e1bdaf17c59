import pyarrow as pa
import pyarrow.dataset as ds
import pytest
from pyarrow.fs import FileSelector, FileType, S3FileSystem

from clients.samples import ESCAPED_KEYS, MIB, NESTED_KEYS, TREE, digest
from harness.environment import REGION


@pytest.fixture(scope="module")
def fs(server):
    return S3FileSystem(
        endpoint_override=server.url,
        region=REGION,
        access_key=server.access_key,
        secret_key=server.secret_key,
    )


def write(fs, path, content):
    with fs.open_output_stream(path) as file:
        file.write(content)


def read(fs, path):
    with fs.open_input_stream(path) as file:
        return file.read()


def test_small_round_trip_and_move(fs, bucket, stored, small):
    write(fs, f"{bucket}/small", small.path.read_bytes())
    fs.move(f"{bucket}/small", f"{bucket}/moved")
    assert stored.listing() == ["moved"]
    assert stored.digest("moved") == small.digest
    assert digest(read(fs, f"{bucket}/moved")) == small.digest
    assert fs.get_file_info(f"{bucket}/small").type == FileType.NotFound


def test_multipart_round_trip_and_range(fs, bucket, stored, large):
    with large.path.open("rb") as source, fs.open_output_stream(f"{bucket}/large") as target:
        target.upload(source)
    assert stored.parts("large") > 1
    assert stored.digest("large") == large.digest
    assert digest(read(fs, f"{bucket}/large")) == large.digest
    with fs.open_input_file(f"{bucket}/large") as file:
        assert file.read_at(10, 10 * MIB - 5) == large.slice(10 * MIB - 5, 10)


def test_list_and_delete_folders(fs, bucket, stored):
    stored.put_named(TREE)
    entries = fs.get_file_info(FileSelector(f"{bucket}/tree"))
    assert sorted((entry.base_name, entry.is_file) for entry in entries) == [
        ("a.txt", True),
        ("b.txt", True),
        ("sub", False),
        ("z.txt", True),
    ]
    fs.delete_dir(f"{bucket}/tree/sub")
    assert stored.listing() == ["tree/", "tree/a.txt", "tree/b.txt", "tree/z.txt"]


def test_partitioned_dataset(fs, bucket, stored):
    table = pa.table({"id": range(3000), "label": ["plain", "a b", "c+d/e"] * 1000})
    options = {"filesystem": fs, "format": "parquet"}
    ds.write_dataset(table, f"{bucket}/data", partitioning=["label"], partitioning_flavor="hive", **options)
    assert "data/label=c%2Bd%2Fe/part-0.parquet" in stored.listing()
    assert ds.dataset(f"{bucket}/data", partitioning="hive", **options).to_table().sort_by("id") == table


def test_awkward_keys(fs, bucket, stored):
    keys = sorted(ESCAPED_KEYS + NESTED_KEYS)
    for key in keys:
        write(fs, f"{bucket}/{key}", key.encode())
    assert stored.listing() == keys
    entries = fs.get_file_info(FileSelector(bucket, recursive=True))
    assert sorted(entry.path for entry in entries if entry.is_file) == [f"{bucket}/{key}" for key in keys]
    for key in keys:
        assert read(fs, f"{bucket}/{key}") == key.encode()
        fs.copy_file(f"{bucket}/{key}", f"{bucket}/copy")
        assert stored.read("copy") == key.encode()
