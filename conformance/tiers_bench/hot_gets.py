"""The rate of GETs on the hot tier, with and without moves running."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

from bench.errors import BenchError
from harness.waiting import wait_until
from tiers.calls import put, set_rules, transition
from tiers.server import POLL, TieredServer
from tiers_bench import wrk
from tiers_bench.markdown import section
from tiers_bench.wrk import Load
from wire.objects import MIB, noise

HOT_OBJECTS = 500
HOT_BODY = noise(4096)
# Four bits of each byte are random, so zstd has work to do and halves it.
MOVED_BODY = noise(MIB).translate(bytes(value % 16 for value in range(256)))


def put_all(server: TieredServer, bucket: str, count: int, body: bytes) -> None:
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: put(server.s3, bucket, str(number), Body=body), range(count)))


def during_moves(server: TieredServer, urls: list[str], seconds: int, backlog: int) -> tuple[Load, float]:
    """Also returns the MiB moved a second. The server is left idle."""
    s3, bucket = server.s3, server.new_bucket("backlog")
    put_all(server, bucket, backlog, MOVED_BODY)
    os.sync()
    earlier = server.figures("infrequent")["moves"]
    set_rules(s3, bucket, transition("STANDARD_IA"))
    wait_until(lambda: server.figures("infrequent")["moves"] > earlier, "the first move", interval=POLL)
    before, began = server.figures("infrequent")["moved_bytes"], time.monotonic()
    load = wrk.get(server, urls, len(HOT_BODY), seconds)
    report, took = server.report(), time.monotonic() - began
    if not report["pending_moves"]:
        raise BenchError("the moves ended before the round did: raise --backlog-mib")

    s3.delete_bucket_lifecycle(Bucket=bucket)
    for first in range(0, backlog, 1000):
        batch = [{"Key": str(number)} for number in range(first, min(first + 1000, backlog))]
        s3.delete_objects(Bucket=bucket, Delete={"Objects": batch})
    server.wait_for_no_copies()
    server.settle()
    os.sync()
    return load, (report["tiers"][1]["moved_bytes"] - before) / MIB / took


def row(name: str, loads: list[Load], moved: float) -> list[str]:
    rates = [load.per_second for load in loads]
    p99 = median(load.p99_ms for load in loads)
    spread = f"{min(rates):,.0f} to {max(rates):,.0f}"
    return [name, f"{median(rates):,.0f}", spread, f"{p99:,.1f} ms", f"{moved:,.1f} MiB/s"]


def measure(folder: Path, rounds: int, seconds: int, backlog: int) -> str:
    idle, busy, moved = [], [], []
    with TieredServer(folder) as server:
        put_all(server, server.new_bucket("hot"), HOT_OBJECTS, HOT_BODY)
        signer = server.client("s3", signature_version="s3v4")
        urls = [
            signer.generate_presigned_url("get_object", {"Bucket": "hot", "Key": str(number)}, 86_400)
            for number in range(HOT_OBJECTS)
        ]
        wrk.get(server, urls, len(HOT_BODY), 1)
        for number in range(rounds):
            # Each kind opens every other pair, so that a drifting machine favours neither.
            for has_moves in (number % 2 == 1, number % 2 == 0):
                if has_moves:
                    load, rate = during_moves(server, urls, seconds, backlog)
                    busy.append(load)
                    moved.append(rate)
                else:
                    idle.append(wrk.get(server, urls, len(HOT_BODY), seconds))
    kept = [during.per_second / without.per_second for during, without in zip(busy, idle, strict=True)]
    return section(
        "Hot GETs during moves",
        ["Moves", "GETs a second, median", "Spread", "p99", "Moved"],
        [row("None", idle, 0), row("Running", busy, median(moved))],
        f"GETs keep **{median(kept):.0%}** of their rate: the median of {rounds} interleaved pairs of",
        f"rounds of {seconds} s, which range from {min(kept):.0%} to {max(kept):.0%}.",
        f"wrk reads objects of 4 KiB on {wrk.GET_CONNECTIONS} connections, by presigned URLs. Objects of",
        "1 MiB that compress to half move to the default folder, on the same disk, throughout a round.",
    )
