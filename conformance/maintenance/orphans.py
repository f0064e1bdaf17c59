"""Steers orphan removal."""

from harness.waiting import wait_until
from harness.warehouse import Warehouse
from maintenance.table import Table

JOB = "icebergUnreferencedFileRemoval"


def switch_removal(lake: Warehouse, status: str, **days: int) -> None:
    value = {"status": status} | ({"settings": {JOB: days}} if days else {})
    lake.s3tables.put_table_bucket_maintenance_configuration(tableBucketARN=lake.arn, type=JOB, value=value)


def sweep_until_gone(table: Table, path: str) -> None:
    wait_until(
        lambda: table.maintain() and not table.store.exists(path), f"{path} to go", timeout=20, interval=0.05
    )
