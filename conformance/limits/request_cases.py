"""Requests that go just beyond a limit."""

import base64
import hashlib
import json
from typing import Any

from access.scene import VIEW
from access.sending import Identity, Need, Route
from harness.protocols import ACCOUNT, TABLES, Caller, glue_input
from harness.warehouse import NAMESPACE, Warehouse
from limits.bombs import objects
from limits.caps import MIB
from limits.trial import BUCKET, Case, Trial
from plugins.modules import echo
from wire.policies import allow, policy

KIB = 1024
FORM = {"content-type": "multipart/form-data; boundary=b"}
ROLE = {"RoleArn": f"arn:aws:iam::{ACCOUNT}:role/root", "RoleSessionName": "session"}
PROPERTY = {"action": "set-properties", "updates": {"a": "b"}}
LIFECYCLE_RULE = (
    "<Rule><ID>{}</ID><Filter/><Status>Enabled</Status><Expiration><Days>1</Days></Expiration></Rule>"
)
PULL = {"catalog": "rest", "region": "us-east-1", "bucket": "default", "dry_run": True}


def document(trial: Trial, target: str, root: str, items: str) -> str:
    body = f"<{root}>{items}</{root}>".encode()
    return trial.s3(
        "PUT", target, body, {"content-md5": base64.b64encode(hashlib.md5(body).digest()).decode()}
    )


def framed(trial: Trial, framing: bytes) -> str:
    headers = {"content-encoding": "aws-chunked", "x-amz-decoded-content-length": "1"}
    kind = "STREAMING-UNSIGNED-PAYLOAD-TRAILER"
    return trial.send(trial.raw.signed("PUT", f"/{BUCKET}/framed", headers, framing, payload_hash=kind))


def form(trial: Trial, before_file: bytes) -> str:
    file = b'--b\r\ncontent-disposition: form-data; name="file"\r\n\r\nx\r\n--b--\r\n'
    return trial.send(trial.raw.unsigned("POST", f"/{BUCKET}", FORM, before_file + file))


def grants(count: int) -> str:
    namespace = 'xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"'
    group = "<URI>http://acs.amazonaws.com/groups/global/AuthenticatedUsers</URI>"
    grant = (
        f'<Grant><Grantee {namespace} xsi:type="Group">{group}</Grantee><Permission>READ</Permission></Grant>'
    )
    return f"<AccessControlList>{grant * count}</AccessControlList>"


def numbered(template: str, count: int) -> str:
    return "".join(template.format(number) for number in range(count))


def eleven_keys(trial: Trial) -> str:
    trial.own("POST", "users", {"name": "hoarder"})
    answers = [trial.own("POST", "users/hoarder/keys", {}) for _ in range(10)]
    assert all(answer.startswith("200") for answer in answers[:9])
    return answers[9]


def schema_of(kind: Any, number: int = 1) -> dict[str, Any]:
    return {"type": "struct", "fields": [{"id": number, "name": "a", "required": False, "type": kind}]}


def nested_schema(depth: int) -> dict[str, Any]:
    return schema_of(nested_schema(depth - 1) if depth > 1 else "long", depth)


def transaction(trial: Trial, tables: int) -> str:
    names = [{"namespace": [NAMESPACE], "name": f"t{number}"} for number in range(tables)]
    for name in names:
        trial.create_table(name=name["name"])
    changes = [{"identifier": name, "requirements": [], "updates": []} for name in names]
    return trial.rest("transactions/commit", {"table-changes": changes})


def scan(trial: Trial, depth: int, join: str = "") -> str:
    text = '{"type": "is-null", "term": "id"}'
    for _ in range(depth):
        text = (
            f'{{"type": "and", "left": {text}, "right": {text}}}'
            if join
            else f'{{"type": "not", "child": {text}}}'
        )
    return trial.rest(f"{TABLES}/events/plan", f'{{"filter": {text}}}'.encode())


def erase(trial: Trial, condition: str) -> str:
    return trial.own("POST", f"tables/{trial.lake.full_name()}/erase", {"where": condition, "dry_run": True})


