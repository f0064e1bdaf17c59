"""Sends a route's request with one of several kinds of credentials."""

import json
from dataclasses import dataclass, field
from enum import Enum, auto
from xml.etree import ElementTree

from botocore.auth import S3SigV4Auth, SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from wire.messages import Connection, Request, Response
from wire.signing import REGION

DENIALS = {
    "AccessDenied",
    "AccessDeniedException",
    "ExpiredToken",
    "ForbiddenException",
    "NotAuthorizedException",
    "UnrecognizedClientException",
}


class Need(Enum):
    """What a route asks of its caller."""

    NOTHING = auto()
    ANY_KEY = auto()
    ANY_ACCOUNT = auto()
    """It is about the caller's own account, so the root of another may use it."""
    READING = auto()
    WRITING = auto()
    ADMINISTERING = auto()


@dataclass(frozen=True)
class Route:
    api: str
    name: str
    need: Need
    method: str
    target: str
    body: bytes = b""
    headers: dict[str, str] = field(default_factory=dict)

    @property
    def signing_name(self) -> str:
        return "s3tables" if self.api in ("rest", "own") else self.api


@dataclass(frozen=True)
class Identity:
    """With neither keys nor a token, it is anonymous."""

    keys: tuple[str, ...] = ()
    bearer: str = ""

    def send(self, port: int, route: Route) -> Response:
        headers = {"host": f"127.0.0.1:{port}"} | route.headers
        message = AWSRequest(route.method, f"http://127.0.0.1:{port}{route.target}", headers, route.body)
        if self.keys:
            signer = S3SigV4Auth if route.api == "s3" else SigV4Auth
            signer(Credentials(*self.keys), route.signing_name, REGION).add_auth(message)
        fields = {name.lower(): value for name, value in message.headers.items()}
        fields["content-length"] = str(len(route.body))
        if self.bearer:
            fields["authorization"] = f"Bearer {self.bearer}"
        with Connection(port) as connection:
            return connection.exchange(Request(route.method, route.target, fields, route.body))


def error_code(response: Response) -> str:
    """In any of the protocols' shapes. Empty for a success."""
    if response.body.startswith(b"<") and response.headers.get_content_type() != "text/html":
        code = ElementTree.fromstring(response.body).findtext(".//{*}Code", "")
        return "" if response.status < 300 and b"<Deleted>" in response.body else code
    if not response.body.startswith(b"{"):
        return ""
    reply = json.loads(response.body)
    # A batch call reports each item's refusal in a successful answer.
    for failure in reply.get("Errors") or reply.get("Failures") or []:
        return str((failure.get("ErrorDetail") or failure["error"])["ErrorCode"])
    if response.status < 400:
        return ""
    return str(reply.get("__type") or response.headers["x-amzn-errortype"] or reply["error"]["type"])


def is_denial(route: Route, response: Response) -> bool:
    """Whether it was refused for who sent it, and not for what it says."""
    if route.method == "HEAD":
        # An expired token gives 400 in S3, and an answer to HEAD has no code.
        return response.status in (400, 401, 403)
    return error_code(response) in DENIALS
