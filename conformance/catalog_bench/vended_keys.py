"""Signs S3 uploads with the keys that the catalog hands out with a table."""

import hashlib
import hmac
import time

SIGNED_HEADERS = "host;x-amz-content-sha256;x-amz-date;x-amz-security-token"


class VendedKeys:
    def __init__(self, config: dict[str, str]) -> None:
        self._access_key = config["s3.access-key-id"]
        self._secret_key = config["s3.secret-access-key"]
        self._token = config["s3.session-token"]
        self._region = config["client.region"]
        self._signing_keys: dict[str, bytes] = {}

    def put_headers(self, host: str, path: str, body: bytes) -> str:
        """The header lines of a SigV4 PUT. The path must need no escaping."""
        now = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        scope = f"{now[:8]}/{self._region}/s3/aws4_request"
        digest = hashlib.sha256(body).hexdigest()
        lines = f"x-amz-content-sha256:{digest}\nx-amz-date:{now}\nx-amz-security-token:{self._token}\n"
        request = f"PUT\n{path}\n\nhost:{host}\n{lines}\n{SIGNED_HEADERS}\n{digest}"
        text = f"AWS4-HMAC-SHA256\n{now}\n{scope}\n{hashlib.sha256(request.encode()).hexdigest()}"
        signature = hmac.digest(self._signing_key(scope), text.encode(), "sha256").hex()
        return lines.replace("\n", "\r\n") + (
            f"authorization: AWS4-HMAC-SHA256 Credential={self._access_key}/{scope}, "
            f"SignedHeaders={SIGNED_HEADERS}, Signature={signature}\r\n"
        )

    def _signing_key(self, scope: str) -> bytes:
        if scope not in self._signing_keys:
            key = f"AWS4{self._secret_key}".encode()
            for part in scope.split("/"):
                key = hmac.digest(key, part.encode(), "sha256")
            self._signing_keys[scope] = key
        return self._signing_keys[scope]
