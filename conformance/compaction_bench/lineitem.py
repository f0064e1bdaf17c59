"""TPC-H's lineitem, cut into small Parquet files."""

import subprocess
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.io.pyarrow import pyarrow_to_schema, schema_to_pyarrow
from pyiceberg.schema import Schema

from bench.errors import BenchError
from harness.tools import program

# The level at which Iceberg's Java library writes.
ZSTD_LEVEL = 3


class Lineitem:
    """Generates the rows into `folder`."""

    def __init__(self, scale: float, folder: Path) -> None:
        command = [str(program("tpchgen-cli")), "parquet", "--quiet", "--tables=lineitem"]
        subprocess.run([*command, f"--scale-factor={scale}", f"--output-dir={folder}"], check=True)
        self._file = pq.ParquetFile(folder / "lineitem.parquet")
        self.schema: Schema = pyarrow_to_schema(self._file.schema_arrow)

    def slices(self, count: int) -> Iterator[pa.Table]:
        """All rows in their order, in `count` parts whose sizes differ by one row at most."""
        total = self._file.metadata.num_rows
        if count > total:
            raise BenchError(f"{total} rows cannot fill {count} files")
        schema = schema_to_pyarrow(self.schema)
        groups = iter(range(self._file.num_row_groups))
        waiting = schema.empty_table()
        for index in range(count):
            size = total * (index + 1) // count - total * index // count
            while len(waiting) < size:
                waiting = pa.concat_tables([waiting, self._file.read_row_group(next(groups)).cast(schema)])
            yield waiting.slice(0, size)
            waiting = waiting.slice(size)


def encode(rows: pa.Table) -> bytes:
    """As Iceberg's Java library would: small decimals as integers, and no Arrow schema in the footer."""
    file = pa.BufferOutputStream()
    pq.write_table(
        rows,
        file,
        compression="zstd",
        compression_level=ZSTD_LEVEL,
        store_decimal_as_integer=True,
        store_schema=False,
    )
    return bytes(file.getvalue())
