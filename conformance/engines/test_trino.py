"""Trino beside the other engines. Not in the default run, since it is large and slow to start:

scripts/setup-clients trino && scripts/test -m trino
"""

import pytest

from engines.lineup import QUICK_ENGINES, quick_engines, read_by_each
from engines.sample import KINDS, sample_rows
from engines.sql import trino_engine
from harness.spark import use_catalog
from harness.table_contents import data_files
from harness.trino import trino_on_catalog
from harness.warehouse import Warehouse

pytestmark = [pytest.mark.trino, pytest.mark.timeout(600)]


@pytest.fixture(scope="module")
def lake(server):
    """One for all tests, since Trino learns its catalogs when it starts."""
    lake = Warehouse(server)
    # Trino 434 does not let the catalog choose a table's location: it derives one from the namespace's.
    lake.catalog.update_namespace_properties("sales", updates={"location": f"s3://{lake.name}/sales"})
    return lake


@pytest.fixture(scope="module")
def trino(lake, tmp_path_factory):
    with trino_on_catalog(tmp_path_factory.mktemp("trino"), lake.server, lake.name) as running:
        yield trino_engine(running)


@pytest.fixture(scope="module")
def others(lake, shared_spark):
    spark = shared_spark
    use_catalog(spark, lake.server, lake.name)
    with quick_engines(lake, spark) as engines:
        yield engines


def test_trino_reads_a_table_without_snapshots(lake, trino):
    assert lake.create_table("empty").current_snapshot() is None
    assert trino.read("sales.empty") == []
    assert ("empty",) in trino.run("SHOW TABLES FROM sales")


@pytest.mark.parametrize("writer", QUICK_ENGINES)
def test_trino_reads_what_another_engine_wrote(trino, others, writer):
    table = f"sales.by_{writer}"
    others[writer].create(table)
    assert trino.read(table) == []
    others[writer].insert(table, sample_rows(range(6)))
    others[writer].delete(table, 2)
    assert trino.read(table, from_id=1) == sample_rows([1, 3, 4, 5])


def test_every_engine_reads_what_trino_wrote(trino, others):
    trino.create("sales.by_trino")
    assert read_by_each(others, "sales.by_trino") == {name: [] for name in others}
    trino.insert("sales.by_trino", sample_rows(range(6)))
    trino.delete("sales.by_trino", 2)
    expected = sample_rows([1, 3, 4, 5])
    assert read_by_each(others, "sales.by_trino", from_id=1) == dict.fromkeys(others, expected)


def test_the_files_of_all_five_engines_are_compacted_together(lake, trino, others):
    engines = {"trino": trino} | others
    trino.create("sales.shared")
    for turn, engine in enumerate(engines.values()):
        engine.insert("sales.shared", sample_rows([2 * turn, 2 * turn + 1]))
    lake.maintain("shared")
    assert len(data_files(lake.catalog.load_table("sales.shared"))) == len(KINDS)

    trino.insert("sales.shared", sample_rows([10]))
    assert read_by_each(engines, "sales.shared") == dict.fromkeys(engines, sample_rows(range(11)))


def test_trino_renames_and_drops_a_table(lake, trino):
    trino.run("CREATE TABLE sales.draft AS SELECT bigint '1' AS id")
    trino.run("ALTER TABLE sales.draft RENAME TO sales.final")
    assert trino.read("sales.final") == [(1,)]
    table = lake.catalog.load_table("sales.final")

    trino.run("DROP TABLE sales.final")
    assert not lake.catalog.table_exists("sales.final")
    lake.end_grace("final")
    assert not lake.stored_files(table)


def test_a_workflow_written_for_athena(lake, trino, others):
    """A location of the user's choice, MERGE, time travel and a rollback."""
    lake.server.client("s3").create_bucket(Bucket="athena-style")
    location = "s3://athena-style/warehouse/stock"
    trino.run(f"CREATE TABLE sales.stock (id bigint, units bigint) WITH (location = '{location}')")
    trino.run("INSERT INTO sales.stock VALUES (1, 10), (2, 20), (3, 30)")
    loaded = lake.catalog.load_table("sales.stock").current_snapshot()
    before, after = [(1, 10), (2, 20), (3, 30)], [(1, 15), (3, 30), (4, 40)]

    trino.run("""
        MERGE INTO sales.stock t USING (VALUES (1, 5), (2, -20), (4, 40)) AS s (id, units) ON t.id = s.id
        WHEN MATCHED AND t.units + s.units = 0 THEN DELETE
        WHEN MATCHED THEN UPDATE SET units = t.units + s.units
        WHEN NOT MATCHED THEN INSERT VALUES (s.id, s.units)""")
    assert trino.read("sales.stock") == after
    assert read_by_each(others, "sales.stock") == dict.fromkeys(others, after)
    paths = trino.run('SELECT file_path FROM sales."stock$files"')
    assert paths and all(path.startswith(f"{location}/") for (path,) in paths)

    lake.maintain("stock")
    moment = f"from_unixtime_nanos({loaded.timestamp_ms}000000)"
    assert trino.read("sales.stock") == after
    assert trino.read(f"sales.stock FOR VERSION AS OF {loaded.snapshot_id}") == before
    assert trino.read(f"sales.stock FOR TIMESTAMP AS OF {moment}") == before

    trino.run(f"CALL system.rollback_to_snapshot('sales', 'stock', {loaded.snapshot_id})")
    assert trino.read("sales.stock") == before
    assert read_by_each(others, "sales.stock") == dict.fromkeys(others, before)
