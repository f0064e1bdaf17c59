import io
from importlib.resources import files

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from clients.samples import ESCAPED_KEYS, NESTED_KEYS, TREE
from harness.environment import REGION


@pytest.fixture
def sql(server):
    httpfs = files("duckdb_extension_httpfs") / f"extensions/v{duckdb.__version__}/httpfs.duckdb_extension"
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
        connection.execute(f"LOAD '{httpfs}'")
        connection.execute(
            f"""CREATE SECRET (TYPE s3, ENDPOINT '127.0.0.1:{server.port}', USE_SSL false, URL_STYLE 'path',
                REGION '{REGION}', KEY_ID '{server.access_key}', SECRET '{server.secret_key}')"""
        )
        yield lambda query: connection.execute(query).fetchall()


def test_reads_ranges_of_a_parquet_file(sql, s3, bucket):
    file = io.BytesIO()
    pq.write_table(pa.table({"id": range(200_000)}), file, row_group_size=10_000)
    s3.put_object(Bucket=bucket, Key="ids.parquet", Body=file.getvalue())
    assert sql(f"FROM 's3://{bucket}/ids.parquet' WHERE id IN (7, 123456) ORDER BY id") == [(7,), (123456,)]


def test_partitioned_round_trip(sql, bucket, stored):
    rows = "SELECT range AS id, ['plain', 'a b', 'c+d'][range % 3 + 1] AS label FROM range(3000)"
    sql(f"COPY ({rows}) TO 's3://{bucket}/data' (FORMAT parquet, PARTITION_BY label)")
    assert stored.listing() == [f"data/label={label}/data_0.parquet" for label in ["a%20b", "c%2Bd", "plain"]]
    assert sql(f"SELECT id, label FROM 's3://{bucket}/data/*/*.parquet' ORDER BY id") == sql(rows)


def test_multipart_round_trip(sql, bucket, stored):
    rows = "SELECT hash(range) AS noise FROM range(11_000_000)"  # 88 MB, and a part has 80
    sql(f"COPY ({rows}) TO 's3://{bucket}/large.parquet' (COMPRESSION uncompressed)")
    assert stored.parts("large.parquet") > 1
    assert pq.read_metadata(io.BytesIO(stored.read("large.parquet"))).num_rows == 11_000_000
    total = "SELECT count(*), sum(noise) FROM"
    assert sql(f"{total} 's3://{bucket}/large.parquet'") == sql(f"{total} ({rows})")


def test_glob(sql, bucket, stored):
    stored.put_named([*TREE, "tree/other.csv"])
    assert sql(f"SELECT content FROM read_text('s3://{bucket}/tree/**/*.txt') ORDER BY 1") == [
        (key,) for key in TREE
    ]


def test_awkward_keys(sql, bucket, stored):
    keys = sorted(ESCAPED_KEYS + NESTED_KEYS)
    for key in keys:
        sql(f"COPY (SELECT '{key}') TO 's3://{bucket}/{key}' (FORMAT csv, HEADER false)")
    assert stored.listing() == keys
    assert sql(f"SELECT filename, content FROM read_text('s3://{bucket}/**') ORDER BY 1") == [
        (f"s3://{bucket}/{key}", f"{key}\n") for key in keys
    ]