def namespaces_in_a_page(trial: Trial, count: int, through_glue: bool = False) -> str:
    """How many there are in the first page of a table bucket that has more than `count`."""
    lake = Warehouse(trial.server)
    for number in range(count):
        request = trial.raw.unsigned(
            "POST",
            f"/iceberg/v1/{lake.name}/namespaces",
            lake.rest.headers,
            b'{"namespace": ["n%d"]}' % number,
        )
        trial.send(request)
    if through_glue:
        return str(len(Caller(lake).glue.get_databases(MaxResults=5000)["DatabaseList"]))
    return str(len(lake.s3tables.list_namespaces(tableBucketARN=lake.arn, maxNamespaces=5000)["namespaces"]))


def fetch_long_plan(trial: Trial) -> str:
    wanted = {"type": "in", "term": "id", "values": list(range(2000))}
    plan = trial.lake.rest.post(f"{TABLES}/events/plan", {"filter": wanted})
    assert plan["status"] == "completed"
    return str(trial.lake.rest.send("GET", f"{TABLES}/events/plan/{plan['plan-id']}").status_code)


def too_many_watches(trial: Trial) -> str:
    path = f"tables/{trial.lake.full_name('watching')}/imports"
    answers = [
        trial.own("POST", path, {"source": f"s3://{BUCKET}/w{number}/", "watch": True})
        for number in range(1001)
    ]
    assert answers[999].startswith("200"), answers[999]
    trial.own("DELETE", f"{path}/watches", b"")
    return answers[1000]


def load_with(trial: Trial, headers: dict[str, str], body: bytes = b"") -> str:
    target = f"/_nunatak/v1/tables/{trial.new_name()}/rows"
    return trial.send(trial.raw.unsigned("POST", target, trial.lake.rest.headers | headers, body))


def load_with_no_stated_hash(trial: Trial) -> str:
    target = f"/_nunatak/v1/tables/{trial.new_name()}/rows"
    route = Route("own", "load", Need.WRITING, "POST", target, bytes(16 * MIB + 1))
    response = Identity((trial.server.access_key, trial.server.secret_key)).send(trial.server.port, route)
    return f"{response.status} {response.body.decode()}"


def evaluate(trial: Trial, plugin: str, *arguments: Any) -> str:
    return trial.own("POST", f"plugins/{plugin}/eval", {"arguments": arguments})


def too_many_modules(trial: Trial) -> str:
    answers = [trial.own("POST", "plugins", echo(examples=(number,))) for number in range(1001)]
    assert answers[999].startswith("200"), answers[999]
    return answers[1000]


