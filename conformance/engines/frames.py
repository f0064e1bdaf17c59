"""PyIceberg and Polars, which take and give Arrow data."""

import polars as pl
from pyiceberg.catalog import Catalog

from engines.sample import PARTITION_COLUMN, SCHEMA, Row, as_arrow


class PyIcebergEngine:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog

    def create(self, table: str) -> None:
        with self._catalog.create_table_transaction(table, SCHEMA) as creation:
            creation.update_spec().add_identity(PARTITION_COLUMN).commit()

    def insert(self, table: str, rows: list[Row]) -> None:
        self._catalog.load_table(table).append(as_arrow(rows))

    def delete(self, table: str, row_id: int) -> None:
        self._catalog.load_table(table).delete(f"id = {row_id}")

    def read(self, table: str, *, from_id: int = 0) -> list[Row]:
        found = self._catalog.load_table(table).scan(row_filter=f"id >= {from_id}").to_arrow()
        return [tuple(row.values()) for row in found.sort_by("id").to_pylist()]


class PolarsEngine:
    """Polars reaches the catalog through PyIceberg, but reads and writes the files itself.

    It leaves a scan to PyIceberg when it meets DuckDB's position deletes.
    """

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog

    def create(self, table: str) -> None:
        """Polars creates only unpartitioned tables."""
        empty = pl.DataFrame(as_arrow([])).lazy()
        empty.sink_iceberg(table, catalog=self._catalog, mode="append", create_if_not_exists=True)

    def insert(self, table: str, rows: list[Row]) -> None:
        pl.DataFrame(as_arrow(rows)).lazy().sink_iceberg(table, catalog=self._catalog, mode="append")

    def delete(self, table: str, row_id: int) -> None:
        pl.delete_iceberg(self._catalog.load_table(table), pl.col("id") == row_id)

    def read(self, table: str, *, from_id: int = 0) -> list[Row]:
        found = pl.scan_iceberg(table, catalog=self._catalog)
        return found.filter(pl.col("id") >= from_id).sort("id").collect().rows()
