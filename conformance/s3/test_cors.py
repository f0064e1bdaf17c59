import pytest

from wire.expect import refused

APP = "https://app.example.com"
RULES = [
    {
        "ID": "uploads",
        "AllowedOrigins": ["https://*.example.com"],
        "AllowedMethods": ["GET", "PUT"],
        "AllowedHeaders": ["content-type", "x-amz-*"],
        "ExposeHeaders": ["ETag"],
        "MaxAgeSeconds": 600,
    },
    {"AllowedOrigins": ["*"], "AllowedMethods": ["GET"]},
]


@pytest.fixture
def path(s3, bucket):
    s3.put_bucket_cors(Bucket=bucket, CORSConfiguration={"CORSRules": RULES})
    return f"/{bucket}/key"


def preflight(raw, path, origin, method, headers=None):
    asked = {"origin": origin, "access-control-request-method": method}
    return raw.call_anonymously(
        "OPTIONS", path, asked | ({"access-control-request-headers": headers} if headers else {})
    )


def listed(reply, header):
    return {each.strip().lower() for each in reply.headers[header].split(",")}


def test_rules_are_kept_until_they_are_deleted(s3, raw, bucket, path):
    assert s3.get_bucket_cors(Bucket=bucket)["CORSRules"] == RULES
    s3.delete_bucket_cors(Bucket=bucket)
    with refused(404, "NoSuchCORSConfiguration"):
        s3.get_bucket_cors(Bucket=bucket)
    assert preflight(raw, path, APP, "GET").status == 403


@pytest.mark.parametrize(
    "rules",
    [[RULES[1] | {"AllowedMethods": ["PATCH"]}], [RULES[1] | {"AllowedOrigins": ["*.*"]}], [RULES[1]] * 101],
    ids=["unknown-method", "two-wildcards", "too-many"],
)
def test_bad_rules_are_refused(s3, bucket, rules):
    with refused(400):
        s3.put_bucket_cors(Bucket=bucket, CORSConfiguration={"CORSRules": rules})


def test_a_preflight_is_answered_from_the_first_matching_rule(raw, path):
    reply = preflight(raw, path, APP, "GET", "Content-Type, X-Amz-Meta-A")
    assert (reply.status, reply.headers["access-control-allow-origin"]) == (200, APP)
    assert reply.headers["access-control-allow-credentials"] == "true"
    assert reply.headers["access-control-max-age"] == "600"
    assert listed(reply, "access-control-allow-methods") == {"get", "put"}
    assert listed(reply, "access-control-allow-headers") == {"content-type", "x-amz-meta-a"}
    assert "origin" in listed(reply, "vary")


def test_a_rule_for_every_origin_allows_no_credentials(raw, path):
    headers = preflight(raw, path, "https://other.test", "GET").headers
    assert (headers["access-control-allow-origin"], headers["access-control-allow-credentials"]) == (
        "*",
        None,
    )


@pytest.mark.parametrize(
    ("origin", "method", "headers"),
    [
        (APP, "DELETE", None),
        (APP, "PUT", "content-type, x-other"),
        ("http://app.example.com", "PUT", None),
        (f"{APP}.other.test", "PUT", None),
    ],
)
def test_a_preflight_that_matches_no_rule_is_forbidden(raw, path, origin, method, headers):
    reply = preflight(raw, path, origin, method, headers)
    assert (reply.status, reply.headers["access-control-allow-origin"]) == (403, None)


def test_a_preflight_needs_an_origin(raw, path):
    assert raw.call_anonymously("OPTIONS", path, {"access-control-request-method": "GET"}).status == 400


def test_answers_and_errors_carry_the_headers_but_grant_no_access(raw, path):
    origin = {"origin": APP}
    replies = [
        raw.call("GET", path, origin),
        raw.call("PUT", path, origin),
        raw.call_anonymously("GET", path, origin),
    ]
    assert [reply.status for reply in replies] == [404, 200, 403]
    for reply in replies:
        assert reply.headers["access-control-allow-origin"] == APP
        assert listed(reply, "access-control-expose-headers") == {"etag"}
    unmatched = raw.call("DELETE", path, origin)
    assert (unmatched.status, unmatched.headers["access-control-allow-origin"]) == (204, None)
