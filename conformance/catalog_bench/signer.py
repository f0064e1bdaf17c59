"""Signature Version 4 in headers, at far less CPU than botocore takes."""

import hashlib
import hmac
import time
from typing import Self
from urllib.parse import quote

from bench.endpoint import REGION


class Signer:
    def __init__(self, access_key: str, secret_key: str, service: str = "s3", token: str = "") -> None:
        self._access_key, self._secret_key, self._service = access_key, secret_key, service
        self._token_line = f"x-amz-security-token:{token}\n" if token else ""
        self._names = "host;x-amz-content-sha256;x-amz-date" + (";x-amz-security-token" if token else "")
        self._signing_keys: dict[str, bytes] = {}

    @classmethod
    def vended(cls, config: dict[str, str]) -> Self:
        """With the keys that the catalog hands out with a table."""
        return cls(
            config["s3.access-key-id"], config["s3.secret-access-key"], "s3", config["s3.session-token"]
        )

    def headers(self, method: str, host: str, target: str, body: bytes = b"") -> str:
        """The header lines. The target must be escaped already, and its query sorted."""
        path, _, query = target.partition("?")
        path = path if self._service == "s3" else quote(path)
        now = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        scope = f"{now[:8]}/{REGION}/{self._service}/aws4_request"
        digest = hashlib.sha256(body).hexdigest()
        lines = f"x-amz-content-sha256:{digest}\nx-amz-date:{now}\n{self._token_line}"
        request = f"{method}\n{path}\n{query}\nhost:{host}\n{lines}\n{self._names}\n{digest}"
        text = f"AWS4-HMAC-SHA256\n{now}\n{scope}\n{hashlib.sha256(request.encode()).hexdigest()}"
        signature = hmac.digest(self._signing_key(scope), text.encode(), "sha256").hex()
        return lines.replace("\n", "\r\n") + (
            f"authorization: AWS4-HMAC-SHA256 Credential={self._access_key}/{scope}, "
            f"SignedHeaders={self._names}, Signature={signature}\r\n"
        )

    def _signing_key(self, scope: str) -> bytes:
        if scope not in self._signing_keys:
            key = f"AWS4{self._secret_key}".encode()
            for part in scope.split("/"):
                key = hmac.digest(key, part.encode(), "sha256")
            self._signing_keys[scope] = key
        return self._signing_keys[scope]
