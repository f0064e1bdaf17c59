"""Starts the Java programs of this folder."""

import os
from collections.abc import Iterable
from importlib.resources import files
from pathlib import Path

from harness.tools import SHORT_RUN, program


def java_command(source: str, class_path: Iterable[Path], *options: str) -> list[str | Path]:
    joined = os.pathsep.join(map(str, class_path))
    return [program("java"), *SHORT_RUN, *options, "--class-path", joined, Path(__file__).with_name(source)]


def pyspark_jars(pattern: str = "*") -> list[Path]:
    return sorted(Path(str(files("pyspark")), "jars").glob(f"{pattern}.jar"))
