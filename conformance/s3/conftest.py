from typing import Any

import pytest

from harness.server import Server
from wire.client import RawClient


@pytest.fixture
def raw(server: Server) -> RawClient:
    return RawClient(server.port, server.access_key, server.secret_key)


@pytest.fixture
def versioned(s3: Any, bucket: str) -> str:
    """`bucket`, with versioning enabled."""
    s3.put_bucket_versioning(Bucket=bucket, VersioningConfiguration={"Status": "Enabled"})
    return bucket
