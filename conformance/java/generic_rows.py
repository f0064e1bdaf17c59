"""The Python side of GenericRows.java, which runs in Spark's JVM and on Spark's current catalog."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pyspark.sql import SparkSession

from java.client import TABLE

Row = dict[str, Any]


class GenericRows:
    """Acts on TABLE. `classes` is a folder for the compiler's output."""

    def __init__(self, spark: SparkSession, classes: Path) -> None:
        self._jvm: Any = spark._jvm
        self._gateway: Any = spark.sparkContext._gateway
        self._session = spark._jsparkSession
        self._library = self._compile_and_load(Path(__file__).with_name("GenericRows.java"), classes)

    def append(self, rows: Sequence[Row], file_format: str = "parquet") -> None:
        self.delete([], key=[], then_append=rows, file_format=file_format)

    def delete(
        self,
        rows: Sequence[Row],
        *,
        key: Sequence[str],
        then_append: Sequence[Row] = (),
        file_format: str = "parquet",
        globally: bool = False,
    ) -> None:
        """One commit of equality deletes, each in its row's partition unless `globally`."""
        request = {
            "deleted": rows,
            "key": key,
            "rows": then_append,
            "format": file_format,
            "global": globally,
        }
        self._library.commit(self._table(), json.dumps(request))

    def read(self, column: str | None = None, equal_to: Any = None) -> list[Row]:
        rows = json.loads(self._library.read(self._table(), column, json.dumps(equal_to)))
        return sorted(rows, key=lambda row: row["id"])

    def _table(self) -> Any:
        return self._jvm.org.apache.iceberg.spark.Spark3Util.loadIcebergTable(self._session, TABLE)

    def _compile_and_load(self, source: Path, classes: Path) -> Any:
        java = self._jvm.java
        class_path = java.lang.System.getProperty("java.class.path")
        arguments = ["-proc:none", "--class-path", class_path, "-d", str(classes), str(source)]
        compiler = java.util.spi.ToolProvider.findFirst("javac").get()
        errors = java.io.StringWriter()
        printer = java.io.PrintWriter(errors, True)
        if compiler.run(printer, printer, self._array(java.lang.String, arguments)) != 0:
            raise RuntimeError(f"{source.name} does not compile:\n{errors.toString()}")
        folder = java.io.File(str(classes)).toURI().toURL()
        loader = java.net.URLClassLoader(self._array(java.net.URL, [folder]))
        return loader.loadClass(source.stem).newInstance()

    def _array(self, element_class: Any, elements: Sequence[Any]) -> Any:
        array = self._gateway.new_array(element_class, len(elements))
        for index, element in enumerate(elements):
            array[index] = element
        return array
