"""Replays the access pattern against a server with a short day."""

import time
from pathlib import Path

from bench.errors import BenchError
from tiers.calls import put
from tiers.server import TieredServer
from tiers_bench.bill import GB, Bill, aws_bill, storage_cost
from tiers_bench.markdown import section
from tiers_bench.pattern import DESCRIPTION, Day, pattern
from wire.objects import MIB, noise, read

BODY = noise(128 * 1024)
# The server's defaults, which its report does not show: USD per 1000 moves, and per GB retrieved.
MOVE_PRICES = [0, 0.01, 0.02]
RETRIEVAL_PRICES = [0, 0.01, 0.03]
# The part of a day after which its files are counted.
COUNTED_AT = 0.8


def replay(server: TieredServer, days: list[Day], day_seconds: float, file_bytes: int) -> tuple[Bill, float]:
    """Also returns how many days the replay fell behind its schedule at most."""
    s3, bucket = server.s3, server.new_bucket()
    file_days, behind, began = [0, 0, 0], 0.0, time.monotonic()

    def wait_for(day: float) -> float:
        ahead = began + day * day_seconds - time.monotonic()
        time.sleep(max(ahead, 0))
        return -ahead / day_seconds

    for today, day in enumerate(days):
        behind = max(behind, wait_for(today))
        for file in day.writes:
            put(s3, bucket, str(file), "INTELLIGENT_TIERING", Body=BODY)
        if any(read(s3, bucket, str(file)) != BODY for file in day.reads):
            raise BenchError(f"a read on day {today} gave wrong bytes")
        wait_for(today + COUNTED_AT)
        tiers = server.report()["tiers"][:3]
        file_days = [so_far + tier["objects"] for so_far, tier in zip(file_days, tiers, strict=True)]

    moves = sum(tier["moves"] * price for tier, price in zip(tiers, MOVE_PRICES, strict=True))
    retrieved = sum(
        tier["retrieved_bytes"] * price for tier, price in zip(tiers, RETRIEVAL_PRICES, strict=True)
    )
    storage = storage_cost(file_days, [tier["price"] for tier in tiers], file_bytes)
    return Bill(file_days, storage, moves / 1000, retrieved / len(BODY) * file_bytes / GB), behind


def row(name: str, bill: Bill, all_hot: Bill) -> list[str]:
    shares = " / ".join(f"{days / sum(bill.file_days):.1%}" for days in bill.file_days)
    amounts = [bill.storage, bill.moves, bill.retrievals, bill.monitoring, bill.total]
    return [name, shares, *(f"{amount:,.3f}" for amount in amounts), f"{1 - bill.total / all_hot.total:.1%}"]


def measure(folder: Path, day_count: int, day_ms: int, file_mib: int) -> str:
    days, file_bytes = pattern(day_count), file_mib * MIB
    with TieredServer(folder, day=f"{day_ms}ms") as server:
        measured, behind = replay(server, days, day_ms / 1000, file_bytes)
        hot_price = server.figures("hot")["price"]
    file_days = sum(measured.file_days)
    all_hot = Bill([file_days, 0, 0], storage_cost([file_days], [hot_price], file_bytes))
    bills = {"All hot": all_hot, "Nunatak, measured": measured, "AWS, modelled": aws_bill(days, file_bytes)}
    columns = ["Storage", "Moves", "Retrievals", "Monitoring", "Total, USD", "Saving"]
    return section(
        f"The cost of {day_count} days",
        ["", "File-days hot / infrequent / archive instant", *columns],
        [row(name, bill, all_hot) for name, bill in bills.items()],
        DESCRIPTION,
        f"That makes {days[-1].writes.stop:,} files and {sum(len(day.reads) for day in days):,} reads.",
        "",
        f"Nunatak's row is measured: a server with a day of {day_ms} ms reports each day where the files",
        "are, and counts its moves and retrieved bytes. They are charged at its default prices, without",
        f"compression. Each object has 128 KiB and is priced as a file of {file_mib} MiB: bytes are scaled,",
        f"and counts are not. The replay fell at most {behind:.1f} days behind its schedule.",
        "",
        "AWS's row is a model, and nothing ran on AWS: 30 and 90 days unread, the same storage prices,",
        "0.0025 USD per 1000 objects a month for monitoring, and free moves and retrievals. No row has the",
        "fees for clients' requests.",
    )
