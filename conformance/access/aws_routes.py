"""A request for every operation in botocore's models of S3, STS, S3 Tables and Glue."""

import base64
import hashlib
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import quote, urlencode

import botocore.session
from botocore.serialize import create_serializer

from access.scene import BUCKET, KEY, READ_ONLY, Scene
from access.sending import Need, Route
from harness.protocols import ACCOUNT, glue_input
from harness.warehouse import NAMESPACE
from wire.policies import allow, arn, policy

ROLE = f"arn:aws:iam::{ACCOUNT}:role/root"
NEEDS = {
    "GetCallerIdentity": Need.ANY_KEY,
    "GetSessionToken": Need.ANY_KEY,
    "ListBuckets": Need.ANY_ACCOUNT,
    "ListDirectoryBuckets": Need.ANY_ACCOUNT,
    "ListTableBuckets": Need.ANY_ACCOUNT,
}
"""The others read or write, as their names say."""
PLACEHOLDERS = {"boolean": True, "timestamp": 4_000_000_000, "blob": b"x", "map": {"a": "b"}, "string": "a"}


def _filled(shape: Any, known: Mapping[str, Any], is_request: bool = False) -> Any:
    """The required members, and those of a request that are known."""
    if shape.type_name == "structure":
        wanted = [name for name in shape.members if name in shape.required_members]
        wanted += [name for name in shape.members if is_request and name in known]
        return {
            name: known[name] if name in known else _filled(shape.members[name], known) for name in wanted
        }
    if shape.type_name == "list":
        return [_filled(shape.member, known)]
    if shape.type_name == "map":
        return {"a": _filled(shape.value, known)}
    return shape.enum[0] if getattr(shape, "enum", None) else PLACEHOLDERS.get(shape.type_name, 1)


def _routes(api: str, known: Mapping[str, Any], special: Mapping[str, Mapping[str, Any]]) -> Iterator[Route]:
    model = botocore.session.get_session().get_service_model(api)
    serializer = create_serializer(model.protocol, include_validation=False)
    for name in model.operation_names:
        operation = model.operation_model(name)
        values = {**known, **special.get(name, {})}
        arguments = _filled(operation.input_shape, values, True) if operation.input_shape else {}
        wire = serializer.serialize_to_request(arguments, operation)
        body = urlencode(wire["body"]) if isinstance(wire["body"], dict) else wire["body"]
        body = body.encode() if isinstance(body, str) else body
        target, headers = wire["url_path"], {key: str(value) for key, value in wire["headers"].items()}
        if wire["query_string"]:
            target += "&" if "?" in target else "?"
            target += urlencode(wire["query_string"], doseq=True, quote_via=quote)
        if api == "s3" and body:
            headers["content-md5"] = base64.b64encode(hashlib.md5(body).digest()).decode()
        reads = name.startswith(("Get", "List", "Head", "BatchGet"))
        need = NEEDS.get(name, Need.READING if reads else Need.WRITING)
        yield Route(api, name, need, wire["method"], target, body, headers)


def s3_routes(names: Mapping[str, str]) -> Iterator[Route]:
    rule = {"Status": "Enabled", "Prefix": "", "Expiration": {"Days": 1}}
    public = allow("s3:*", arn(f"{names['Bucket']}/*"), Principal="*")
    known = {
        **names,
        "CopySource": f"{BUCKET}/{KEY}",
        "Delete": {"Objects": [{"Key": names["Key"]}]},
        "LegalHold": {"Status": "ON"},
        "LifecycleConfiguration": {"Rules": [rule]},
        "MultipartUpload": {"Parts": [{"PartNumber": 1, "ETag": hashlib.md5(b"part").hexdigest()}]},
        "ObjectLockConfiguration": {"ObjectLockEnabled": "Enabled"},
        "Policy": policy(public),
        "RestoreRequest": {"Days": 1},
        "Retention": {"Mode": "GOVERNANCE", "RetainUntilDate": 4_000_000_000},
        "Role": ROLE,
        "VersioningConfiguration": {"Status": "Enabled"},
    }
    acl = {"ACL": "public-read"}
    return _routes("s3", known, {"PutBucketAcl": acl, "PutObjectAcl": acl})


def sts_routes() -> Iterator[Route]:
    return _routes("sts", {"RoleArn": ROLE, "RoleSessionName": "session"}, {})


def s3tables_routes(scene: Scene) -> Iterator[Route]:
    lake = scene.lake
    known = {
        **lake.address(),
        "resourceArn": scene.table_arn,
        "resourcePolicy": READ_ONLY.replace('"Effect"', '"Principal": "*", "Effect"'),
        "metadataLocation": scene.metadata_file,
        "newName": "renamed",
        "role": ROLE,
        "destinationTableBucketARN": lake.arn + "-copy",
        "versionToken": scene.version_token,
    }
    by_arn: dict[str, dict[str, Any]] = {
        name: {"tableArn": scene.table_arn}
        for name in botocore.session.get_session().get_service_model("s3tables").operation_names
        if name != "GetTable"
    }
    special: dict[str, dict[str, Any]] = {
        "CreateNamespace": {"namespace": ["fresh"]},
        "CreateTable": {"name": "fresh"},
        "CreateTableBucket": {"name": lake.name},
        "PutTableRecordExpirationConfiguration": {
            "tableArn": scene.table_arn,
            "value": {"status": "enabled", "settings": {"days": 1}},
        },
        "PutTableBucketMaintenanceConfiguration": {"value": {"status": "disabled"}},
        "PutTableMaintenanceConfiguration": {"value": {"status": "disabled"}},
    }
    return _routes("s3tables", known, by_arn | special)


def glue_routes(scene: Scene) -> Iterator[Route]:
    table = {
        "catalogId": scene.glue_id,
        "databaseName": NAMESPACE,
        "tableName": "events",
        "type": "compaction",
    }
    resource = f"table/s3tablescatalog/{scene.lake.name}/{NAMESPACE}/events"
    known = {
        "CatalogId": scene.glue_id,
        "DatabaseInput": {"Name": NAMESPACE, "Description": "changed"},
        "DatabaseName": NAMESPACE,
        "Name": "events",
        "ResourceArn": f"arn:aws:glue:us-east-1:{ACCOUNT}:{resource}",
        "TableInput": glue_input("events", scene.metadata_file),
        "TableName": "events",
        "TableOptimizerConfiguration": {"enabled": False},
        "TablesToDelete": ["events"],
    }
    database = {"Name": NAMESPACE}
    special: dict[str, Mapping[str, Any]] = {
        "BatchGetTableOptimizer": {"Entries": [table]},
        "CreateDatabase": {"DatabaseInput": {"Name": "fresh"}},
        "CreateTable": {"TableInput": glue_input("fresh", scene.metadata_file)},
        "DeleteDatabase": database,
        "GetDatabase": database,
        "UpdateDatabase": database,
    }
    return _routes("glue", known, special)
