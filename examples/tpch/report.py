"""Prints the example's progress, and stops it at the first wrong result."""

import time
from collections.abc import Iterator
from contextlib import contextmanager


class WrongResultError(Exception):
    pass


def heading(text: str) -> None:
    print(f"\n{text}", flush=True)


def note(text: str) -> None:
    print(f"{'':13}{text}", flush=True)


@contextmanager
def timed(action: str) -> Iterator[None]:
    started = time.monotonic()
    yield
    print(f"{time.monotonic() - started:9.1f} s  {action}", flush=True)


def expect_equal(what: str, actual: object, expected: object) -> None:
    if actual != expected:
        raise WrongResultError(f"{what}: expected {expected}, got {actual}")