CONNECTIONS_AND_S3 = [
    Case("Request headers", "431", lambda t: t.s3("GET", "", headers={f"x-{n}": "a" for n in range(513)})),
    Case("Request headers", "431", lambda t: t.s3("GET", "", headers={"x-long": "a" * 300 * KIB})),
    Case(
        "Lifetime of a version 4 presigned URL",
        "400.*AuthorizationQueryParametersError",
        lambda t: t.send(t.raw.presigned("GET", f"/{BUCKET}/key", expires=7 * 86400 + 1)),
    ),
    Case(
        "Line of `aws-chunked` framing",
        "400.*IncompleteBody.*too long",
        lambda t: framed(t, b"1;" + b"a" * MIB),
    ),
    Case("Trailer", "400.*MalformedTrailerError", lambda t: framed(t, b"1\r\nx\r\n0\r\n" + b"a:b\r\n" * 16)),
    Case("Bucket name", "400.*InvalidBucketName", lambda t: t.s3("PUT", "a" * (64 - len(BUCKET)))),
    Case("Key", "400.*KeyTooLongError", lambda t: t.s3("PUT", "/" + "k" * 1025)),
    Case(
        "User metadata",
        "400.*MetadataTooLarge",
        lambda t: t.s3("PUT", "/a", headers={"x-amz-meta-a": "v" * 2 * KIB}),
    ),
    Case(
        "All stored headers",
        "400.*RequestHeaderSectionTooLarge",
        lambda t: t.s3("PUT", "/a", headers={"cache-control": "v" * 8 * KIB}),
    ),
    Case("Page of buckets", "400.*InvalidArgument", lambda t: t.aws("s3", "list_buckets", MaxBuckets=10_001)),
    Case(
        "Document of DeleteObjects or CompleteMultipartUpload",
        "400.*MaxMessageLengthExceeded",
        lambda t: t.s3("POST", "?delete", b" " * (8 * MIB + 1)),
    ),
    Case(
        "Document of DeleteObjects or CompleteMultipartUpload",
        "400.*MalformedXML",
        lambda t: t.aws("s3", "delete_objects", Delete={"Objects": [{"Key": "a"}] * 20_000}),
    ),
    Case(
        "Any other request document",
        "400.*MaxMessageLengthExceeded",
        lambda t: t.s3("PUT", "?tagging", b" " * (512 * KIB + 1)),
    ),
    Case(
        "Any other request document",
        "400.*MalformedXML",
        lambda t: document(t, "?lifecycle", "LifecycleConfiguration", "<a>" * 150_000),
    ),
    Case(
        "Fields of a POST form",
        "400.*MaxPostPreDataLengthExceededError",
        lambda t: form(
            t, b'--b\r\ncontent-disposition: form-data; name="a"\r\n\r\n' + b"v" * 65 * KIB + b"\r\n"
        ),
    ),
    Case(
        "All of a form before its file",
        "400.*MaxMessageLengthExceeded",
        lambda t: form(t, b"v" * 3 * MIB + b"\r\n"),
    ),
    Case(
        "Grants in an ACL",
        "400.*MalformedACLError.*100",
        lambda t: document(t, "?acl", "AccessControlPolicy", grants(101)),
    ),
    Case(
        "CORS configuration",
        "400.*InvalidRequest",
        lambda t: t.aws(
            "s3",
            "put_bucket_cors",
            CORSConfiguration={"CORSRules": [{"AllowedMethods": ["GET"], "AllowedOrigins": ["*"]}] * 101},
        ),
    ),
    Case(
        "Notification rules",
        "400.*InvalidArgument.*100",
        lambda t: document(
            t,
            "?notification",
            "NotificationConfiguration",
            f"<QueueConfiguration><Queue>arn:aws:sqs:us-east-1:{ACCOUNT}:hook</Queue><Event>s3:ObjectCreated:*</Event></QueueConfiguration>"
            * 101,
        ),
    ),
    Case(
        "Default retention",
        "400.*InvalidRetentionPeriod",
        lambda t: t.aws(
            "s3",
            "put_object_lock_configuration",
            ObjectLockConfiguration={
                "ObjectLockEnabled": "Enabled",
                "Rule": {"DefaultRetention": {"Mode": "GOVERNANCE", "Years": 101}},
            },
        ),
    ),
    Case(
        "End of a retention",
        "400.*InvalidArgument",
        lambda t: t.s3(
            "PUT",
            "/a",
            headers={
                "x-amz-object-lock-mode": "GOVERNANCE",
                "x-amz-object-lock-retain-until-date": "+10000-01-01T00:00:00Z",
            },
        ),
    ),
    Case(
        "Encryption context",
        "400.*InvalidArgument.*context",
        lambda t: t.aws(
            "s3",
            "put_object",
            Key="a",
            ServerSideEncryption="aws:kms",
            SSEKMSEncryptionContext=base64.b64encode(json.dumps({"a": "v" * 4 * KIB}).encode()).decode(),
        ),
    ),
    Case(
        "Lifecycle rules",
        "400.*MalformedXML.*1000",
        lambda t: document(
            t,
            "?lifecycle",
            "LifecycleConfiguration",
            numbered(LIFECYCLE_RULE, 1001),
        ),
    ),
    Case(
        "A lifecycle rule",
        "400.*InvalidArgument.*255",
        lambda t: document(t, "?lifecycle", "LifecycleConfiguration", LIFECYCLE_RULE.format("a" * 256)),
    ),
    Case(
        "Days of a restore",
        "400.*InvalidArgument",
        lambda t: t.aws("s3", "restore_object", Key="key", RestoreRequest={"Days": 36_501}),
    ),
    Case(
        "A mount's URL and options",
        "400.*16",
        lambda t: t.own(
            "PUT",
            "mounts/long",
            {
                "url": "s3://a/" + "a" * 16 * KIB,
                "options": {"endpoint": t.server.url, "skip_signature": "true"},
            },
        ),
    ),
]

