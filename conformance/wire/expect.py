"""Assertions on the outcome of a boto3 call."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from botocore.exceptions import ClientError


@contextmanager
def refused(status: int, code: str | None = None) -> Iterator[None]:
    """The boto3 call inside must fail so. Leave `code` out for HEAD, or where AWS documents none."""
    try:
        yield
    except ClientError as error:
        got = error.response["ResponseMetadata"]["HTTPStatusCode"], error.response["Error"].get("Code")
        if got != (status, code or got[1]):
            raise AssertionError(f"expected {status} {code or ''}, got {got}: {error}") from None
    else:
        raise AssertionError(f"expected {status} {code or ''}, but the call succeeded")


def denied() -> AbstractContextManager[None]:
    return refused(403, "AccessDenied")


def status_of(call: Callable[..., Any], **arguments: Any) -> int:
    """The HTTP status of a boto3 call, whether it succeeds or not."""
    try:
        reply = call(**arguments)
    except ClientError as error:
        reply = error.response
    return int(reply["ResponseMetadata"]["HTTPStatusCode"])
