"""Somewhere to keep a tier, and what is there when one looks without the server."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tiers.peers import Azurite, Minio


@dataclass(frozen=True)
class Place:
    # The keys under `tiers.TIER`.
    settings: dict[str, Any]
    sizes: Callable[[], dict[str, int]]

    def segments(self, tier: str | None = None) -> dict[str, int]:
        """The size of everything but the markers, by name."""
        return {
            name: size
            for name, size in self.sizes().items()
            if not name.endswith("/marker") and (tier is None or f"/{tier}/" in name)
        }


def file_sizes(folder: Path) -> dict[str, int]:
    sizes = {}
    for path in folder.rglob("*"):
        # The server may be deleting it.
        with suppress(FileNotFoundError):
            if path.is_file():
                sizes[str(path.relative_to(folder))] = path.stat().st_size
    return sizes


def in_folder(folder: Path) -> Place:
    folder.mkdir(exist_ok=True)
    return Place({"url": f"file://{folder}"}, lambda: file_sizes(folder))


def on_minio(minio: Minio, proxy_port: int | None = None) -> Place:
    bucket = minio.new_bucket()
    settings = {"url": f"s3://{bucket}/lake", "options": minio.options(proxy_port)}
    return Place(settings, lambda: minio.sizes(bucket))


def on_azurite(azurite: Azurite) -> Place:
    container = azurite.new_container()
    settings = {"url": f"az://{container}/lake", "options": azurite.options()}
    return Place(settings, lambda: azurite.sizes(container))