ACCESS = [
    Case(
        "Bucket, table bucket, table or identity policy",
        "400.*20480",
        lambda t: t.own(
            "POST", "users", {"name": "wordy", "policy": policy(allow("s3:*", Sid="a" * 20 * KIB))}
        ),
    ),
    Case(
        "Session policy",
        "400.*ValidationError.*2048",
        lambda t: t.aws("sts", "assume_role", **ROLE, Policy=policy(allow("s3:*", Sid="a" * 2 * KIB))),
    ),
    Case(
        "STS session",
        "400.*ValidationError",
        lambda t: t.aws("sts", "assume_role", **ROLE, DurationSeconds=12 * 3600 + 1),
    ),
    Case(
        "STS session",
        "400.*ValidationError",
        lambda t: t.aws("sts", "get_session_token", DurationSeconds=36 * 3600 + 1),
    ),
    Case(
        "Role session name",
        "400.*ValidationError",
        lambda t: t.aws("sts", "assume_role", **ROLE | {"RoleSessionName": "a" * 65}),
    ),
    Case(
        "STS or OAuth request body",
        "400.*65536",
        lambda t: t.aws("sts", "assume_role", **ROLE, Policy="a" * 64 * KIB),
    ),
    Case(
        "STS or OAuth request body",
        "400.*65536",
        lambda t: t.send(t.raw.unsigned("POST", "/iceberg/v1/oauth/tokens", None, b"a" * 65 * KIB)),
    ),
    Case("Keys of a user", "400.*10", eleven_keys),
    Case("User name, e-mail address", "400.*64", lambda t: t.own("POST", "users", {"name": "a" * 65})),
    Case(
        "User name, e-mail address",
        "400.*254",
        lambda t: t.own("POST", "users", {"name": "a", "email": "a@" + "b" * 253}),
    ),
    Case(
        "Access key, secret key",
        "400.*128",
        lambda t: t.own(
            "POST", "users", {"name": "a", "keys": {"access_key": "a" * 129, "secret_key": "s" * 8}}
        ),
    ),
    Case(
        "Access key, secret key",
        "400.*256",
        lambda t: t.own(
            "POST", "users", {"name": "a", "keys": {"access_key": "aaa", "secret_key": "s" * 257}}
        ),
    ),
    Case("KMS key name", "400.*256", lambda t: t.own("PUT", "kms/" + "a" * 257, {})),
]

