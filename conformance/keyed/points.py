"""A table of points, and what its companion should show."""

import random
from collections.abc import Iterable
from typing import Any

from harness.protocols import TABLES
from harness.warehouse import Warehouse
from keyed.geohash import cell_of
from maintenance.metadata import Json
from maintenance.table import Table

COLUMNS = {"id": "long", "lat": "double", "lon": "double", "kind": "string"}
KEY = "cell = geohash(lat, lon, 2)"


def points(ids: Iterable[int], kind: str = "a") -> list[Json]:
    def point(number: int) -> Json:
        draw = random.Random(number).uniform
        return {"id": number, "lat": draw(-90, 90), "lon": draw(-180, 180), "kind": kind}

    return [point(number) for number in ids]


def with_cells(rows: list[Json], precision: int = 2) -> list[Json]:
    return [row | {"cell": cell_of(row["lat"], row["lon"], precision).name} for row in rows]


def keyed_table(lake: Warehouse, count: int = 20, **options: Any) -> Table:
    """With the ids below `count`, all keyed."""
    table = Table.create(lake, columns=COLUMNS, **options)
    table.append(points(range(count)))
    table.command("partition-by", KEY)
    table.maintain()
    return table


def companion(table: Table) -> Table:
    return Table(table.lake, f"{table.name}__keyed")


def is_served(table: Table) -> bool:
    """Listing and loading must agree."""
    name, rest = companion(table).name, table.lake.rest
    status = rest.send("GET", f"{TABLES}/{name}").status_code
    is_listed = name in [each["name"] for each in rest.get(TABLES)["identifiers"]]
    assert status == (200 if is_listed else 404)
    return is_listed


def keying(table: Table) -> Any:
    return table.command("show")["keying"]


def paths(table: Table) -> set[str]:
    return {entry.path for entry in table.data_files()}
