"""A server with tiers, a day of any length and a short grace."""

import json
from pathlib import Path
from typing import Any

from harness.server import Server
from harness.waiting import wait_until
from tiers.places import Place, file_sizes

TIERS = ["hot", "infrequent", "archive_instant", "archive", "deep_archive"]
QUEUES = ["pending_rescans", "pending_moves", "pending_deletes"]
POLL = 0.05
PATIENCE = 60


def toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {toml(item)}" for key, item in value.items()) + " }"
    return json.dumps(value)


class TieredServer(Server):
    """`settings` are the tables of the configuration file. Maintenance waits to be asked, unless they say."""

    def __init__(self, root: Path, *, day: str = "24h", **settings: Any) -> None:
        super().__init__(root, env={"NUNATAK_DAY": day})
        self.settings = {"storage": {"grace": "100ms"}, "maintenance": {"quiet": "24h"}} | settings
        self.s3 = self.client("s3")
        self.own_folders = Place({}, lambda: file_sizes(self.data_dir / "tiers"))

    def start(self) -> None:
        self._config = "".join(f"{key} = {toml(value)}\n" for key, value in self.settings.items())
        super().start()

    def set_day(self, day: str) -> None:
        """Restarts. Under a long day objects stay as they are, so a test need not race the clock."""
        self.env["NUNATAK_DAY"] = day
        self.restart()

    def new_bucket(self, name: str = "data", **options: Any) -> str:
        self.s3.create_bucket(Bucket=name, **options)
        return name

    def report(self) -> Any:
        return self.cli_json("tiers")

    def figures(self, tier: str) -> Any:
        return self.report()["tiers"][TIERS.index(tier)]

    def tier_of(self, bucket: str, key: str, **arguments: Any) -> str:
        """Where the object belongs. Its bytes may still be on their way."""
        reply = self.s3.head_object(Bucket=bucket, Key=key, **arguments)
        return str(reply["ResponseMetadata"]["HTTPHeaders"].get("x-nunatak-tier", "hot"))

    def wait_for_tier(self, bucket: str, key: str, tier: str, **arguments: Any) -> None:
        what = f"{key} to belong on {tier}"
        wait_until(lambda: self.tier_of(bucket, key, **arguments) == tier, what, interval=POLL)

    def spread(self, bucket: str) -> dict[str, int]:
        """How many of the bucket's versions have their bytes on each tier."""
        [tiers] = [each["tiers"] for each in self.report()["buckets"] if each["name"] == bucket]
        return {tier: amount["objects"] for tier, amount in tiers.items()}

    def wait_for_spread(self, bucket: str, **expected: int) -> None:
        try:
            wait_until(lambda: self.spread(bucket) == expected, "moves", timeout=PATIENCE, interval=POLL)
        except TimeoutError:
            raise AssertionError(f"expected {expected}, and got {self.spread(bucket)}") from None

    def settle(self, queues: list[str] = QUEUES) -> Any:
        """Waits until the queues are empty, and returns the report."""

        def idle_report() -> Any:
            report = self.report()
            return None if any(report[queue] for queue in queues) else report

        return wait_until(idle_report, f"no {queues}", timeout=PATIENCE, interval=POLL)

    def local_copies(self) -> list[str]:
        """The files in the data folder that hold objects' bytes."""
        files = [path for name in ("bodies", "tiers") for path in (self.data_dir / name).rglob("*")]
        return [str(path) for path in files if path.is_file() and path.name != "marker"]

    def wait_for_no_copies(self, *places: Place) -> None:
        """Until no object's bytes are left in the data folder or at the places."""

        def copies() -> list[str]:
            return self.local_copies() + [name for place in places for name in place.segments()]

        try:
            wait_until(lambda: not copies(), "deletes", timeout=PATIENCE, interval=POLL)
        except TimeoutError:
            raise AssertionError(f"leaked: {copies()}") from None
