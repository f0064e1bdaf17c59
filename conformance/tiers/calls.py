"""Short forms of the boto3 calls about rules, classes and restores."""

from typing import Any

from harness.waiting import wait_until
from tiers.server import POLL
from wire.expect import status_of
from wire.objects import noise

# Large enough to age, and to be kept in a file of its own.
BODY = noise(200_000)
# Days that no test outlasts, however short a day is.
FOREVER = 36_500


def put(s3: Any, bucket: str, key: str, storage_class: str | None = None, **arguments: Any) -> Any:
    if storage_class:
        arguments["StorageClass"] = storage_class
    return s3.put_object(**{"Bucket": bucket, "Key": key, "Body": BODY} | arguments)


def rule(prefix: str = "", **fields: Any) -> dict[str, Any]:
    return {"Status": "Enabled", "Filter": {"Prefix": prefix}} | fields


def transition(
    storage_class: str, days: int | None = None, prefix: str = "", **fields: Any
) -> dict[str, Any]:
    """Without `days` it is due at once. Under a real day, 0 days would wait for midnight."""
    when = {"Date": "2020-01-01T00:00:00Z"} if days is None else {"Days": days}
    return rule(prefix, Transitions=[when | {"StorageClass": storage_class}], **fields)


def set_rules(s3: Any, bucket: str, *rules: dict[str, Any], **arguments: Any) -> Any:
    configuration = {"Rules": list(rules)}
    return s3.put_bucket_lifecycle_configuration(
        Bucket=bucket, LifecycleConfiguration=configuration, **arguments
    )


def archiving(name: str = "archive", **fields: Any) -> dict[str, Any]:
    """An Intelligent-Tiering configuration."""
    tierings = [{"AccessTier": "ARCHIVE_ACCESS", "Days": 90}]
    return {"Id": name, "Status": "Enabled", "Tierings": tierings} | fields


def set_archiving(s3: Any, bucket: str, configuration: dict[str, Any]) -> None:
    s3.put_bucket_intelligent_tiering_configuration(
        Bucket=bucket, Id=configuration["Id"], IntelligentTieringConfiguration=configuration
    )


def enable_versioning(s3: Any, bucket: str) -> None:
    s3.put_bucket_versioning(Bucket=bucket, VersioningConfiguration={"Status": "Enabled"})


def classes(s3: Any, bucket: str) -> dict[str, str]:
    listing = s3.list_objects_v2(Bucket=bucket)
    return {entry["Key"]: entry["StorageClass"] for entry in listing.get("Contents", [])}


def restore(s3: Any, bucket: str, key: str, **request: Any) -> int:
    return status_of(s3.restore_object, Bucket=bucket, Key=key, RestoreRequest=request)


def wait_for_restore(s3: Any, bucket: str, key: str) -> None:
    def has_ended() -> bool:
        state: str | None = s3.head_object(Bucket=bucket, Key=key).get("Restore")
        return state != 'ongoing-request="true"'

    wait_until(has_ended, f"the restore of {key}", interval=POLL)
