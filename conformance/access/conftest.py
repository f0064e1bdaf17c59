import pytest
from botocore import UNSIGNED


@pytest.fixture
def stranger(add_user):
    """The root of another account."""
    return add_user(flags=["--own-account"])


@pytest.fixture(scope="session")
def anonymous(server):
    return server.client("s3", signature_version=UNSIGNED)


@pytest.fixture
def stored(s3, bucket):
    """The arguments that name an object of the root user's."""
    s3.put_object(Bucket=bucket, Key="key", Body=b"stored")
    return {"Bucket": bucket, "Key": "key"}
