"""The measured costs, multiplied out for a large lake."""

from bench.report import number
from cluster_bench.costs import KEY_BYTES, OBJECTS, TABLES, Cost, Costs
from tiers_bench.markdown import section

LAKE_OBJECTS = 1_000_000_000
LAKE_TABLES = 100_000
GETS_A_SECOND = 10_000
PUTS_A_SECOND = 2_000
MINUTES_BETWEEN_APPENDS = 10
PRIMARY_CORES = 64
# PostgreSQL's limit, which leaves out the table's index.
LARGEST_TABLE_BYTES = 32 << 40


def _measured(costs: Costs) -> str:
    operations = {
        "GET of 4 KiB": costs.get,
        "PUT of 4 KiB": costs.put,
        "Append to a table: three PUTs and the commit": costs.append,
        "Maintenance of a table that needs none": costs.visit,
    }
    return section(
        "Costs",
        ["Operation", "Database CPU, µs", "Node CPU, µs", "Database log, bytes"],
        [
            [name, number(cost.database_cpu * 1e6), number(cost.node_cpu * 1e6), f"{cost.log_bytes:,.0f}"]
            for name, cost in operations.items()
        ],
        f"Means of {OBJECTS.keys:,} objects over 32 connections and of {TABLES} tables in turn,",
        "with the cache of bodies off and the node's background work included.",
        f"With the index, an object with a key of {KEY_BYTES} bytes takes {costs.object_bytes:,.0f} bytes",
        f"in the database, and a table {costs.table_bytes:,.0f} besides its files, which are objects.",
    )


def _needs(rate: float, *each: Cost) -> str:
    database, node = sum(cost.database_cpu for cost in each), sum(cost.node_cpu for cost in each)
    log = sum(cost.log_bytes for cost in each)
    cores = f"{rate * database:.1f} cores of the database, {rate * node:.1f} of the nodes"
    return f"{cores}, {rate * log / 1e6:.1f} MB/s of log"


def _calculated(costs: Costs) -> str:
    appends = LAKE_TABLES / (MINUTES_BETWEEN_APPENDS * 60)
    get_ceiling, put_ceiling = (
        number(round(PRIMARY_CORES / cost.database_cpu, -4)) for cost in (costs.get, costs.put)
    )
    rows = [
        ["1 billion objects", f"{number(LAKE_OBJECTS * costs.object_bytes / 1e9)} GB of database"],
        [f"{LAKE_TABLES:,} tables", f"{number(LAKE_TABLES * costs.table_bytes / 1e6)} MB of database"],
        [f"{GETS_A_SECOND:,} GETs a second", _needs(GETS_A_SECOND, costs.get)],
        [f"{PUTS_A_SECOND:,} PUTs a second", _needs(PUTS_A_SECOND, costs.put)],
        [
            f"Each table appended to every {MINUTES_BETWEEN_APPENDS} minutes, and then visited",
            _needs(appends, costs.append, costs.visit),
        ],
        [
            "Those visits, of which a node makes one at a time",
            f"{appends * costs.visit.seconds:.1f} nodes, before any compaction",
        ],
        [
            f"Ceiling: a primary with {PRIMARY_CORES} cores",
            f"{get_ceiling} GETs or {put_ceiling} PUTs a second",
        ],
        [
            "Ceiling: PostgreSQL's 32 TB for one table",
            f"{LARGEST_TABLE_BYTES / costs.object_bytes / 1e9:.0f} billion objects",
        ],
    ]
    return section("A calculation", ["Subject", "The costs above, multiplied out"], rows).rstrip()


def describe(costs: Costs) -> str:
    return f"{_measured(costs)}\n\n{_calculated(costs)}"
