"""What an aging pass costs, by the number of objects due and the number stored."""

import os
import signal
import sys
import time
from pathlib import Path
from statistics import median
from typing import Any

from bench.errors import BenchError
from harness.waiting import wait_until
from tiers.calls import FOREVER, rule, set_rules
from tiers.server import TieredServer
from tiers_bench import wrk
from tiers_bench.markdown import section
from wire.expect import status_of
from wire.policies import allow, arn, policy

BUCKET = "aging"
# A day lasts a second, and the due objects' lifetime allows for writing them at this rate.
SLOWEST_PUTS = 2500


def one_pass(server: TieredServer, objects: int, due: int, lifetime: int) -> Any:
    """Has `due` objects, spread among the others, come due at once. Returns the report after the pass."""
    stride, began = max(objects // due, 1), time.monotonic()
    wrk.fill(server, f"/{BUCKET}/%09d-due", due - 1, "due", stride)
    server.s3.put_object(Bucket=BUCKET, Key="last", Body=b"due")
    if time.monotonic() - began >= lifetime:
        raise BenchError("objects came due while they were being written: the machine is too busy")
    # A running server would take them in a trickle, as they were written.
    os.kill(server.pid, signal.SIGSTOP)
    try:
        time.sleep(lifetime + 0.1)
    finally:
        os.kill(server.pid, signal.SIGCONT)
    wait_until(lambda: status_of(server.s3.head_object, Bucket=BUCKET, Key="last") == 404, "the pass")
    report = server.report()
    if (left := report["tiers"][0]["objects"]) != objects:
        raise BenchError(f"the pass left {left} objects, and not {objects}")
    return report


def measure(folder: Path, sizes: list[int], due: int, rounds: int) -> str:
    lifetime, rows, stored = 2 + 10 * due // SLOWEST_PUTS, [], 0
    with TieredServer(folder, day="1s", storage={}) as server:
        s3 = server.s3
        server.new_bucket(BUCKET)
        s3.delete_public_access_block(Bucket=BUCKET)
        anyone = allow("s3:PutObject", arn(f"{BUCKET}/*"), Principal="*")
        s3.put_bucket_policy(Bucket=BUCKET, Policy=policy(anyone))
        soon = rule(Filter={"ObjectSizeGreaterThan": 1}, Expiration={"Days": lifetime})
        set_rules(s3, BUCKET, rule(Expiration={"Days": FOREVER}), soon)
        effort = server.settle()["aging"]
        for objects in sizes:
            print(f"storing {objects:,} objects", file=sys.stderr)
            wrk.fill(server, f"/{BUCKET}/%09d-{objects}", objects - stored, "x")
            stored = objects
            passes: dict[int, list[tuple[int, float]]] = {due: [], 10 * due: []}
            for count in list(passes) * rounds:
                before, effort = effort, one_pass(server, objects, count, lifetime)["aging"]
                took = effort["seconds"] - before["seconds"]
                passes[count].append((effort["examined"] - before["examined"], took * 1000))
            for count, readings in passes.items():
                examined, times = zip(*readings, strict=True)
                spread = f"{min(times):,.1f} to {max(times):,.1f}"
                each = f"{median(times) / count * 1000:,.1f} µs"
                figures = [f"{max(examined):,}", f"{median(times):,.1f} ms", spread, each]
                rows.append([f"{objects:,}", f"{count:,}", *figures])
    return section(
        "An aging pass",
        ["Objects not due", "Due", "Keys examined", "Pass, median", "Spread", "For each due"],
        rows,
        "Every object has a due time, and the due ones are spread among the others' keys. The pass expires",
        f"them. Keys and times are the server's own counts, over {rounds} rounds, and include its syncs.",
    )
