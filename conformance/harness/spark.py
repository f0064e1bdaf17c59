"""A local Spark session. A JVM is slow to start, so catalogs and buckets are added to a running one."""

import os
import sys
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pyspark.sql import SparkSession

from harness.catalog import catalog_properties
from harness.environment import REGION
from harness.server import Server
from harness.tools import jars

ICEBERG_EXTENSIONS = "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions"


@contextmanager
def spark_session(scratch: Path, overrides: Mapping[str, str] | None = None) -> Iterator[SparkSession]:
    # Spark's launcher prefers JAVA_HOME to the Java that scripts/setup-clients checked on PATH.
    os.environ.pop("JAVA_HOME", None)
    os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    # Spark's own jars come first: the AWS SDK brings older copies of Netty and SLF4J.
    class_path = [Path(sys.modules["pyspark"].__path__[0]) / "jars/*", *jars("spark")]
    settings: dict[str, Any] = {
        "spark.master": "local[2]",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.memory": "2g",
        "spark.driver.extraClassPath": os.pathsep.join(map(str, class_path)),
        "spark.local.dir": str(scratch),
        "spark.log.level": "ERROR",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.extensions": ICEBERG_EXTENSIONS,
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.warehouse.dir": str(scratch / "warehouse"),
        "spark.hadoop.hadoop.tmp.dir": str(scratch / "hadoop"),
    }
    session = SparkSession.builder.config(map={**settings, **(overrides or {})}).getOrCreate()
    try:
        yield session
    finally:
        session.stop()


def use_catalog(spark: SparkSession, server: Server, warehouse: str, *, cached: bool = True) -> None:
    """Makes the warehouse the current catalog, under a new name since Spark never reloads one."""
    name = f"lake_{uuid.uuid4().hex[:8]}"
    spark.conf.set(f"spark.sql.catalog.{name}", "org.apache.iceberg.spark.SparkCatalog")
    options = {"type": "rest", "cache-enabled": str(cached).lower()}
    for key, value in (options | catalog_properties(server, warehouse)).items():
        spark.conf.set(f"spark.sql.catalog.{name}.{key}", value)
    spark.catalog.setCurrentCatalog(name)


def use_s3a_bucket(spark: SparkSession, server: Server, bucket: str) -> None:
    settings = {
        "endpoint": server.url,
        "endpoint.region": REGION,
        "path.style.access": "true",
        "access.key": server.access_key,
        "secret.key": server.secret_key,
        "aws.credentials.provider": "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider",
    }
    for key, value in settings.items():
        spark.conf.set(f"fs.s3a.bucket.{bucket}.{key}", value)


def spark_rows(spark: SparkSession, query: str) -> list[tuple[Any, ...]]:
    return [tuple(row) for row in spark.sql(query).collect()]
