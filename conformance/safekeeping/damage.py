"""Finding an object's bytes on disk, and spoiling them."""

from pathlib import Path
from typing import Any

from tiers.server import TieredServer


def files_in(folder: Path) -> set[Path]:
    return {path for path in folder.rglob("*") if path.is_file() and path.name != "marker"}


def put_file(server: TieredServer, key: str, body: bytes, bucket: str = "data", **options: Any) -> Path:
    """Gives the one file that holds the object, in `bodies/` or, with a storage class, in `tiers/`."""
    folder = server.data_dir / ("tiers" if "StorageClass" in options else "bodies")
    before = files_in(folder)
    server.s3.put_object(Bucket=bucket, Key=key, Body=body, **options)
    if "StorageClass" in options:
        server.settle()
    [path] = files_in(folder) - before
    return path


def flip(path: Path, at: float = 0.5) -> None:
    content = bytearray(path.read_bytes())
    content[int((len(content) - 1) * at)] ^= 1
    path.write_bytes(content)


def cut_short(path: Path) -> None:
    path.write_bytes(path.read_bytes()[:-1])
