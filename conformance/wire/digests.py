"""ETags and checksums, worked out on the client's side."""

import hashlib
from base64 import b64encode
from collections.abc import Callable, Sequence

from awscrt import checksums

_DIGESTS: dict[str, Callable[[bytes], bytes]] = {
    "CRC32": lambda data: checksums.crc32(data).to_bytes(4),
    "CRC32C": lambda data: checksums.crc32c(data).to_bytes(4),
    "CRC64NVME": lambda data: checksums.crc64nvme(data).to_bytes(8),
    "MD5": lambda data: hashlib.md5(data).digest(),
    "SHA1": lambda data: hashlib.sha1(data).digest(),
    "SHA256": lambda data: hashlib.sha256(data).digest(),
    "SHA512": lambda data: hashlib.sha512(data).digest(),
    "XXHASH64": lambda data: checksums.XXHash.compute_xxhash64(data),
    "XXHASH3": lambda data: checksums.XXHash.compute_xxhash3_64(data),
    "XXHASH128": lambda data: checksums.XXHash.compute_xxhash3_128(data),
}
ALGORITHMS = list(_DIGESTS)


def checksum(algorithm: str, data: bytes) -> str:
    return b64encode(_DIGESTS[algorithm](data)).decode()


def composite_checksum(algorithm: str, parts: Sequence[bytes]) -> str:
    return f"{checksum(algorithm, b''.join(map(_DIGESTS[algorithm], parts)))}-{len(parts)}"


def etag(data: bytes) -> str:
    return f'"{hashlib.md5(data).hexdigest()}"'


def multipart_etag(parts: Sequence[bytes]) -> str:
    return f'"{hashlib.md5(b"".join(map(_DIGESTS["MD5"], parts))).hexdigest()}-{len(parts)}"'
