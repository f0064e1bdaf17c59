"""Packs a small data folder, which every later release must open. Run it once for each release:

PYTHONPATH=conformance .tools/venv/bin/python -m safekeeping.write_folder
"""

import tarfile
import tempfile
from pathlib import Path

from harness.environment import isolate_this_process
from safekeeping.contents import fill
from tiers.server import TieredServer

FOLDERS = Path(__file__).parent / "folders"
LEFT_OUT = {"data/ballast", "data/lock", "data/scratch"}


def without_owner(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
    entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
    return None if entry.name in LEFT_OUT else entry


def main() -> None:
    isolate_this_process()
    with tempfile.TemporaryDirectory() as root:
        with TieredServer(Path(root)) as server:
            fill(server)
            release = server.cli("--version").stdout.split()[-1]
        FOLDERS.mkdir(exist_ok=True)
        packed = FOLDERS / f"{release}.tar.xz"
        with tarfile.open(packed, "w:xz") as archive:
            archive.add(server.data_dir, "data", filter=without_owner)
    print(f"wrote {packed}, {packed.stat().st_size} bytes")


if __name__ == "__main__":
    main()
