"""Finds the server binary and what scripts/setup-clients installed."""

import os
import shutil
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
TOOLS = REPOSITORY / ".tools"
# For Java programs that end before the optimising compiler would pay for itself.
SHORT_RUN = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"]


def nunatak_binary() -> Path:
    binary = Path(os.environ.get("NUNATAK_BIN", REPOSITORY / "target/release/nunatak")).resolve()
    if not binary.is_file():
        raise FileNotFoundError(f"{binary} is missing: run `cargo build --release` or set NUNATAK_BIN")
    return binary


def search_path() -> str:
    """PATH with the installed clients first, so that pinned versions beat the machine's own."""
    folders = [str(TOOLS / folder) for folder in ("bin", "venv/bin", "conda/bin", "toolchains/bin")]
    return os.pathsep.join([*folders, os.environ.get("PATH", os.defpath)])


def program(name: str) -> Path:
    found = shutil.which(name, path=search_path())
    if found is None:
        raise FileNotFoundError(f"{name} is not installed: run scripts/setup-clients")
    return Path(found)


def jars(group: str) -> list[Path]:
    """The jars that conformance/jars/GROUP/pom.xml names, with their dependencies."""
    found = sorted((TOOLS / "jars" / group).glob("*.jar"))
    if not found:
        raise FileNotFoundError(f"the {group} jars are not installed: run scripts/setup-clients")
    return found
