"""Finding a warehouse, OAuth, SigV4 and the keys that the catalog hands out."""

import time
from urllib.parse import urljoin

import pytest
import requests
from botocore.exceptions import ClientError
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.exceptions import ForbiddenError, OAuthError, UnauthorizedError

from harness.catalog import PlainRest, catalog_properties, error_of, pyiceberg_catalog, request_token
from harness.protocols import vended_client
from harness.table_contents import append_each, ids_of
from harness.waiting import wait_until
from harness.warehouse import EVENTS, Warehouse

EVENTS_PATH = "namespaces/sales/tables/events"


def signing_catalog(lake, service, secret_key):
    properties = {
        "uri": f"{lake.server.url}/iceberg",
        "warehouse": lake.arn,
        "rest.sigv4-enabled": "true",
        "rest.signing-name": service,
        "rest.signing-region": "us-east-1",
        "client.region": "us-east-1",
        "client.access-key-id": lake.server.access_key,
        "client.secret-access-key": secret_key,
    }
    return RestCatalog("signed", **properties)


def test_config_lists_the_routes_that_clients_ask_for(rest):
    tables = "/v1/{prefix}/namespaces/{namespace}/tables"
    expected = {f"{method} {tables}/{{table}}" for method in ("GET", "HEAD", "POST", "DELETE")}
    expected |= {f"GET {tables}", f"POST {tables}", "POST /v1/{prefix}/tables/rename"}
    assert expected <= set(rest.config["endpoints"])


def test_a_warehouse_is_named_by_table_bucket_or_arn(lake):
    assert pyiceberg_catalog(lake.server, lake.arn).list_namespaces() == [("sales",)]


def test_no_warehouse_means_the_table_bucket_default(new_server):
    server = new_server()
    PlainRest(server, None).post("namespaces", {"namespace": ["first"]})
    assert pyiceberg_catalog(server, "default").list_namespaces() == [("first",)]
    assert [item["name"] for item in server.client("s3tables").list_table_buckets()["tableBuckets"]] == [
        "default"
    ]


def test_an_unknown_warehouse_is_not_found(server, rest):
    reply = requests.get(f"{server.url}/iceberg/v1/config?warehouse=never-made", headers=rest.headers)
    assert error_of(reply) == (404, "NoSuchWarehouseException")


def test_client_credentials_give_a_bearer_token(server):
    token = request_token(server).json()
    assert token["token_type"].lower() == "bearer"
    assert token["expires_in"] == pytest.approx(3600, abs=5)
    assert server.secret_key not in token["access_token"]


def test_client_credentials_can_travel_as_basic_authentication(server, rest):
    reply = requests.post(
        f"{server.url}/iceberg/v1/oauth/tokens",
        data={"grant_type": "client_credentials"},
        auth=(server.access_key, server.secret_key),
    )
    rest.headers = {"Authorization": f"Bearer {reply.json()['access_token']}"}
    assert rest.get("namespaces")["namespaces"] == [["sales"]]


def test_a_token_can_be_exchanged_for_a_new_one_as_java_does(server, rest):
    form = {
        "grant_type": "urn:ietf:params:oauth:grant-type:token-exchange",
        "subject_token": rest.headers["Authorization"].removeprefix("Bearer "),
        "subject_token_type": "urn:ietf:params:oauth:token-type:access_token",
        "scope": "catalog",
    }
    reply = requests.post(f"{server.url}/iceberg/v1/oauth/tokens", data=form, headers=rest.headers)
    rest.headers = {"Authorization": f"Bearer {reply.json()['access_token']}"}
    assert rest.get("namespaces")["namespaces"] == [["sales"]]


@pytest.mark.parametrize(
    ("form", "status", "error"),
    [
        ({"client_secret": "wrong"}, 401, "invalid_client"),
        ({"client_id": "UNKNOWN"}, 401, "invalid_client"),
        ({"grant_type": "password"}, 400, "unsupported_grant_type"),
    ],
)
def test_a_refused_login_has_oauths_error_shape(server, form, status, error):
    reply = request_token(server, **form)
    assert (reply.status_code, reply.json()["error"]) == (status, error)