CATALOG = [
    Case("S3 Tables page", "1000$", lambda t: namespaces_in_a_page(t, 1000), is_long=True),
    Case("Glue page", "100$", lambda t: namespaces_in_a_page(t, 100, through_glue=True)),
    Case("Id of a plan, which holds its request", "404", fetch_long_plan),
    Case("Watches", "400.*1000", too_many_watches, 128, is_long=True),
    Case(
        "A key's text",
        "400.*1024",
        lambda t: t.own(
            "POST", f"tables/{t.lake.full_name()}/partition-by", {"key": f"a = url_domain({' ' * KIB}kind)"}
        ),
    ),
    Case(
        "Columns in a path; partition fields",
        "400.*64",
        lambda t: t.load(
            json.dumps({f"c{n}": 1 for n in range(65)}).encode(),
            "?partition_by=" + ",".join(f"c{n}" for n in range(65)),
        ),
    ),
    Case(
        "Request body",
        "400.*16777216",
        lambda t: t.send(
            t.raw.unsigned(
                "POST", "/iceberg/v1/namespaces", t.lake.rest.headers | {"content-length": str(16 * MIB + 1)}
            )
        ),
    ),
    Case(
        "Request body, parsed",
        "400.*too many values",
        lambda t: t.rest(f"{TABLES}/events/metrics", objects(2_000_000).encode()),
    ),
    Case(
        "Request body, parsed", "400.*recursion", lambda t: t.rest(f"{TABLES}/events/metrics", b"[" * 100_000)
    ),
    Case("Table name or namespace level", "400.*255", lambda t: t.create_table(name="a" * 256)),
    Case("Levels of a namespace", "400.*16", lambda t: t.rest("namespaces", {"namespace": ["a"] * 17})),
    Case(
        "Properties of a namespace",
        "400.*(64|65536)",
        lambda t: t.rest("namespaces", {"namespace": ["a"], "properties": {"a": "v" * 64 * KIB}}),
    ),
    Case("Location", "400.*512", lambda t: t.create_table(location=f"s3://{BUCKET}/" + "a" * 512)),
    Case("JSON nesting of a schema", "400.*100 levels", lambda t: t.create_table(schema=nested_schema(34))),
    Case(
        "Field id",
        "400.*2,?000,?000,?000",
        lambda t: t.commit({"action": "add-schema", "schema": schema_of("long", 2_000_000_000)}),
    ),
    Case("Requirements and updates in a commit", "400.*10000", lambda t: t.commit(*[PROPERTY] * 10_001)),
    Case("Tables in a transaction", "400.*100", lambda t: transaction(t, 101), is_long=True),
    Case(
        "Metadata of a view",
        "400.*(1 MiB|1048576)",
        lambda t: t.rest(f"namespaces/{NAMESPACE}/views", VIEW | {"properties": {"a": "v" * MIB}}),
    ),
    Case(
        "Tags in S3 Tables and Glue",
        "400.*50",
        lambda t: t.aws(
            "s3tables", "tag_resource", resourceArn=t.lake.arn, tags={f"k{n}": "v" for n in range(51)}
        ),
    ),
    Case(
        "Tags in S3",
        "400.*InvalidTag",
        lambda t: t.aws(
            "s3", "put_object_tagging", Key="key", Tagging={"TagSet": [{"Key": "k" * 129, "Value": ""}]}
        ),
    ),
    Case("Filter of a scan", "400.*(128|recursion)", lambda t: scan(t, 129)),
    Case("Filter of a scan", "400.*10,?000", lambda t: scan(t, 13, "and")),
    Case(
        "Glue batch",
        "400.*InvalidInputException",
        lambda t: t.aws("glue", "batch_delete_table", DatabaseName=NAMESPACE, TablesToDelete=["a"] * 101),
    ),
    Case(
        "Description, owner and parameters of a Glue table",
        "400.*64 KB.*InvalidInputException",
        lambda t: t.aws(
            "glue",
            "update_table",
            DatabaseName=NAMESPACE,
            TableInput=glue_input("events", t.table.metadata_location) | {"Description": "v" * 65 * KIB},
        ),
    ),
    Case("Condition of an erasure", "400.*(1 MiB|1048576)", lambda t: erase(t, "id = 1" + " " * MIB)),
    Case("Condition of an erasure", "400.*64", lambda t: erase(t, "(" * 100_000 + "id = 1" + ")" * 100_000)),
    Case("Condition of an erasure", "400.*10,?000", lambda t: erase(t, " OR ".join(["id < 1"] * 10_001))),
    Case(
        "`--partition-by`, `--source-column`",
        "400.*1024",
        lambda t: t.import_files({}, source_column="a" * 1025),
    ),
    Case(
        "Names in `--tables`; tables or namespaces in a pull",
        "400.*1000",
        lambda t: t.own(
            "POST", "pulls", PULL | {"endpoint": f"{t.server.url}/iceberg", "tables": ["a.b"] * 1001}
        ),
    ),
]

LOADS_AND_PLUGINS = [
    Case(
        "Input of a load, as sent",
        "400.*256 GiB",
        lambda t: load_with(t, {"content-length": str((256 << 30) + 1)}, bytes(64 * MIB)),
    ),
    Case("Idempotency key of a load", "400.*255", lambda t: load_with(t, {"idempotency-key": "a" * 256})),
    Case(
        "Body of a signed load with no `x-amz-content-sha256` header",
        "400.*16777216",
        load_with_no_stated_hash,
    ),
    Case(
        "Name of a tag or a branch that Nunatak makes",
        "400.*255",
        lambda t: t.load(b'{"a": 1}', "?branch=" + "a" * 256),
    ),
    Case(
        "Declaration",
        "4.*1000",
        lambda t: t.own("POST", "plugins", echo(declared={"description": "a" * 1001})),
    ),
    Case("Declaration", "4.*100", lambda t: t.own("POST", "plugins", echo(examples=tuple(range(101))))),
    Case("Stored modules", "4.*1000", too_many_modules, 400, is_long=True),
    Case("One row's arguments", "400.*8", lambda t: evaluate(t, "url_domain", ["a" * (8 * MIB + 1)]), 128),
    Case(
        "A constant, or an expression",
        "400.*(64 KiB|65536)",
        lambda t: evaluate(t, "url_domain", "a" * 65 * KIB),
    ),
    Case("Rows of an `eval`", "400.*100000", lambda t: evaluate(t, "url_domain", [""] * 100_001)),
]

CASES = [*CONNECTIONS_AND_S3, *ACCESS, *CATALOG, *LOADS_AND_PLUGINS]
