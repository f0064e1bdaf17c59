import re

import pytest

from wire.digests import ALGORITHMS, checksum, etag
from wire.objects import Upload, keys, noise, read

CHUNKS = [noise(65_536), noise(70_001), noise(9_000), noise(17)]
WHOLE = b"".join(CHUNKS)


def trailer(algorithm, data):
    return f"x-amz-checksum-{algorithm.lower()}", checksum(algorithm, data)


FRAMINGS = {
    "signed": {"signed": True},
    "signed-trailer": {"signed": True, "trailer": trailer("CRC32", WHOLE)},
    "unsigned-trailer": {"signed": False, "trailer": trailer("CRC32", WHOLE)},
}
every_framing = pytest.mark.parametrize("framing", FRAMINGS.values(), ids=FRAMINGS)


def with_body(request, body):
    assert body != request.body
    request.body, request.headers["content-length"] = body, str(len(body))
    return request


@every_framing
@pytest.mark.parametrize(("sent", "kept"), [("aws-chunked", None), ("aws-chunked,gzip", "gzip")])
def test_the_framing_is_not_stored(raw, bucket, framing, sent, kept):
    assert (
        raw.send(raw.chunked(f"/{bucket}/key", CHUNKS, {"content-encoding": sent}, **framing)).status == 200
    )
    reply = raw.call("GET", f"/{bucket}/key")
    assert (reply.body, reply.headers["etag"], reply.headers["content-encoding"]) == (
        WHOLE,
        etag(WHOLE),
        kept,
    )


@every_framing
def test_frames_may_straddle_http_chunks(s3, raw, bucket, framing):
    request = raw.chunked(f"/{bucket}/key", CHUNKS, {"transfer-encoding": "chunked"}, **framing)
    del request.headers["content-length"]
    body = request.body
    pieces = [body[:1], body[1:-200], *(bytes([byte]) for byte in body[-200:]), b""]
    request.body = b"".join(b"%x\r\n%b\r\n" % (len(piece), piece) for piece in pieces)
    assert raw.send(request).status == 200
    assert read(s3, bucket, "key") == WHOLE


@pytest.mark.parametrize("signed", [True, False])
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_trailing_checksum_is_verified_and_kept(s3, raw, bucket, algorithm, signed):
    wrong = raw.chunked(f"/{bucket}/key", [b"hello"], signed=signed, trailer=trailer(algorithm, b"other"))
    assert raw.send(wrong).error == (400, "BadDigest")
    assert keys(s3, bucket) == []
    name, value = trailer(algorithm, b"hello")
    stored = raw.send(raw.chunked(f"/{bucket}/key", [b"hello"], signed=signed, trailer=(name, value)))
    reply = raw.call("GET", f"/{bucket}/key", {"x-amz-checksum-mode": "ENABLED"})
    assert (stored.headers[name], reply.headers[name], reply.body) == (value, value, b"hello")


def test_the_trailing_checksum_of_a_part_is_verified(s3, raw, bucket):
    upload = Upload(s3, bucket, "key", ChecksumAlgorithm="CRC64NVME")
    target = f"/{bucket}/key?partNumber=1&uploadId={upload.names['UploadId']}"
    wrong = raw.chunked(target, [b"hello"], signed=False, trailer=trailer("CRC64NVME", b"other"))
    assert raw.send(wrong).error == (400, "BadDigest")
    assert "Parts" not in s3.list_parts(**upload.names)
    right = raw.send(raw.chunked(target, [b"hello"], signed=False, trailer=trailer("CRC64NVME", b"hello")))
    upload.parts = [{"PartNumber": 1, "ETag": right.headers["etag"]}]
    upload.complete()
    assert read(s3, bucket, "key") == b"hello"


@pytest.mark.parametrize("position", [0, 2, 4, 5], ids=["first", "middle", "final", "trailer"])
def test_a_wrong_chunk_signature_stores_nothing(s3, raw, bucket, position):
    request = raw.chunked(f"/{bucket}/key", CHUNKS, **FRAMINGS["signed-trailer"])
    signature = re.findall(rb"signature[=:]([0-9a-f]{64})", request.body)[position]
    request.body = request.body.replace(signature, b"0" * 64)
    assert raw.send(request).error == (403, "SignatureDoesNotMatch")
    assert keys(s3, bucket) == []


def test_a_changed_chunk_stores_nothing(s3, raw, bucket):
    request = raw.chunked(f"/{bucket}/key", CHUNKS, signed=True)
    request.body = request.body.replace(CHUNKS[-1], bytes(len(CHUNKS[-1])))
    assert raw.send(request).error == (403, "SignatureDoesNotMatch")
    assert keys(s3, bucket) == []


@every_framing
@pytest.mark.parametrize("error", [-1, 1])
def test_a_wrong_decoded_length_stores_nothing(s3, raw, bucket, framing, error):
    headers = {"x-amz-decoded-content-length": str(len(WHOLE) + error)}
    assert raw.send(raw.chunked(f"/{bucket}/key", CHUNKS, headers, **framing)).status == 400
    assert keys(s3, bucket) == []


@every_framing
def test_a_body_without_its_final_chunk_stores_nothing(s3, raw, bucket, framing):
    request = raw.chunked(f"/{bucket}/key", CHUNKS, **framing)
    end = request.body.index(CHUNKS[-1]) + len(CHUNKS[-1]) + 2
    assert raw.send(with_body(request, request.body[:end])).error == (400, "IncompleteBody")
    assert keys(s3, bucket) == []


@pytest.mark.parametrize(
    "body",
    [b"5\r\nhello\r\n0\r\n\r\n", b"zz\r\nhello\r\n0\r\n\r\n", b"f" * 20 + b"\r\nhello"],
    ids=["promised-trailer-missing", "size-not-hex", "size-overflows"],
)
def test_broken_framing_stores_nothing(s3, raw, bucket, body):
    request = raw.chunked(f"/{bucket}/key", [b"hello"], signed=False, trailer=trailer("CRC32", b"hello"))
    assert raw.send(with_body(request, body)).status == 400
    assert keys(s3, bucket) == []
