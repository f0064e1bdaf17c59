"""Every route, tried by everyone who has no right to it.

The lists of routes come from botocore's models, the catalog's advertised endpoints and the OpenAPI document.
"""

import re
import time

import pytest
import requests

from access.aws_routes import glue_routes, s3_routes, s3tables_routes, sts_routes
from access.json_routes import own_routes, rest_routes, shape_of
from access.scene import READ_ONLY, Scene
from access.sending import Identity, Need, is_denial
from harness.catalog import PlainRest, request_token
from harness.server import Server
from harness.tools import REPOSITORY
from harness.waiting import wait_until

QUIET = '[maintenance]\nquiet = "24h"\n'
MAY = {
    "no key": {Need.NOTHING},
    "expired keys": {Need.NOTHING},
    "an expired token": {Need.NOTHING},
    "another table's keys": {Need.NOTHING, Need.ANY_KEY},
    "a key without rights": {Need.NOTHING, Need.ANY_KEY},
    "another account's key": {Need.NOTHING, Need.ANY_KEY, Need.ANY_ACCOUNT},
    "another account's token": {Need.NOTHING, Need.ANY_KEY, Need.ANY_ACCOUNT},
    "a read-only key": {Need.NOTHING, Need.ANY_KEY, Need.ANY_ACCOUNT, Need.READING},
    "a read-only token": {Need.NOTHING, Need.ANY_KEY, Need.ANY_ACCOUNT, Need.READING},
}
# Their answers hold the time, new keys, or counts of requests.
CHANGING = re.compile(r"/(credentials|sign|metrics|tiers|ui/|check)$|GetSessionToken")
# An Iceberg table has no Hive partitions, so these are refused whoever asks.
FOR_HIVE = re.compile(r"(Batch)?(Create|Update|Delete)Partition|CreatePartitionIndex")
S3_SUPPORTED = "".join(
    line.split("|")[2]
    for line in (REPOSITORY / "docs/s3-operations.md").read_text().splitlines()
    if "|" in line
)


def routes_of(scene):
    in_s3 = [route for names in scene.objects for route in s3_routes(names)]
    return [
        *in_s3,
        *sts_routes(),
        *s3tables_routes(scene),
        *glue_routes(scene),
        *rest_routes(scene),
        *own_routes(scene),
    ]


def keys_of(user):
    return user["access_key"], user["secret_key"]


def token_of(server, user):
    reply = request_token(server, client_id=user["access_key"], client_secret=user["secret_key"])
    return reply.json()["access_token"]


def is_unbuilt(route, response):
    """Whether the route itself does not exist, and not just something that this request asks of it."""
    if response.status != 501 or route.api in ("rest", "own"):
        return False
    if route.api == "s3":
        return f"`{route.name}`" not in S3_SUPPORTED
    return route.name.encode() in response.body or f"{route.method} /".encode() in response.body


def fault(route, response):
    return f"{route.api} {route.name} {route.target}: {response.status} {response.body[:200]}"


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    folder = tmp_path_factory.mktemp("routes")
    with Server(folder, config=QUIET) as first:
        scene = Scene(first)
    with Server(folder, env=first.env, config='token_lifetime = "1s"\n' + QUIET) as brief:
        scene.lake.rest = PlainRest(brief, scene.lake.name)
        expired = (
            Identity(scene.vended_keys("events")),
            Identity(bearer=request_token(brief).json()["access_token"]),
        )
        expiry = time.time() + 1
    with Server(folder, env=first.env, config=QUIET) as server:
        scene.server, scene.lake.rest = server, PlainRest(server, scene.lake.name)
        (folder / "policy").write_text(READ_ONLY)
        reader = server.cli_json("user", "add", "reader", "--policy", folder / "policy")
        stranger = server.cli_json("user", "add", "stranger", "--own-account")
        identities = {
            "no key": Identity(),
            "expired keys": expired[0],
            "an expired token": expired[1],
            "another table's keys": Identity(scene.vended_keys("other")),
            "a key without rights": Identity(keys_of(scene.user)),
            "another account's key": Identity(keys_of(stranger)),
            "another account's token": Identity(bearer=token_of(server, stranger)),
            "a read-only key": Identity(keys_of(reader)),
            "a read-only token": Identity(bearer=token_of(server, reader)),
        }
        routes = routes_of(scene)
        wait_until(lambda: time.time() > expiry, "the tokens to expire", interval=0.05)
        yield scene, routes, identities


