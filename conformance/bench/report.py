"""The readings as Markdown, with what a reader needs to judge them."""

import os
import platform
import re
import subprocess
from pathlib import Path

from bench.reading import Contest, Figure, Reading, contests
from bench.servers import Server


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _row(contest: Contest, server: str, figure: Figure, is_first: bool) -> str:
    def typical(name: str) -> str:
        return number(figure.median(name)) if figure.values(name) else ""

    values, peaks = figure.values(), figure.values("peak_mib")
    cells = [
        f"{contest.work}, {contest.unit}" if is_first else "",
        server,
        typical("value"),
        f"{number(min(values))} to {number(max(values))}" if len(values) > 1 else "",
        typical("p99_ms"),
        typical("cpu_us"),
        typical("client_cpu_us"),
        number(max(peaks)) if peaks else "",
    ]
    return f"| {' | '.join(cells)} |"


def markdown(readings: list[Reading], servers: list[Server], hardware: str) -> str:
    lines = ["| Work | Best peer | Nunatak's lead |", "|---|---|--:|"]
    for contest in contests(readings):
        if peer := contest.best_peer():
            lines.append(f"| {contest.work} | {peer} | {contest.lead_over(peer):.2f} |")
    lines += [
        "",
        "| Work | Server | Median | Spread | p99, ms | Server CPU, µs | Client CPU, µs | Peak MiB |",
        "|---|---|--:|--:|--:|--:|--:|--:|",
    ]
    for contest in contests(readings):
        for position, (server, figure) in enumerate(contest.figures.items()):
            lines.append(_row(contest, server, figure, position == 0))
    lines += ["", "| Server | Version | Synced before a PUT is answered |", "|---|---|---|"]
    lines += [f"| {server.title} | {server.version()} | {server.syncs} |" for server in servers]
    return "\n".join([*lines, "", f"Hardware, shared by client and server: {hardware}."])


def describe_hardware(folder: Path) -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    processor = model[1] if model else platform.machine()
    memory_gib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / (1 << 30)
    mount = subprocess.run(["df", "--output=fstype", folder], capture_output=True, text=True, check=True)
    return (
        f"{len(os.sched_getaffinity(0))} cores of {processor}, {memory_gib:.0f} GiB of memory, "
        f"{mount.stdout.split()[-1]}, Linux {platform.release()}"
    )
