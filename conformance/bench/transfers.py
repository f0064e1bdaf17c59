"""A multipart upload and a parallel download through command-line clients, with their default settings."""

import filecmp
import random
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from bench.errors import BenchError
from bench.instance import BUCKET, Instance
from bench.load import MIB
from bench.reading import Reading
from harness.environment import isolated_environment
from harness.tools import program

FILE_MIB = 512
CLIENTS = {"aws-cli": ("aws", "s3"), "s5cmd": ("s5cmd",)}


def transfer(instance: Instance, client: str, parent: Path) -> Iterator[Reading]:
    endpoint, (name, *subcommand) = instance.endpoint, CLIENTS[client]
    env = isolated_environment() | {
        "AWS_ACCESS_KEY_ID": endpoint.access_key,
        "AWS_SECRET_ACCESS_KEY": endpoint.secret_key,
    }

    def run(*arguments: str | Path) -> float:
        command = [program(name), "--endpoint-url", f"http://{endpoint.address}", *subcommand, *arguments]
        began = time.monotonic()
        result = subprocess.run(command, env=env, capture_output=True, text=True)
        if result.returncode != 0:
            raise BenchError(f"{client} failed: {result.stderr}")
        return time.monotonic() - began

    def reading(direction: str, source: str | Path, target: str | Path) -> Reading:
        instance.forget_peak()
        speed, work = FILE_MIB / run("cp", source, target), f"{direction} {FILE_MIB} MiB with {client}"
        return Reading(work, instance.server.title, "MiB/s", speed, peak_mib=instance.memory_mib())

    # In memory if possible, so that the client's own files do not compete for the disk.
    with tempfile.TemporaryDirectory(dir="/dev/shm" if Path("/dev/shm").is_dir() else parent) as folder:
        sent, received, url = Path(folder, "sent"), Path(folder, "received"), f"s3://{BUCKET}/{client}"
        noise = random.randbytes(MIB - 8)
        with sent.open("wb") as file:
            file.writelines(number.to_bytes(8) + noise for number in range(FILE_MIB))
        readings = [reading("Upload", sent, url), reading("Download", url, received)]
        if not filecmp.cmp(sent, received, shallow=False):
            raise BenchError(f"the file that {client} sent came back changed")
        run("rm", url)
    yield from readings
