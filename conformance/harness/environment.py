"""Keeps clients away from the user's own AWS account, proxies and Nunatak settings."""

import os

from harness.tools import search_path

REGION = "us-east-1"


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
        "AWS_REGION": REGION,
        "AWS_DEFAULT_REGION": REGION,
    }


def isolate_this_process() -> None:
    """For clients that run as libraries and read the environment themselves."""
    isolated = isolated_environment()
    os.environ.clear()
    os.environ.update(isolated)
