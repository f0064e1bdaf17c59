import pytest

from wire.expect import refused
from wire.objects import keys, read

CALLS = {
    "put_bucket_website": {"WebsiteConfiguration": {"IndexDocument": {"Suffix": "index.html"}}},
    "put_bucket_logging": {
        "BucketLoggingStatus": {"LoggingEnabled": {"TargetBucket": "logs", "TargetPrefix": ""}}
    },
    "put_bucket_accelerate_configuration": {"AccelerateConfiguration": {"Status": "Enabled"}},
    "put_bucket_metrics_configuration": {"Id": "all", "MetricsConfiguration": {"Id": "all"}},
    "put_bucket_analytics_configuration": {
        "Id": "all",
        "AnalyticsConfiguration": {"Id": "all", "StorageClassAnalysis": {}},
    },
    "list_bucket_inventory_configurations": {},
    "get_object_torrent": {"Key": "key"},
    "select_object_content": {
        "Key": "key",
        "Expression": "SELECT * FROM S3Object",
        "ExpressionType": "SQL",
        "InputSerialization": {"CSV": {}},
        "OutputSerialization": {"CSV": {}},
    },
}


@pytest.mark.parametrize("operation", CALLS)
def test_an_operation_that_is_not_built_says_so(s3, bucket, operation):
    s3.put_object(Bucket=bucket, Key="key", Body=b"x")
    with refused(501, "NotImplemented"):
        getattr(s3, operation)(Bucket=bucket, **CALLS[operation])


@pytest.mark.parametrize(
    ("method", "query"),
    [
        ("PUT", "renameObject"),
        ("PUT", "encryption"),
        *((each, "annotation") for each in ("GET", "PUT", "DELETE")),
    ],
)
def test_a_newer_object_operation_is_not_taken_for_the_plain_one(s3, raw, bucket, method, query):
    s3.put_object(Bucket=bucket, Key="key", Body=b"kept")
    assert raw.call(method, f"/{bucket}/key?{query}").error == (501, "NotImplemented")
    assert read(s3, bucket, "key") == b"kept"


@pytest.mark.parametrize(
    ("method", "query"),
    [
        ("DELETE", "metadataConfiguration"),
        ("DELETE", "metadataTable"),
        ("GET", "metadataConfiguration"),
        ("GET", "abac"),
        ("PUT", "metadataJournalTable"),
    ],
)
def test_a_newer_bucket_operation_is_not_taken_for_the_plain_one(s3, raw, bucket, method, query):
    assert raw.call(method, f"/{bucket}?{query}").error == (501, "NotImplemented")
    assert keys(s3, bucket) == []


def test_an_append_is_not_taken_for_an_overwrite(s3, bucket):
    s3.put_object(Bucket=bucket, Key="key", Body=b"kept")
    with refused(501, "NotImplemented"):
        s3.put_object(Bucket=bucket, Key="key", Body=b"more", WriteOffsetBytes=4)
    assert read(s3, bucket, "key") == b"kept"
