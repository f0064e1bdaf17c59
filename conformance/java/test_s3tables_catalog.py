"""Spark with AWS's s3-tables-catalog-for-iceberg, which swaps pointers through the S3 Tables API."""

import pytest

from clients.driver import running
from harness.environment import REGION
from harness.table_contents import append, ids_of, operations
from harness.tools import jars
from java.jvm import java_command, pyspark_jars

OPENED_FOR_SPARK = ["java.lang.invoke", "java.nio", "sun.nio.ch", "sun.util.calendar"]


@pytest.fixture
def sql(lake, tmp_path):
    """A JVM of its own: the library needs keys in the environment, which other Spark tests must lack."""
    catalog = {
        "catalog-impl": "software.amazon.s3tables.iceberg.S3TablesCatalog",
        "warehouse": lake.arn,
        "s3tables.endpoint": lake.server.url,
        "s3.endpoint": lake.server.url,
        "s3.path-style-access": "true",
        "client.region": REGION,
        "cache-enabled": "false",
    }
    settings = {
        "spark.master": "local[1]",
        "spark.driver.host": "127.0.0.1",
        "spark.local.dir": tmp_path,
        "spark.log.level": "ERROR",
        "spark.ui.enabled": "false",
        "spark.sql.warehouse.dir": tmp_path / "warehouse",
        "spark.sql.shuffle.partitions": "1",
        "spark.sql.defaultCatalog": "lake",
        "spark.sql.catalog.lake": "org.apache.iceberg.spark.SparkCatalog",
    } | {f"spark.sql.catalog.lake.{key}": value for key, value in catalog.items()}
    command = java_command(
        "SparkSql.java",
        [*pyspark_jars(), *jars("spark"), *jars("s3tables")],
        *(f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in OPENED_FOR_SPARK),
        *(f"-D{key}={value}" for key, value in settings.items()),
    )
    with running(command, lake.server.client_env() | {"SPARK_LOCAL_IP": "127.0.0.1"}) as driver:
        yield driver


def test_spark_creates_writes_reads_renames_and_drops(lake, sql):
    sql("CREATE NAMESPACE archive")
    assert sql("SHOW NAMESPACES") == ["archive", "sales"]
    sql("CREATE TABLE sales.events (id bigint, kind string) USING iceberg")
    sql("INSERT INTO sales.events VALUES (1, 'spark'), (2, 'spark')")
    table = lake.catalog.load_table("sales.events")
    assert ids_of(table) == [1, 2]

    append(table, [{"id": 3, "kind": "rest"}])
    lake.maintain()
    assert operations(table)[-1] == "replace"
    sql("DELETE FROM sales.events WHERE id = 1")
    assert sql("SELECT * FROM sales.events ORDER BY id") == ["2,spark", "3,rest"]

    sql("ALTER TABLE sales.events RENAME TO archive.old")
    assert sql("SHOW TABLES IN sales") == []
    assert sql("SELECT count(*) FROM archive.old") == ["2"]
    assert ids_of(lake.catalog.load_table("archive.old")) == [2, 3]

    assert sql("purge", "archive.old") == ["true"]
    sql("DROP NAMESPACE archive")
    assert lake.catalog.list_namespaces() == [("sales",)]
    lake.server.cli("table", "purge", f"{lake.name}.archive.old")
    assert not lake.stored_files(table)
