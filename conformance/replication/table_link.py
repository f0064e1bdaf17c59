"""A table bucket that replicates to another, through the S3 Tables calls."""

from dataclasses import dataclass
from typing import Any

from harness.protocols import ACCOUNT
from harness.waiting import wait_until
from harness.warehouse import Warehouse
from maintenance.table import Table

POLL = 0.05
NO_MAINTENANCE = '[maintenance]\nquiet = "24h"\n'


def remote_section(name: str, port: int, access_key: str, secret_key: str) -> str:
    return (
        f'[remotes.{name}]\nurl = "http://127.0.0.1:{port}"\nregion = "us-east-1"\n'
        f'access_key = "{access_key}"\nsecret_key = "{secret_key}"\n'
    )


def role(remote: str) -> str:
    return f"arn:aws:iam::{ACCOUNT}:role/{remote}"


def configuration(remote: str, *arns: str) -> dict[str, Any]:
    destinations = [{"destinationTableBucketARN": arn} for arn in arns]
    return {"role": role(remote), "rules": [{"destinations": destinations}]}


def arn_of(table: Table) -> str:
    return str(table.lake.s3tables.get_table(**table.lake.address(table.name))["tableARN"])


@dataclass
class Link:
    source: Warehouse
    destination: Warehouse
    remote: str = "far"

    @property
    def configuration(self) -> dict[str, Any]:
        return configuration(self.remote, self.destination.arn)

    def put(self, table: Table, **options: str) -> str:
        """Returns the configuration's version token."""
        reply = self.source.s3tables.put_table_replication(
            tableArn=arn_of(table), configuration=self.configuration, **options
        )
        return str(reply["versionToken"])

    def put_for_bucket(self, **options: str) -> str:
        reply = self.source.s3tables.put_table_bucket_replication(
            tableBucketARN=self.source.arn, configuration=self.configuration, **options
        )
        return str(reply["versionToken"])

    def status(self, table: Table) -> Any:
        reply = self.source.s3tables.get_table_replication_status(tableArn=arn_of(table))
        [status] = [
            each
            for each in reply["destinations"]
            if each["destinationTableBucketArn"] == self.destination.arn
        ]
        return status

    def caught_up(self, table: Table) -> Table:
        """Waits until the table's present state has been sent, and gives the replica."""
        try:
            wait_until(
                lambda: self.status(table)["replicationStatus"] == "completed", "the replica", interval=POLL
            )
        except TimeoutError as timeout:
            raise TimeoutError(f"{timeout}: {self.status(table)}") from None
        return Table(self.destination, table.name)

    def start(self, table: Table) -> Table:
        self.put(table)
        return self.caught_up(table)

    def failure(self, table: Table) -> str:
        """Waits for a pass to fail, and gives the cause."""
        return str(wait_until(lambda: self.status(table).get("failureMessage"), "a failure", interval=POLL))
