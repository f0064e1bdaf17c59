"""Logging in to a source, and choosing its tables."""

import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from harness.protocols import PROTOCOLS
from harness.warehouse import EVENTS, Warehouse
from maintenance.table import Table
from pull.command import Pull, signing_keys

SCHEMA = {"type": "struct", "fields": [{"id": 1, "name": "id", "type": "long", "required": False}]}
PAGE = 100


@pytest.mark.parametrize("login", ["token", "signature"])
def test_other_logins_to_a_rest_catalog(old, source, copy, pull, login):
    source.append_ids(1)
    if login == "token":
        pull.env = {"NUNATAK_SOURCE_TOKEN": old.rest.headers["Authorization"].removeprefix("Bearer ")}
    else:
        pull.env = signing_keys(old)
        pull.options["--sign-as"] = "s3tables"
    pull.run()
    assert copy.ids() == [1]


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_secrets_are_neither_shown_nor_kept(origin, old, source, new_server, protocol):
    source.append_ids(1)
    lake = Warehouse(new_server(env={"NUNATAK_LOG": "debug"}))
    pull = Pull(old, lake, protocol)
    done = pull.run()
    pull.env = {
        name: value.replace(origin.secret_key, f"{origin.secret_key}x") for name, value in pull.env.items()
    }
    refused = pull.attempt()
    assert (refused.status, refused.stdout) == (1, "")
    assert "the catalog answered 4" in refused.stderr

    lake.server.stop()
    assert origin.secret_key not in done.stdout + done.stderr + refused.stderr
    kept = [path for path in lake.server.root.rglob("*") if path.is_file()]
    assert [path for path in kept if origin.secret_key.encode() in path.read_bytes()] == []


def test_every_page_of_tables_is_read(old, lake):
    names = [f"t{number:03}" for number in range(PAGE + 1)]
    for name in names:
        old.rest.post("namespaces/sales/tables", {"name": name, "schema": SCHEMA})
    for protocol in PROTOCOLS:
        statuses = Pull(old, lake, protocol).run("--dry-run").statuses
        assert statuses == {f"sales.{name}": "copied" for name in names}


@pytest.mark.parametrize("protocol", ["rest", "s3tables"])
def test_tables_are_chosen_by_name_and_namespace(old, lake, protocol):
    for namespace in (("sales", "north east"), ("salesforce",), ("stock",)):
        old.catalog.create_namespace(namespace)
        for name in ("a", "b"):
            old.catalog.create_table((*namespace, name), EVENTS)
    outcome = Pull(old, lake, protocol).attempt("--tables=sales.*", "--tables=stock.b", "--tables=stock.c")
    copied = dict.fromkeys(["sales.north east.a", "sales.north east.b", "stock.b"], "copied")
    assert (outcome.status, outcome.statuses) == (1, copied | {"stock.c": "failed"})
    assert lake.catalog.load_table(("sales", "north east", "a")).schema() == EVENTS
    assert lake.catalog.list_namespaces() == [("sales",), ("stock",)]


class HiveCatalog(BaseHTTPRequestHandler):
    """A Glue catalog with nothing to copy, and a database that is withheld."""

    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["content-length"])))
        status, reply = 400, {"__type": "AccessDeniedException", "Message": "not yours"}
        if self.headers["x-amz-target"] == "AWSGlue.GetDatabases":
            first_page = {"DatabaseList": [{"Name": "closed"}], "NextToken": "more"}
            status, reply = 200, {"DatabaseList": [{"Name": "hive"}]} if "NextToken" in asked else first_page
        elif asked["DatabaseName"] == "hive":
            kinds = {"logs": "EXTERNAL_TABLE", "recent": "VIRTUAL_VIEW"}
            status, reply = 200, {"TableList": [{"Name": name, "TableType": kinds[name]} for name in kinds]}
        self.send_response_only(status)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())


def test_what_glue_holds_besides_iceberg_tables_is_reported(old, lake):
    pull = Pull(old, lake, "glue")
    with HTTPServer(("127.0.0.1", 0), HiveCatalog) as glue:
        threading.Thread(target=glue.serve_forever, args=(0.02,), daemon=True).start()
        pull.options["--endpoint"] = f"http://127.0.0.1:{glue.server_port}"
        tables = pull.attempt().tables
        glue.shutdown()
    assert {name: (table["status"], table["reason"]) for name, table in tables.items()} == {
        "closed.*": ("failed", "the catalog answered 400: not yours"),
        "hive.logs": ("skipped", "it is not an Iceberg table"),
        "hive.recent": ("skipped", "it is a view"),
    }


def test_a_table_with_no_metadata_is_skipped(old, lake):
    old.s3tables.create_table(**old.address("bare"), format="ICEBERG")
    Table.create(old)
    assert Pull(old, lake, "s3tables").run().statuses == {"sales.bare": "skipped", "sales.events": "copied"}


def test_only_an_administrator_may_pull(source, lake, pull, add_user):
    user = add_user({"Effect": "Allow", "Action": ["s3:*", "s3tables:*"], "Resource": "*"})
    pull.caller |= {"NUNATAK_ACCESS_KEY": user.access_key, "NUNATAK_SECRET_KEY": user.secret_key}
    outcome = pull.attempt()
    assert (outcome.status, "nunatak:Administer" in outcome.stderr) == (1, True)
    assert lake.catalog.list_tables("sales") == []


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"--endpoint": "not a URL"}, "an endpoint is an http:// or https:// URL"),
        ({"--region": "us east"}, "a region is a name"),
        ({"--tables": "events"}, "NAMESPACE.TABLE"),
        ({"--sign-as": "glue"}, "one of an OAuth credential, a bearer token and a signature"),
        ({"--warehouse": "absent"}, "the catalog answered 404"),
    ],
    ids=lambda value: next(iter(value)) if isinstance(value, dict) else "",
)
def test_a_bad_request_names_its_cause(pull, options, cause):
    pull.options |= options
    outcome = pull.attempt()
    assert (outcome.status, outcome.stdout) == (1, "")
    assert cause in outcome.stderr


def test_a_source_that_is_down_is_named(pull):
    # Bound but not listening, so the port is ours and refuses connections.
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = pull.options["--endpoint"] = f"http://127.0.0.1:{closed.getsockname()[1]}"
        outcome = pull.attempt()
    assert (outcome.status, f"cannot reach {url}" in outcome.stderr) == (1, True)
