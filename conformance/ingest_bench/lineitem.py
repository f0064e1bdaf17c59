"""TPC-H's lineitem as a CSV file."""

import subprocess
from pathlib import Path

from harness.tools import program

COLUMNS = {
    **dict.fromkeys(["l_orderkey", "l_partkey", "l_suppkey"], "long"),
    "l_linenumber": "int",
    **dict.fromkeys(["l_quantity", "l_extendedprice", "l_discount", "l_tax"], "decimal(15, 2)"),
    **dict.fromkeys(["l_returnflag", "l_linestatus"], "string"),
    **dict.fromkeys(["l_shipdate", "l_commitdate", "l_receiptdate"], "date"),
    **dict.fromkeys(["l_shipinstruct", "l_shipmode", "l_comment"], "string"),
}
READ_CSV = f"read_csv(?, header = true, auto_detect = false, columns = {COLUMNS})"
"""DuckDB's reader for the file that the query's parameter names. It knows these types' Iceberg names."""


def generate(scale: float, folder: Path) -> Path:
    command = [str(program("tpchgen-cli")), "csv", "--quiet", "--tables=lineitem"]
    subprocess.run([*command, f"--scale-factor={scale}", f"--output-dir={folder}"], check=True)
    return folder / "lineitem.csv"
