"""Keeps docs/s3-operations.md true, against botocore's model of S3 and against the server."""

import re
from pathlib import Path
from urllib.parse import urlencode

import botocore.session
import pytest
from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from wire.messages import Request
from wire.signing import REGION

PAGE = Path(__file__).parents[2] / "docs" / "s3-operations.md"
MODEL = botocore.session.get_session().get_service_model("s3")
KEY = "key"
# botocore signs these for another service. Nothing else tells ListDirectoryBuckets from ListBuckets.
SIGNING_NAMES = {"ListDirectoryBuckets": "s3express", "WriteGetObjectResponse": "s3-object-lambda"}


def column(heading):
    lines = PAGE.read_text().splitlines()
    headings, *rows = [[cell.strip() for cell in line.split("|")] for line in lines if line.startswith("|")]
    return [name for row in rows for name in re.findall(r"`(\w+)`", row[headings.index(heading)])]


def request_from_model(raw, name, bucket):
    """The operation's method and URI, with a dummy for each required header and parameter, and no body."""
    operation = MODEL.operation_model(name)
    dummies = {"CopySource": f"{bucket}/{KEY}", "ObjectAttributes": "ETag"}
    fields = {"header": {}, "querystring": {}}
    for member in operation.input_shape.required_members:
        wire = operation.input_shape.members[member].serialization
        if wire.get("location") in fields:
            fields[wire["location"]][wire["name"]] = dummies.get(member, "1")
    target = operation.http["requestUri"].replace("{Bucket}", bucket).replace("{Key+}", KEY)
    if fields["querystring"]:
        target += ("&" if "?" in target else "?") + urlencode(fields["querystring"])
    return raw.unsigned(operation.http["method"], target, fields["header"])


def signed_for(service, raw, request):
    message = AWSRequest(request.method, f"http://127.0.0.1:{raw.port}{request.target}", request.headers)
    S3SigV4Auth(Credentials(raw.access_key, raw.secret_key), service, REGION).add_auth(message)
    headers = {name.lower(): value for name, value in message.headers.items()}
    return Request(request.method, request.target, headers)


def test_the_page_lists_each_operation_once():
    assert sorted(column("Supported") + column("Not supported")) == sorted(MODEL.operation_names)


@pytest.mark.parametrize("name", MODEL.operation_names)
def test_an_operation_answers_as_the_page_says(s3, raw, bucket, name):
    s3.put_object(Bucket=bucket, Key=KEY, Body=b"x")
    request = request_from_model(raw, name, bucket)
    response = raw.send(signed_for(SIGNING_NAMES.get(name, "s3"), raw, request))
    status, code = response.error
    if name in column("Supported"):
        # The dummies may be refused, but only by the operation: not by the signature check or the router.
        assert status < 500 and status not in (403, 405), response.body
    else:
        assert (status, code or response.headers["x-amzn-errortype"]) == (501, "NotImplemented")
