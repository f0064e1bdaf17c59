"""Keeps clients away from the user's own AWS account, proxies and Nunatak settings."""

import functools
import os
import socket

from harness.tools import search_path

REGION = "us-east-1"


@functools.cache
def _refusing_socket() -> socket.socket:
    """Bound and never listening, so its port refuses every connection for as long as we run."""
    held = socket.socket()
    held.bind(("127.0.0.1", 0))
    return held


def isolated_environment() -> dict[str, str]:
    """This process's environment with no keys, endpoints or proxies to fall back on."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if name == "NUNATAK_BIN"
        or not (name.startswith(("AWS_", "NUNATAK_", "PYICEBERG_")) or name.lower().endswith("_proxy"))
    }
    return inherited | {
        "PATH": search_path(),
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_EC2_METADATA_DISABLED": "true",
        # A client that was never told its endpoint fails here instead of calling AWS.
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{_refusing_socket().getsockname()[1]}",
        "AWS_REGION": REGION,
        "AWS_DEFAULT_REGION": REGION,
    }


def isolate_this_process() -> None:
    """For clients that run as libraries and read the environment themselves."""
    isolated = isolated_environment()
    os.environ.clear()
    os.environ.update(isolated)
