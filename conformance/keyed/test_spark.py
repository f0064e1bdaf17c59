"""A table that Spark writes, keys through SQL, and goes on changing."""

import pytest

from harness.spark import spark_rows
from keyed.engines import ENGINES, Engines
from keyed.geohash import cell_of

SET_KEY = (
    "ALTER TABLE sales.events SET TBLPROPERTIES ('nunatak.partition-by' = 'cell = geohash(lat, lon, 2)')"
)


@pytest.fixture(scope="module")
def spark(shared_spark):
    return shared_spark


@pytest.fixture
def engines(lake, spark):
    return Engines(lake, spark)


def shown(lake):
    return lake.server.cli_json("table", "show", lake.full_name())


def test_every_engine_reads_the_same_rows_from_few_files(lake, spark, engines):
    engines.write_points("events", 100_000, 4, {})
    cell = cell_of(57.6, 10.4, 2)
    [whole] = set(engines.fingerprints("events").values())
    [in_cell] = set(engines.fingerprints("events", cell.by_coordinates).values())
    assert (whole[0], in_cell[0] > 0) == (100_000, True)

    spark.sql("ALTER TABLE sales.events SET TBLPROPERTIES ('write.target-file-size-bytes' = '16384')")
    spark.sql(SET_KEY)
    lake.maintain()
    files = shown(lake)["data_files"]
    for name, condition in [("events", cell.by_coordinates), ("events__keyed", cell.by_key)]:
        assert engines.fingerprints(name) == dict.fromkeys(ENGINES, whole)
        assert engines.fingerprints(name, condition) == dict.fromkeys(ENGINES, in_cell)
        opened = engines.files_opened(name, condition)
        assert 0 < min(opened.values()) <= max(opened.values()) < files * 0.05, (opened, files)


@pytest.mark.parametrize(("version", "mode"), [(2, "copy-on-write"), (3, "merge-on-read")])
def test_spark_still_inserts_merges_and_deletes(lake, spark, engines, version, mode):
    def rows(name, columns="id, lat, lon"):
        return spark_rows(spark, f"SELECT {columns} FROM sales.{name} ORDER BY id")

    modes = {f"write.{command}.mode": mode for command in ("merge", "delete")}
    engines.write_points("events", 100, 2, modes | {"format-version": str(version)})
    spark.sql(SET_KEY)
    lake.maintain()
    before = rows("events")

    spark.sql("INSERT INTO sales.events VALUES (100, 1.5, 2.5)")
    spark.sql("""
        MERGE INTO sales.events t
        USING (SELECT * FROM VALUES (0, 57.5D, 10.5D), (101, -3.5D, 4.5D) v(id, lat, lon)) s
        ON t.id = s.id WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *""")
    spark.sql("DELETE FROM sales.events WHERE id = 1")
    after = [(0, 57.5, 10.5), *before[2:], (100, 1.5, 2.5), (101, -3.5, 4.5)]
    assert (rows("events"), rows("events__keyed")) == (after, before)

    lake.maintain()
    spark.sql("CALL system.rewrite_manifests('sales.events')").collect()
    assert shown(lake)["keying"]["unkeyed_files"] == 0
    lake.maintain()
    keyed = [(*row, cell_of(row[1], row[2], 2).name) for row in after]
    assert (rows("events"), rows("events__keyed", "*")) == (after, keyed)
    assert spark_rows(spark, "SELECT sum(record_count) FROM sales.events.files") == [(len(after),)]
