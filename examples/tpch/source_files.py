"""Generates TPC-H as Parquet and sends it through S3 and back."""

import hashlib
import subprocess
from pathlib import Path

from examples.tpch.report import expect_equal, note, timed
from harness.aws_cli import aws
from harness.server import Server
from harness.tools import program

RAW_BUCKET = "tpch-raw"


def generate(folder: Path, scale_factor: float) -> None:
    options = [f"--scale-factor={scale_factor}", f"--output-dir={folder}", "--quiet"]
    with timed(f"tpchgen-cli, scale factor {scale_factor:g}"):
        subprocess.run([program("tpchgen-cli"), "parquet", *options], check=True)


def sync_up_and_down(server: Server, source: Path, copy: Path) -> None:
    aws(server, "s3api", "create-bucket", "--bucket", RAW_BUCKET)
    with timed("aws s3 sync, up"):
        aws(server, "s3", "sync", "--only-show-errors", source, f"s3://{RAW_BUCKET}/source")
    with timed("aws s3 sync, down"):
        aws(server, "s3", "sync", "--only-show-errors", f"s3://{RAW_BUCKET}/source", copy)
    expect_equal("the downloaded files", _digests(copy), _digests(source))
    sizes = [path.stat().st_size for path in copy.iterdir()]
    note(f"{len(sizes)} files, {sum(sizes) / 2**20:.1f} MiB, identical")


def _digests(folder: Path) -> dict[str, str]:
    digests = {}
    for path in folder.iterdir():
        with path.open("rb") as file:
            digests[path.name] = hashlib.file_digest(file, "sha256").hexdigest()
    return digests
