"""The aws-chunked framing of an upload's body."""

from collections.abc import Sequence
from hashlib import sha256

from wire.signing import Signer

Trailer = tuple[str, str]


def payload_kind(*, signed: bool, trailer: bool) -> str:
    """The value of `x-amz-content-sha256` that announces the framing."""
    kind = "STREAMING-AWS4-HMAC-SHA256-PAYLOAD" if signed else "STREAMING-UNSIGNED-PAYLOAD"
    return f"{kind}-TRAILER" if trailer else kind


def frame(chunks: Sequence[bytes], signer: Signer | None, trailer: Trailer | None) -> bytes:
    body = b""
    for chunk in [*chunks, b""]:
        extension = f";chunk-signature={signer.chain('PAYLOAD', _hash(b''), _hash(chunk))}" if signer else ""
        body += f"{len(chunk):x}{extension}\r\n".encode() + (chunk + b"\r\n" if chunk else b"")
    if trailer:
        line = ":".join(trailer).encode()
        body += line + b"\r\n"
        if signer:
            signature = signer.chain("TRAILER", _hash(line + b"\n"))
            body += f"x-amz-trailer-signature:{signature}\r\n".encode()
    return body + b"\r\n"


def _hash(data: bytes) -> str:
    return sha256(data).hexdigest()