def state(server, routes):
    """All that the root user can read."""
    root, seen = Identity((server.access_key, server.secret_key)), {}
    for route in routes:
        is_read = route.need in (Need.READING, Need.ANY_ACCOUNT) or (
            route.method == "GET" and route.api == "own"
        )
        if is_read and not CHANGING.search(route.name):
            response = root.send(server.port, route)
            seen[route.api, route.name, route.target] = (
                response.body if response.status == 200 else response.status
            )
    return seen


def test_the_table_has_every_route(world):
    scene, routes, _ = world
    document = requests.get(f"{scene.server.url}/_nunatak/v1/openapi.json").json()
    described = [f"{method.upper()} {path}" for path, item in document["paths"].items() for method in item]
    described = [name for name in described if not name.startswith("PARAMETERS ")]
    advertised = [endpoint.replace(" /", " /iceberg/") for endpoint in scene.lake.rest.config["endpoints"]]
    assert len(described) > 40 and len(advertised) > 30
    listed = {shape_of(route.name) for route in routes}
    assert [name for name in described + advertised if shape_of(name) not in listed] == []


@pytest.mark.parametrize("caller", MAY)
def test_a_route_refuses_whoever_lacks_its_right_and_changes_nothing(world, caller):
    scene, routes, identities = world
    identity, server, faults = identities[caller], scene.server, []
    before = state(server, routes)
    for route in routes:
        if identity.bearer and route.api not in ("rest", "own"):
            continue
        # A new bucket would be the stranger's own. This one's name is taken.
        is_creation = (
            route.name in ("CreateBucket", "CreateTableBucket") and caller == "another account's key"
        )
        response = identity.send(server.port, route)
        if route.need in MAY[caller]:
            is_right = route.name == "GetSessionToken" or not is_denial(route, response)
        elif caller == "another table's keys" and route.target == f"/{scene.lake.name}?location":
            # A table's keys may ask for the region of the table's own bucket.
            is_right = response.status == 200
        elif is_creation:
            is_right = response.status == 409
        elif caller == "no key" and route.api in ("sts", "s3tables", "glue"):
            # Only a signature says that a request is for these, so it is S3 that refuses.
            is_right = response.status in (400, 403, 404, 405, 501)
        elif route.api == "glue" and FOR_HIVE.fullmatch(route.name):
            is_right = response.status == 400
        else:
            is_right = is_denial(route, response) or is_unbuilt(route, response)
        if not is_right:
            faults.append(fault(route, response))
    assert not faults, "\n".join(faults)
    assert state(server, routes).items() ^ before.items() == set()


def test_the_token_route_takes_only_a_valid_secret_or_token(world):
    scene, _, identities = world
    exchange = {"grant_type": "urn:ietf:params:oauth:grant-type:token-exchange"}
    access_key, secret_key, _ = identities["another table's keys"].keys
    for form in (
        {"grant_type": "client_credentials"},
        {"grant_type": "client_credentials", "client_id": scene.server.access_key, "client_secret": "wrong"},
        {"grant_type": "client_credentials", "client_id": access_key, "client_secret": secret_key},
        exchange | {"subject_token": identities["an expired token"].bearer},
        exchange | {"subject_token": identities["another table's keys"].keys[2]},
    ):
        reply = requests.post(f"{scene.server.url}/iceberg/v1/oauth/tokens", form)
        assert (reply.status_code in (400, 401), "access_token" in reply.json()) == (True, False), form


def test_the_root_user_is_refused_nothing_and_the_state_shows_its_changes(new_server):
    """So the refusals above are about the caller, and the comparison of states can fail."""
    server = new_server(config=QUIET)
    routes = routes_of(Scene(server))
    root, before = Identity((server.access_key, server.secret_key)), state(server, routes)
    faults = []
    # A hold and a retention would refuse the later changes to their object.
    for route in sorted(routes, key=lambda route: route.name in ("PutObjectLegalHold", "PutObjectRetention")):
        response = root.send(server.port, route)
        if is_denial(route, response) or (response.status >= 500 and not is_unbuilt(route, response)):
            faults.append(fault(route, response))
    assert not faults, "\n".join(faults)
    changed = {api for (api, *_), _ in before.items() - state(server, routes).items()}
    assert changed == {"s3", "s3tables", "glue", "rest", "own"}
