"""What every engine can do to a table of sample rows. Tables are named `namespace.table`."""

from typing import Protocol

from engines.sample import Row


class Engine(Protocol):
    def create(self, table: str) -> None:
        """An empty table, partitioned by the sample's partition column."""

    def insert(self, table: str, rows: list[Row]) -> None: ...

    def delete(self, table: str, row_id: int) -> None: ...

    def read(self, table: str, *, from_id: int = 0) -> list[Row]:
        """The latest rows, ordered by id. The filter makes the engine trust another's column bounds."""
