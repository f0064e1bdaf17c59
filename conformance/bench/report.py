"""Turns the rounds' readings into figures, with what a reader needs to judge them."""

import os
import platform
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from bench.servers import Server
from bench.workloads import Reading


@dataclass(frozen=True)
class Figure:
    work: str
    server: str
    unit: str
    median: float
    rounds: list[float]
    p99_ms: float | None
    peak_memory_mib: float

    @classmethod
    def of(cls, server: str, readings: list[Reading]) -> "Figure":
        values = [reading.value for reading in readings]
        tails = [reading.p99_ms for reading in readings if reading.p99_ms is not None]
        memory = max(reading.peak_memory_mib for reading in readings)
        work, unit = readings[0].work, readings[0].unit
        return cls(work, server, unit, median(values), values, median(tails) if tails else None, memory)


@dataclass(frozen=True)
class Contestant:
    name: str
    version: str
    syncs: str

    @classmethod
    def of(cls, server: Server) -> "Contestant":
        command = [str(server.binary()), server.version_argument]
        banner = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        version = re.search(r"RELEASE\.\S+|\d+\.\d+\S*", banner)
        return cls(server.title, version[0] if version else "unknown", server.syncs)


@dataclass(frozen=True)
class Report:
    hardware: str
    rounds: int
    seconds: int
    servers: list[Contestant]
    figures: list[Figure]

    def markdown(self) -> str:
        lines = ["| Work | Server | Median | Spread | p99 | Peak memory |", "|---|---|--:|--:|--:|--:|"]
        for figure in self.figures:
            p99 = "" if figure.p99_ms is None else f"{figure.p99_ms:,.1f} ms"
            lines.append(
                f"| {figure.work} | {figure.server} | {figure.median:,.0f} {figure.unit} "
                f"| {min(figure.rounds):,.0f} to {max(figure.rounds):,.0f} "
                f"| {p99} | {figure.peak_memory_mib:,.0f} MiB |"
            )
        lines += ["", "| Server | Version | Synced before a PUT is answered |", "|---|---|---|"]
        lines += [f"| {server.name} | {server.version} | {server.syncs} |" for server in self.servers]
        lines += [
            "",
            f"Hardware, shared by client and server: {self.hardware}.",
            f"Interleaved rounds: {self.rounds}, each on a new process and an empty folder.",
            f"Small requests come from wrk for {self.seconds} s, on presigned URLs.",
            "p99 is the median of the rounds. Peak memory is the highest resident size (VmHWM) in any round;",
            "that of the large GET includes the PUT before it.",
        ]
        return "\n".join(lines)


def describe_hardware(folder: Path) -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    processor = model[1] if model else platform.machine()
    memory_gib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / (1 << 30)
    mount = subprocess.run(["df", "--output=fstype", folder], capture_output=True, text=True, check=True)
    return (
        f"{len(os.sched_getaffinity(0))} cores of {processor}, {memory_gib:.0f} GiB of memory, "
        f"{mount.stdout.split()[-1]}, Linux {platform.release()}"
    )
