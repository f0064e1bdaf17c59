"""A request for every route of the Iceberg REST catalog, and for every one of Nunatak's own."""

import base64
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from access.scene import BUCKET, KEY, READ_ONLY, USER, VIEW, Scene
from access.sending import Need, Route
from harness.warehouse import EVENTS, NAMESPACE

NOTHING, ANY_KEY, ANY_ACCOUNT, READING, WRITING, ADMINISTERING = Need
Row = tuple[str, Need] | tuple[str, Need, Any]
"""A method and a path, what it needs, and its body."""


def shape_of(name: str) -> str:
    """A method and a path, without its query and the names of its parameters."""
    return re.sub(r"\{[^}]*\}", "{}", name.partition("?")[0])


def _routes(api: str, rows: list[Row], base: str, values: Mapping[str, str]) -> Iterator[Route]:
    for name, need, *rest in rows:
        method, path = name.split()
        body = rest[0] if rest else b""
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        # Without keys in it, a table that is loaded twice looks the same.
        headers = {"x-iceberg-access-delegation": "none"}
        yield Route(
            api, f"{method} {base}{path}", need, method, (base + path).format(**values), body, headers
        )


def rest_routes(scene: Scene) -> Iterator[Route]:
    def identifier(name: str) -> dict[str, Any]:
        return {"namespace": [NAMESPACE], "name": name}

    def renaming(name: str) -> dict[str, Any]:
        return {"source": identifier(name), "destination": identifier("renamed")}

    commit = {"requirements": [], "updates": [{"action": "set-properties", "updates": {"a": "b"}}]}
    to_sign = {"region": "us-east-1", "uri": scene.server.url + "/a/b", "method": "GET", "headers": {}}
    namespace = "namespaces/{namespace}"
    table, view = namespace + "/tables/{table}", namespace + "/views/{view}"
    rows: list[Row] = [
        ("GET namespaces", READING),
        ("POST namespaces", WRITING, {"namespace": ["fresh"]}),
        (f"GET {namespace}", READING),
        (f"HEAD {namespace}", READING),
        (f"DELETE {namespace}", WRITING),
        (f"POST {namespace}/properties", WRITING, {"updates": {"a": "b"}}),
        (f"POST {namespace}/register", WRITING, {"name": "fresh", "metadata-location": scene.metadata_file}),
        (f"POST {namespace}/register-view", WRITING, {"name": "fresh", "metadata-location": scene.view_file}),
        (f"GET {namespace}/functions", READING),
        (f"GET {namespace}/functions/{{missing}}", READING),
        (f"GET {namespace}/tables", READING),
        (f"POST {namespace}/tables", WRITING, {"name": "fresh", "schema": EVENTS.model_dump()}),
        (f"GET {table}", READING),
        (f"HEAD {table}", READING),
        (f"POST {table}", WRITING, commit),
        (f"DELETE {table}", WRITING),
        (f"GET {table}/credentials", READING),
        (f"POST {table}/metrics", READING, {"report-type": "scan-report"}),
        (f"POST {table}/plan", READING, {}),
        (f"GET {table}/plan/{{missing}}", READING),
        (f"DELETE {table}/plan/{{missing}}", READING),
        (f"POST {table}/sign", READING, to_sign),
        (f"POST {table}/tasks", READING, {"plan-task": "a"}),
        (f"POST {table}/unregister", WRITING),
        (f"GET {namespace}/tables/fresh/staged/{{location}}/credentials", WRITING),
        (f"POST {namespace}/tables/fresh/staged/{{location}}/sign", WRITING, to_sign),
        (f"GET {namespace}/views", READING),
        (f"POST {namespace}/views", WRITING, VIEW | {"name": "fresh"}),
        (f"GET {view}", READING),
        (f"HEAD {view}", READING),
        (f"POST {view}", WRITING, commit),
        (f"DELETE {view}", WRITING),
        ("POST tables/rename", WRITING, renaming("events")),
        ("POST views/rename", WRITING, renaming("recent")),
        (
            "POST transactions/commit",
            WRITING,
            {"table-changes": [commit | {"identifier": identifier("events")}]},
        ),
    ]
    location = base64.urlsafe_b64encode(f"s3://{scene.lake.name}/staged".encode()).decode().rstrip("=")
    values = _values(scene) | {"table": "events", "view": "recent", "location": location}
    yield from _routes("rest", [("GET config?warehouse={prefix}", READING)], "/iceberg/v1/", values)
    yield from _routes("rest", rows, "/iceberg/v1/{prefix}/", values)


