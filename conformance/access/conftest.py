import uuid
from types import SimpleNamespace

import pytest
from botocore import UNSIGNED

from wire.policies import policy


@pytest.fixture
def add_user(server, tmp_path):
    """Adds a user with these statements. Gives what `user add` prints, and the user's clients."""

    def add(*statements, flags=()):
        name = f"user-{uuid.uuid4().hex[:12]}"
        if statements:
            (tmp_path / name).write_text(policy(*statements))
            flags = [*flags, "--policy", tmp_path / name]
        user = server.cli_json("user", "add", name, *flags)
        keys = {"access_key": user["access_key"], "secret_key": user["secret_key"]}
        return SimpleNamespace(**user, s3=server.client("s3", **keys), sts=server.client("sts", **keys))

    return add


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
