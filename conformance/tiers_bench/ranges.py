"""What a range read of a cold object fetches from its tier."""

from pathlib import Path

from bench.errors import BenchError
from tiers.calls import put
from tiers.peers import running_minio
from tiers.places import on_minio
from tiers.proxy import Proxy
from tiers.server import TieredServer
from tiers_bench.markdown import section
from wire.objects import MIB, noise, read

KIB = 1024
SIZE = 64 * MIB
# Each starts in a segment of its own, off a frame's boundary, so that it also pays for an index.
RANGES = {
    "1 byte": (MIB + 1000, 1),
    "64 KiB": (9 * MIB + 1000, 64 * KIB),
    "1 MiB": (17 * MIB + 1000, MIB),
    "10 MiB": (25 * MIB + 1000, 10 * MIB),
    "The last 8 KiB": (SIZE - 8 * KIB, 8 * KIB),
    "All 64 MiB": (0, SIZE),
}


def measure(folder: Path) -> str:
    body, rows = noise(SIZE), []
    with (
        running_minio(folder) as minio,
        Proxy(minio.port) as proxy,
        TieredServer(folder / "server", tiers={"infrequent": on_minio(minio, proxy.port).settings}) as server,
    ):
        put(server.s3, server.new_bucket(), "key", "STANDARD_IA", Body=body)
        server.settle()
        for name, (first, length) in RANGES.items():
            proxy.log.clear()
            got = read(server.s3, "data", "key", Range=f"bytes={first}-{first + length - 1}")
            if got != body[first : first + length]:
                raise BenchError(f"the read of {name} gave wrong bytes")
            fetched = proxy.replies("GET")
            rows.append(
                [name, f"{length:,}", f"{sum(fetched):,}", f"{sum(fetched) - length:,}", f"{len(fetched)}"]
            )
    return section(
        "A range read of a cold object",
        ["Range", "Bytes asked for", "Fetched from the tier", "Beyond the range", "Requests"],
        rows,
        "The object is 64 MiB of random bytes, in `STANDARD_IA` on MinIO. A proxy counts replies' bodies.",
    )