def own_routes(scene: Scene) -> Iterator[Route]:
    """Where a body names an address, it is the server's own."""
    url, secret = scene.server.url, f"s3://{BUCKET}/{KEY}"
    pull = {"catalog": "rest", "endpoint": f"{url}/iceberg", "region": "us-east-1", "bucket": scene.lake.name}
    mount = {
        "url": f"s3://{BUCKET}",
        "options": {"endpoint": url, "allow_http": "true", "skip_signature": "true"},
    }
    table = "v1/tables/{table}"
    rows: list[Row] = [
        ("GET health", NOTHING),
        ("GET ui/", NOTHING),
        ("GET v1/openapi.json", NOTHING),
        ("GET metrics", ADMINISTERING),
        ("GET v1/session", ANY_KEY),
        ("GET v1/connect?warehouse={prefix}", ANY_KEY),
        (f"GET v1/preview?bucket={BUCKET}&key={KEY}", READING),
        ("GET v1/tables", ANY_ACCOUNT),
        ("GET v1/tables/dropped", ANY_ACCOUNT),
        (f"GET {table}", READING),
        (f"GET {table}/definition", READING),
        (f"GET {table}/files", READING),
        (f"GET {table}/history", READING),
        (f"GET {table}/jobs", READING),
        (f"GET {table}/sample", READING),
        (f"POST {table}/rollback", WRITING, {"snapshot_id": 1}),
        (f"POST {table}/tags", WRITING, {"name": "kept"}),
        (f"DELETE {table}/tags/{{missing}}", WRITING),
        (f"POST {table}/partition-by", WRITING, {"key": "domain = url_domain(kind)"}),
        (f"DELETE {table}/partition-by", WRITING),
        ("POST v1/tables/{dropped}/undrop", WRITING, {}),
        ("POST v1/tables/{dropped}/purge", WRITING),
        (f"POST {table}/maintain", WRITING, {}),
        (f"POST {table}/pause", WRITING),
        (f"POST {table}/resume", WRITING),
        (f"POST {table}/erase", WRITING, {"where": "id = 1"}),
        (f"GET {table}/rows", WRITING),
        (f"POST {table}/rows", WRITING, b'{"id": 1}'),
        (f"POST {table}/publish", WRITING, {"branch": "staged"}),
        (f"POST {table}/promote", WRITING),
        (f"GET {table}/imports", READING),
        (f"POST {table}/imports", WRITING, {"source": f"s3://{BUCKET}/"}),
        (f"POST {table}/imports/retry", WRITING, {}),
        (f"GET {table}/imports/progress", WRITING),
        (f"GET {table}/imports/rejected", READING),
        (f"DELETE {table}/imports/watches", WRITING),
        ("POST v1/replicas", WRITING, _opening(scene)),
        ("POST v1/replicas/{table_id}/held", WRITING, [secret]),
        ("GET v1/replicas/{table_id}/file?path=a", WRITING),
        ("PUT v1/replicas/{table_id}/file?path=a", WRITING, b"a"),
        ("PUT v1/replicas/{table_id}/state", WRITING, {}),
        ("GET v1/users", ADMINISTERING),
        ("POST v1/users", ADMINISTERING, {"name": "fresh"}),
        ("DELETE v1/users/{user}", ADMINISTERING),
        ("PUT v1/users/{user}/policy", ADMINISTERING, {"policy": READ_ONLY}),
        ("POST v1/users/{user}/keys", ADMINISTERING),
        ("DELETE v1/users/{user}/keys/{access_key}", ADMINISTERING),
        ("GET v1/kms", ADMINISTERING),
        ("PUT v1/kms/{missing}", ADMINISTERING),
        ("POST v1/force-delete", ADMINISTERING, {"path": secret}),
        ("GET v1/plugins", ADMINISTERING),
        ("POST v1/plugins", ADMINISTERING, b"\0asm\1\0\0\0"),
        ("GET v1/plugins/{plugin}", ADMINISTERING),
        ("DELETE v1/plugins/{plugin}", ADMINISTERING),
        ("POST v1/plugins/{plugin}/eval", ADMINISTERING, {"arguments": [1, 2, 3]}),
        ("GET v1/tiers", ADMINISTERING),
        ("GET v1/mounts", ADMINISTERING),
        ("PUT v1/mounts/{missing}", ADMINISTERING, mount),
        ("DELETE v1/mounts/{missing}", ADMINISTERING),
        ("POST v1/pulls", ADMINISTERING, pull),
        ("GET v1/pulls/{missing}", ADMINISTERING),
        ("DELETE v1/pulls/{missing}", ADMINISTERING),
        ("GET v1/replication", ADMINISTERING),
        ("POST v1/replication/retry", ADMINISTERING, {}),
        ("GET v1/cluster", ADMINISTERING),
        ("GET v1/check", ADMINISTERING),
        ("POST v1/check", ADMINISTERING),
        ("POST v1/backup", ADMINISTERING, {}),
    ]
    names = {"table": scene.lake.full_name(), "dropped": scene.lake.full_name("dropped")}
    return _routes("own", rows, "/_nunatak/", _values(scene) | names)


def _opening(scene: Scene) -> dict[str, Any]:
    return {
        "bucket": scene.lake.arn,
        "namespace": [NAMESPACE],
        "name": "replica",
        "source_id": "00112233-4455-6677-8899-aabbccddeeff",
        "source_arn": scene.table_arn,
        "source_location": "s3://elsewhere/table",
        "serial": 1,
    }


def _values(scene: Scene) -> dict[str, str]:
    return {
        "prefix": scene.lake.name,
        "namespace": NAMESPACE,
        "table_id": scene.table_arn.rpartition("/")[2],
        "user": USER,
        "access_key": scene.user["access_key"],
        "plugin": "geohash",
        "missing": "missing",
    }
