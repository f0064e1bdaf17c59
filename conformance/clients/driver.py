"""Talks to a small program that wraps a client library, so that its runtime starts only once.

A command is one line of tab-separated words on the program's standard input. The reply is one line:
`ok` and the result's fields, or `error` and a message. The SDK programs share these commands:

    put BUCKET KEY FILE             one PutObject
    upload BUCKET KEY FILE          the SDK's managed multipart upload
    get BUCKET KEY FILE [RANGE]
    list BUCKET PREFIX [DELIMITER]  keys and common prefixes, fetched two to a page
    copy BUCKET SOURCE TARGET
    delete BUCKET KEY
    delete-many BUCKET KEY...       the keys reported as deleted
    presign-get BUCKET KEY          a URL
    presign-put BUCKET KEY FILE     a URL to which FILE can be sent
"""

import os
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.tools import SHORT_RUN, program

SOURCES = Path(__file__).parent


class CommandError(Exception):
    """The client library reported a failure."""


class Driver:
    def __init__(self, process: subprocess.Popen[str]) -> None:
        self._process = process

    def __call__(self, *words: object) -> list[str]:
        assert self._process.stdin and self._process.stdout
        print(*words, sep="\t", file=self._process.stdin, flush=True)
        status, *fields = self._process.stdout.readline().removesuffix("\n").split("\t")
        if status == "error":
            raise CommandError("\n".join(fields))
        if status != "ok":
            raise RuntimeError(f"the driver ended or broke the protocol: {[status, *fields]}")
        return fields


@contextmanager
def running(command: list[str | Path], env: dict[str, str]) -> Iterator[Driver]:
    with subprocess.Popen(
        command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            yield Driver(process)
        finally:
            process.kill()


def java_command(source: str, class_path: Iterable[Path]) -> list[str | Path]:
    joined = os.pathsep.join(map(str, class_path))
    return [program("java"), *SHORT_RUN, "--class-path", joined, SOURCES / "java" / source]
