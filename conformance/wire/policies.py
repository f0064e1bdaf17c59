"""Policy documents in IAM's language."""

import json
from typing import Any

Statement = dict[str, Any]
Names = str | list[str]


def arn(path: str) -> str:
    """The ARN of `bucket` or of `bucket/key`."""
    return f"arn:aws:s3:::{path}"


def allow(action: Names, resource: Names = "*", **elements: Any) -> Statement:
    return {"Effect": "Allow", "Action": action, "Resource": resource, **elements}


def deny(action: Names, resource: Names = "*", **elements: Any) -> Statement:
    return allow(action, resource, **elements) | {"Effect": "Deny"}


def policy(*statements: Statement) -> str:
    return json.dumps({"Version": "2012-10-17", "Statement": list(statements)})
