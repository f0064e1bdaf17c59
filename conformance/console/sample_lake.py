"""A table with a history, for the picture in the README."""

import random
from datetime import UTC, datetime, timedelta

import pyarrow as pa

from harness.catalog import pyiceberg_catalog
from harness.server import Server

TABLE = "lake.sales.orders"
REGIONS = ["americas", "asia", "europe"]
# Maintenance runs after each round but the last.
ROUNDS = (9, 12, 11)


def orders(chance: random.Random, first: int, rows: int) -> pa.Table:
    start = datetime(2026, 3, 1, tzinfo=UTC)
    ids = range(first, first + rows)
    return pa.table(
        {
            "id": ids,
            "placed_at": pa.array([start + timedelta(seconds=n) for n in ids], pa.timestamp("us", "UTC")),
            "region": chance.choices(REGIONS, weights=[5, 1, 3], k=rows),
            "customer": [f"C-{chance.randrange(90_000):05}" for _ in ids],
            "total": [round(chance.lognormvariate(4, 0.8), 2) for _ in ids],
        }
    )


def fill(server: Server) -> None:
    """The server must not compact by itself meanwhile."""
    server.client("s3tables").create_table_bucket(name="lake")
    catalog, chance, written = pyiceberg_catalog(server, "lake"), random.Random(7), 0
    catalog.create_namespace("sales")
    properties = {"write.target-file-size-bytes": str(1 << 20)}
    table = catalog.create_table("sales.orders", orders(chance, 0, 1).schema, properties=properties)
    with table.update_spec() as spec:
        spec.add_identity("region")
    for turn, appends in enumerate(ROUNDS):
        if turn:
            server.cli("table", "maintain", TABLE)
            table.refresh()
        for _ in range(appends):
            rows = int(chance.lognormvariate(9.2, 0.9))
            table.append(orders(chance, written, rows))
            written += rows
    snapshots = [snapshot.snapshot_id for snapshot in table.snapshots()]
    table.manage_snapshots().create_tag(snapshots[-3], "month-end").commit()
    table.manage_snapshots().create_branch(snapshots[-2], "audit").commit()
    table.append(orders(chance, written, 500), branch="audit")
