"""The time from a write's answer until another site shows it."""

import random
import time
from collections.abc import Callable
from statistics import median, quantiles

from cluster_bench.ground import Ground
from harness.commits import LightWriter
from harness.protocols import ACCOUNT
from harness.server import Server
from harness.waiting import wait_until
from harness.warehouse import NAMESPACE, Warehouse
from tiers.calls import enable_versioning
from tiers_bench.markdown import section
from wire.expect import status_of
from wire.objects import noise

BODY = noise(4096)
POLL = 0.005
LONGEST_PAUSE = 0.5
ROLE = f"arn:aws:iam::{ACCOUNT}:role/far"
TABLE = f"namespaces/{NAMESPACE}/tables/events"


def _lags(write: Callable[[int], Callable[[], bool]], repeats: int) -> list[str]:
    """`write` gives a probe of whether the write has arrived."""
    lags, pauses = [], random.Random(0)
    for number in range(repeats):
        # Otherwise each write would come at the same point of a polling loop.
        time.sleep(pauses.uniform(0, LONGEST_PAUSE))
        has_arrived = write(number)
        answered = time.monotonic()
        wait_until(has_arrived, "the replica", interval=POLL)
        lags.append((time.monotonic() - answered) * 1000)
    tail = quantiles(lags, n=10, method="inclusive")[-1]
    return [f"{lag:,.0f} ms" for lag in (median(lags), tail, max(lags))]


def _of_objects(source: Server, far: Server, bucket: str, repeats: int) -> list[str]:
    here, there = source.client("s3"), far.client("s3")
    for s3 in (here, there):
        s3.create_bucket(Bucket=bucket)
        enable_versioning(s3, bucket)
    rule = {"Status": "Enabled", "Prefix": "", "Destination": {"Bucket": f"arn:aws:s3:::{bucket}"}}
    here.put_bucket_replication(Bucket=bucket, ReplicationConfiguration={"Role": ROLE, "Rules": [rule]})

    def put(number: int) -> Callable[[], bool]:
        here.put_object(Bucket=bucket, Key=str(number), Body=BODY)
        return lambda: status_of(there.head_object, Bucket=bucket, Key=str(number)) == 200

    return _lags(put, repeats)


def _of_commits(source: Server, far: Server, repeats: int) -> list[str]:
    here, there = Warehouse(source), Warehouse(far)
    writer = LightWriter(source, here.create_table())
    rule = {"destinations": [{"destinationTableBucketARN": there.arn}]}
    here.s3tables.put_table_bucket_replication(
        tableBucketARN=here.arn, configuration={"role": ROLE, "rules": [rule]}
    )
    wait_until(lambda: there.rest.send("GET", TABLE).ok, "the replica", interval=POLL)

    def append(number: int) -> Callable[[], bool]:
        snapshot = here.rest.post(TABLE, writer.append_request(number))["metadata"]["current-snapshot-id"]
        return lambda: bool(there.rest.get(TABLE)["metadata"].get("current-snapshot-id") == snapshot)

    return _lags(append, repeats)


def _rows(name: str, source: Server, far: Server, repeats: int) -> list[list[str]]:
    return [
        [f"Object of 4 KiB, from {name}", *_of_objects(source, far, name.replace(" ", "-"), repeats)],
        [f"Append to a table, from {name}", *_of_commits(source, far, repeats)],
    ]


def measure(ground: Ground, repeats: int) -> str:
    with ground.single() as far:
        config = (
            f'[maintenance]\nquiet = "24h"\n[remotes.far]\nurl = "{far.url}"\nregion = "us-east-1"\n'
            f'access_key = "{far.access_key}"\nsecret_key = "{far.secret_key}"\n'
        )
        with ground.single(config) as single:
            rows = _rows("one node", single, far, repeats)
        with ground.cluster(3, config) as cluster:
            rows += _rows("three nodes", cluster.front, far, repeats)
    return section(
        "Replication lag",
        ["Write", "Median", "90th percentile", "Longest"],
        rows,
        f"{repeats} writes of each kind, one at a time, from the answer until a single node shows them.",
    )
