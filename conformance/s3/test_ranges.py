import pytest

from wire.objects import MIB, noise, read

DIGITS = b"0123456789"


@pytest.fixture
def digits(s3, bucket):
    s3.put_object(Bucket=bucket, Key="digits", Body=DIGITS)
    return f"/{bucket}/digits"


@pytest.mark.parametrize(
    ("asked", "first", "last"),
    [
        ("0-0", 0, 0),
        ("2-5", 2, 5),
        ("7-", 7, 9),
        ("-3", 7, 9),
        ("4-999", 4, 9),
        ("-999", 0, 9),
        ("0-9", 0, 9),
    ],
)
def test_a_range_is_served(raw, digits, asked, first, last):
    reply = raw.call("GET", digits, {"range": f"bytes={asked}"})
    assert (reply.status, reply.body) == (206, DIGITS[first : last + 1])
    assert reply.headers["content-range"] == f"bytes {first}-{last}/10"
    head = raw.call("HEAD", digits, {"range": f"bytes={asked}"})
    assert head.headers["content-length"] == str(last - first + 1)


@pytest.mark.parametrize("asked", ["10-", "10-20", "-0"])
def test_a_range_outside_the_object_is_refused(raw, digits, asked):
    assert raw.call("GET", digits, {"range": f"bytes={asked}"}).error == (416, "InvalidRange")


@pytest.mark.parametrize("header", ["bytes=5-2", "bytes=a-b", "lines=1-2", "bytes=0-1,4-5"])
def test_a_malformed_or_multiple_range_is_ignored(raw, digits, header):
    reply = raw.call("GET", digits, {"range": header})
    assert (reply.status, reply.body) == (200, DIGITS)


def test_an_empty_object_has_no_first_byte(raw, bucket):
    raw.call("PUT", f"/{bucket}/empty")
    assert raw.call("GET", f"/{bucket}/empty", {"range": "bytes=0-0"}).error == (416, "InvalidRange")


def test_ranges_around_every_likely_block_edge(s3, bucket):
    body = noise(2 * MIB + 123)
    s3.put_object(Bucket=bucket, Key="key", Body=body)
    for edge in (1 << power for power in range(12, 22)):
        for first, last in [(edge - 1, edge), (edge, edge), (1, edge - 1), (edge + 1, len(body) - 1)]:
            assert read(s3, bucket, "key", Range=f"bytes={first}-{last}") == body[first : last + 1]
