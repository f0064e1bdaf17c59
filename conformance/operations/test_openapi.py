"""The OpenAPI document against the real routes, in both directions."""

import re
from contextlib import closing
from http.client import HTTPConnection

import pytest
import requests

from harness.tools import REPOSITORY
from harness.waiting import wait_until
from operations.openapi import METHODS, Described, fill
from operations.source_routes import ANY, candidates, whole_paths


@pytest.fixture(scope="module")
def api(server):
    return Described(server)


@pytest.fixture(scope="module")
def answering(api, server):
    """The candidates that the server knows, with their statuses."""
    probes = [(method, path) for path in candidates() for method in METHODS]
    probes += [("GET", path) for path in whole_paths() if not path.startswith("/_nunatak/ui")]
    # There are thousands, and this client is several times as fast as requests.
    with closing(HTTPConnection("127.0.0.1", server.port, timeout=60)) as connection:

        def status_of(method, path):
            connection.request(method, path, headers={"Authorization": api.session.headers["Authorization"]})
            with connection.getresponse() as response:
                response.read()
                return response.status

        statuses = {probe: status_of(*probe) for probe in sorted(probes)}
    return {probe: status for probe, status in statuses.items() if status != 501}


def test_every_route_is_in_the_document(api, answering):
    def is_described(method, path, status):
        template = api.template(method, path)
        # Nothing here has the name of a route, so a read that finds something is no parameter's.
        is_disguised = template and "{" in template and (method, status) == ("GET", 200)
        return template and (not is_disguised or answering.get((method, fill(template, ANY))) == 200)

    assert [probe for probe, status in answering.items() if not is_described(*probe, status)] == []


def test_every_operation_of_the_document_is_a_route_that_the_search_finds(api, answering):
    found = {(method, api.template(method, path)) for method, path in answering}
    assert sorted(api.operations.keys() - found) == []


def test_only_the_operations_without_security_answer_a_stranger(api):
    for (method, path), operation in api.operations.items():
        response = requests.request(method, api.url + fill(path, ANY))
        assert response.status_code == (200 if operation.get("security") == [] else 401), path
        if not response.ok:
            assert list(api.faults(response.json(), {"$ref": "#/components/schemas/Error"}, path)) == []


def test_the_document_holds_together(api):
    names = [operation["operationId"] for operation in api.operations.values()]
    assert len(set(names)) == len(names)
    for kind, name in re.findall(r"#/components/(\w+)/(\w+)", str(api.document)):
        assert name in api.document["components"][kind]
    for path, item in api.document["paths"].items():
        declared = [parameter["$ref"].rpartition("/")[2] for parameter in item.get("parameters", [])]
        assert declared == re.findall(r"\{(\w+)\}", path)


def test_bodies_have_the_members_that_the_server_takes(api, lake):
    """A strict body's refusal of an unknown member lists the known ones."""
    lake.create_table()
    compared = 0
    for (method, path), operation in api.operations.items():
        body = operation.get("requestBody", {}).get("content", {}).get("application/json")
        # Those of a replica are read only once the replica is found.
        if body and "{replica}" not in path:
            response = api.send(method, fill(path, lake.full_name()), json={"?": 1})
            assert response.status_code == 400, path
            message = response.json()["error"]["message"]
            named = set(re.findall(r"`(\w+)`", message))
            if "unknown field" in message:
                assert named == body["schema"]["properties"].keys(), path
                compared += 1
            else:
                assert named == {body["schema"]["required"][0]}, path
    assert compared > 10


def test_replies_about_tables_have_the_documented_shape(api, lake):
    table, rows = f"tables/{lake.full_name()}", "id,lat,lon\n1,57.6,10.4\n2,57.7,10.5\n"
    first = api.call("POST", f"{table}/rows", data=rows)["snapshot_id"]
    api.call("POST", f"{table}/rows", data=rows, params={"branch": "staging"})
    api.call("POST", f"{table}/publish", json={"branch": "staging"})
    api.call("POST", f"{table}/tags", json={"name": "kept"})
    api.call("DELETE", f"{table}/tags/kept")
    api.call("POST", f"{table}/rollback", json={"snapshot_id": first})
    api.call("POST", f"{table}/partition-by", json={"key": "cell = geohash(lat, lon, 4)"})
    for verb in ("pause", "resume", "maintain"):
        api.call("POST", f"{table}/{verb}")
    assert api.call("GET", table)["keying"]["companion"]
    api.call("DELETE", f"{table}/partition-by")
    api.call("POST", f"{table}/erase", json={"where": "id = 1"})
    lake.s3.create_bucket(Bucket="landing")
    lake.s3.put_object(Bucket="landing", Key="in/broken.parquet", Body=b"PAR1")
    api.call("POST", f"{table}/imports", json={"source": "s3://landing/in/", "watch": True})
    api.call("POST", f"{table}/imports/retry")
    for part in ("imports", "imports/progress", "imports/rejected"):
        api.call("GET", f"{table}/{part}")
    for part in ("history", "jobs", "rows", "definition", "files", "sample"):
        api.call("GET", f"{table}/{part}")
    bucket, _, key = (
        next(iter(lake.catalog.load_table("sales.events").scan().plan_files()))
        .file.file_path[5:]
        .partition("/")
    )
    assert api.call("GET", "preview", params={"bucket": bucket, "key": key})["rows"]
    api.call("DELETE", f"{table}/imports/watches")
    assert api.call("GET", "tables")
    for verb in ("undrop", "purge"):
        lake.s3tables.delete_table(**lake.address())
        assert api.call("GET", "tables/dropped")
        api.call("POST", f"{table}/{verb}")


def test_replies_to_an_administrator_have_the_documented_shape(api, s3, bucket, tmp_path):
    api.call("POST", "users", json={"name": "ana"})
    statement = '{"Effect": "Allow", "Action": "s3:*", "Resource": "*"}'
    api.call("PUT", "users/ana/policy", json={"policy": f'{{"Statement": [{statement}]}}'})
    api.call("DELETE", f"users/ana/keys/{api.call('POST', 'users/ana/keys')['access_key']}")
    api.call("PUT", "kms/finance")
    api.call("PUT", "mounts/photos", json={"url": tmp_path.as_uri()})
    api.call("POST", "plugins", data=(REPOSITORY / "plugins/bundled/modules/ip_prefix.wasm").read_bytes())
    api.call("POST", "plugins/geohash/eval", json={"arguments": [57.6, 10.4, 4]})
    for route in ("users", "kms", "mounts", "plugins", "plugins/geohash", "tiers", "session", "connect"):
        assert api.call("GET", route)
    api.call("POST", "check")
    wait_until(lambda: api.call("GET", "check")["last"], "the check", interval=0.05)
    api.call("GET", "replication")
    api.call("POST", "replication/retry")
    for route in ("users/ana", "mounts/photos", "plugins/ip_prefix"):
        api.call("DELETE", route)
    s3.put_object(Bucket=bucket, Key="file")
    api.call("POST", "force-delete", json={"path": f"s3://{bucket}/file"})
