"""Upserts and imports into a keyed table."""

import io
import json

import pyarrow as pa
import pyarrow.parquet as pq

from keyed.points import companion, keyed_table, keying, points, with_cells


def upsert(table, file, records):
    file.write_text("\n".join(map(json.dumps, records)))
    table.lake.server.cli("ingest", file, table.full_name, "--key", "id", "--delete-column", "gone")


def test_an_upsert_moves_deletes_and_adds_rows_and_a_column(lake, tmp_path, version):
    table, rows = keyed_table(lake, version=version), points(range(21))
    moved = rows[3] | {"lat": 1.5, "lon": 2.5}
    records = [rows[3] | {"kind": "beaten"}, moved, rows[4] | {"gone": True}, rows[20]]
    upsert(table, tmp_path / "first.jsonl", [{"gone": False} | record for record in records])
    rows[3:5] = [moved]
    assert (keying(table)["unkeyed_files"], table.rows()) == (0, rows)
    table.maintain()
    assert companion(table).rows() == with_cells(rows)

    upsert(table, tmp_path / "second.jsonl", [rows[0] | {"note": "new", "gone": False}])
    rows = [row | {"note": "new" if row["id"] == 0 else None} for row in rows]
    assert (keying(table)["unkeyed_files"], table.rows()) == (0, rows)
    table.maintain()
    assert companion(table).rows() == with_cells(rows)


def test_an_imported_file_is_keyed_by_compaction_and_stays_its_owners(lake):
    table, bucket, file = keyed_table(lake), f"{lake.name}-source", io.BytesIO()
    pq.write_table(pa.Table.from_pylist(points(range(20, 30))), file)
    lake.s3.create_bucket(Bucket=bucket)
    lake.s3.put_object(Bucket=bucket, Key="in/a.parquet", Body=file.getvalue())
    lake.server.cli("import", f"s3://{bucket}/in/", table.full_name)
    assert (keying(table)["unkeyed_files"], companion(table).ids()) == (1, list(range(20)))
    table.maintain()
    assert companion(table).rows() == with_cells(points(range(30)))
    assert lake.stored_under(f"s3://{bucket}/in") == {f"s3://{bucket}/in/a.parquet"}
