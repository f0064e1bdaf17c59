"""What one operation costs the database and a node, and what an object and a table take in the database."""

import os
import time
from collections.abc import Callable
from dataclasses import astuple, dataclass
from pathlib import Path

from bench.load import Objects, apply_load
from cluster.nodes import Cluster
from cluster.roster import Admin
from cluster_bench.ground import Ground, ready_for_load
from harness.commits import LightWriter
from harness.warehouse import NAMESPACE, Warehouse

CONFIG = '[storage]\ncache_mb = 0\n[maintenance]\nquiet = "24h"\n'
KEY_BYTES = 100
# The load generator ends each key with ten characters.
OBJECTS = Objects("k" * (KEY_BYTES - 11) + "/", 4000, 4096)
TABLES = 100


@dataclass(frozen=True)
class Cost:
    database_cpu: float
    node_cpu: float
    log_bytes: float
    seconds: float


@dataclass(frozen=True)
class Costs:
    get: Cost
    put: Cost
    append: Cost
    visit: Cost
    object_bytes: float
    table_bytes: float


def _cpu_seconds(pid: int) -> float:
    """With its children's, living or ended."""
    try:
        ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:15]
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    except (FileNotFoundError, ProcessLookupError):
        return 0
    own = sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
    return own + sum(_cpu_seconds(int(child)) for child in children)


class Scales:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster

    def cost(self, count: int, work: Callable[[], object]) -> Cost:
        before = self._totals()
        work()
        pairs = zip(astuple(before), astuple(self._totals()), strict=True)
        return Cost(*((end - start) / count for start, end in pairs))

    def stored_bytes(self) -> float:
        return self._ask("pg_table_size('nunatak.entries') + pg_indexes_size('nunatak.entries')")

    def row_bytes(self, store: str) -> float:
        rows = f"nunatak.entries AS entry WHERE substr(key, 1, 1) = '{store}'"
        return self._ask(f"coalesce(sum(pg_column_size(entry.*)), 0) FROM {rows}")

    def _totals(self) -> Cost:
        processes = self._cluster.postgres.pid, self._cluster.nodes[0].pid
        database, node = map(_cpu_seconds, processes)
        return Cost(database, node, self._ask("pg_current_wal_lsn() - '0/0'"), time.monotonic())

    def _ask(self, query: str) -> float:
        return float(self._cluster.postgres.sql(self._cluster.database, f"SELECT {query}"))


def measure(ground: Ground) -> Costs:
    with ground.cluster(1, CONFIG) as cluster:
        scales, [node] = Scales(cluster), cluster.nodes
        endpoint, empty = ready_for_load(node), scales.stored_bytes()
        put = scales.cost(OBJECTS.keys, lambda: apply_load(endpoint, "put", OBJECTS))
        get = scales.cost(OBJECTS.keys, lambda: apply_load(endpoint, "get", OBJECTS))
        stored = scales.stored_bytes() - empty
        with_pages_and_index = stored / scales.row_bytes("i")

        lake, admin, names = Warehouse(node), Admin(node), [f"table_{n}" for n in range(TABLES)]
        writers = {name: LightWriter(node, lake.create_table(name)) for name in names}

        def append_to_each() -> None:
            for name, writer in writers.items():
                lake.rest.post(f"namespaces/{NAMESPACE}/tables/{name}", writer.append_request(0))

        def visit_each() -> None:
            for name in names:
                admin.send("POST", f"tables/{lake.full_name(name)}/maintain").raise_for_status()

        append, visit = scales.cost(TABLES, append_to_each), scales.cost(TABLES, visit_each)
        table_bytes = scales.row_bytes("p") / TABLES * with_pages_and_index
    return Costs(get, put, append, visit, stored / OBJECTS.keys, table_bytes)