def test_pyiceberg_reports_a_wrong_secret(lake):
    properties = catalog_properties(lake.server, lake.name) | {
        "credential": f"{lake.server.access_key}:wrong"
    }
    with pytest.raises(OAuthError, match="invalid_client"):
        RestCatalog("wrong", **properties)


def test_a_made_up_token_is_refused(rest):
    rest.headers = {"Authorization": "Bearer made-up"}
    assert error_of(rest.send("GET", "namespaces")) == (401, "NotAuthorizedException")


def test_an_anonymous_caller_changes_nothing(lake):
    reply = requests.post(f"{lake.rest.base_url}/namespaces", json={"namespace": ["intruder"]})
    assert 400 <= reply.status_code < 500
    assert lake.catalog.list_namespaces() == [("sales",)]


@pytest.mark.parametrize("service", ["s3tables", "glue"])
def test_sigv4_signed_requests_reach_the_catalog(lake, service):
    catalog = signing_catalog(lake, service, lake.server.secret_key)
    append_each(catalog.create_table("sales.signed table", EVENTS), [1])
    assert ids_of(lake.catalog.load_table("sales.signed table")) == [1]


def test_a_wrong_sigv4_signature_is_refused(lake):
    with pytest.raises((UnauthorizedError, ForbiddenError)):
        signing_catalog(lake, "s3tables", "wrong")


def test_a_load_hands_over_the_endpoint_and_temporary_keys(lake):
    table = lake.create_table()
    config = lake.rest.get(EVENTS_PATH)["config"]
    assert config["s3.endpoint"] == lake.server.url
    assert config["s3.path-style-access"] == "true"
    assert config["client.region"] == config["s3.region"] == "us-east-1"
    assert lake.server.secret_key not in config.values()
    assert int(config["s3.session-token-expires-at-ms"]) / 1000 == pytest.approx(time.time() + 3600, abs=600)

    s3 = vended_client(lake.server, config)
    assert s3.head_object(Bucket=lake.name, Key=lake.key_of(table.metadata_location))["ContentLength"] > 0


def test_vended_keys_do_not_open_other_buckets(lake, bucket):
    lake.create_table()
    s3 = vended_client(lake.server, lake.rest.get(EVENTS_PATH)["config"])
    with pytest.raises(ClientError, match="AccessDenied"):
        s3.put_object(Bucket=bucket, Key="elsewhere", Body=b"x")


def test_the_refresh_route_gives_working_keys(lake):
    table = lake.create_table()
    route = lake.rest.get(EVENTS_PATH)["config"]["client.refresh-credentials-endpoint"]
    reply = requests.get(urljoin(f"{lake.server.url}/iceberg/", route), headers=lake.rest.headers)
    [credential] = reply.json()["storage-credentials"]
    assert table.location().startswith(credential["prefix"].rstrip("/"))
    s3 = vended_client(lake.server, credential["config"])
    assert s3.head_object(Bucket=lake.name, Key=lake.key_of(table.metadata_location))["ContentLength"] > 0


def test_tokens_and_vended_keys_end_with_their_lifetime(new_server):
    lake = Warehouse(new_server(config='token_lifetime = "3s"'))
    table = lake.create_table()
    rest = PlainRest(lake.server, lake.name)
    config = rest.get(EVENTS_PATH)["config"]

    wait_until(lambda: rest.send("GET", EVENTS_PATH).status_code == 401, "the token to expire")
    wait_until(
        lambda: time.time() - 1 > int(config["s3.session-token-expires-at-ms"]) / 1000, "the keys' end"
    )
    with pytest.raises(ClientError, match="ExpiredToken"):
        vended_client(lake.server, config).get_object(
            Bucket=lake.name, Key=lake.key_of(table.metadata_location)
        )


def test_public_url_is_the_endpoint_handed_to_clients(new_server):
    server = new_server(config='public_url = "https://lake.example.com"')
    rest = PlainRest(server, None)
    rest.post("namespaces", {"namespace": ["sales"]})
    created = rest.post("namespaces/sales/tables", {"name": "events", "schema": EVENTS.model_dump()})
    assert created["config"]["s3.endpoint"] == "https://lake.example.com"
