"""SigV4 through botocore's primitives, with the time and the payload hash chosen by the caller."""

from collections.abc import Sequence
from datetime import UTC, datetime
from urllib.parse import quote, urlencode

from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from wire.messages import Request

ALGORITHM = "AWS4-HMAC-SHA256"
REGION = "us-east-1"
UNSIGNED_PAYLOAD = "UNSIGNED-PAYLOAD"


class Signer:
    """Signs one request, and then the chunks of its body, each chained to the signature before it."""

    def __init__(self, access_key: str, secret_key: str, at: datetime | None = None) -> None:
        self._auth = S3SigV4Auth(Credentials(access_key, secret_key), "s3", REGION)
        self._time = (at or datetime.now(UTC)).strftime("%Y%m%dT%H%M%SZ")
        self._scope = f"{self._time[:8]}/{REGION}/s3/aws4_request"
        self._credential = f"{access_key}/{self._scope}"
        self._previous = ""

    def sign(self, request: Request, payload_hash: str) -> Request:
        request.headers |= {"x-amz-date": self._time, "x-amz-content-sha256": payload_hash}
        names = _signed_names(request)
        signature = self._sign_request(request, names, payload_hash)
        request.headers["authorization"] = (
            f"{ALGORITHM} Credential={self._credential}, "
            f"SignedHeaders={';'.join(names)}, Signature={signature}"
        )
        return request

    def presign(self, request: Request, expires: int) -> Request:
        names = _signed_names(request)
        query = {
            "X-Amz-Algorithm": ALGORITHM,
            "X-Amz-Credential": self._credential,
            "X-Amz-Date": self._time,
            "X-Amz-Expires": str(expires),
            "X-Amz-SignedHeaders": ";".join(names),
        }
        request.target += ("&" if "?" in request.target else "?") + urlencode(query, quote_via=quote)
        request.target += f"&X-Amz-Signature={self._sign_request(request, names, UNSIGNED_PAYLOAD)}"
        return request

    def chain(self, kind: str, *hashes: str) -> str:
        """The next signature of a body; `kind` is PAYLOAD or TRAILER."""
        return self._sign_text(
            "\n".join([f"{ALGORITHM}-{kind}", self._time, self._scope, self._previous, *hashes])
        )

    def _sign_request(self, request: Request, names: Sequence[str], payload_hash: str) -> str:
        message = self._message(request.target)
        canonical = [
            request.method,
            request.target.partition("?")[0],
            self._auth.canonical_query_string(message),
            "".join(f"{name}:{' '.join(request.headers[name].split())}\n" for name in names),
            ";".join(names),
            payload_hash,
        ]
        return self._sign_text(self._auth.string_to_sign(message, "\n".join(canonical)))

    def _sign_text(self, text: str) -> str:
        self._previous = str(self._auth.signature(text, self._message("/")))
        return self._previous

    def _message(self, target: str) -> AWSRequest:
        message = AWSRequest(url=f"http://127.0.0.1{target}")
        message.context["timestamp"] = self._time
        return message


def _signed_names(request: Request) -> list[str]:
    return sorted(request.headers.keys() - {"content-length", "expect", "transfer-encoding"})
