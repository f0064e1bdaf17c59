"""Assertions on what the server does in the background."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from botocore.exceptions import ClientError

from harness.waiting import wait_until
from tiers.server import PATIENCE, POLL
from wire.expect import refused

T = TypeVar("T")


def becomes(probe: Callable[[], T], expected: T) -> None:
    try:
        wait_until(lambda: probe() == expected, "a change", timeout=PATIENCE, interval=POLL)
    except TimeoutError:
        raise AssertionError(f"expected {expected}, and got {probe()}") from None


@contextmanager
def unavailable(name: str) -> Iterator[None]:
    """The boto3 call inside must get a 503 whose message has `name` and no address."""
    with refused(503, "ServiceUnavailable"):
        try:
            yield
        except ClientError as error:
            message = error.response["Error"]["Message"]
            if name not in message or "127.0.0.1" in message:
                raise AssertionError(f"expected a message about {name}, and got: {message}") from None
            raise
