from hashlib import sha256

import pytest
import requests

from plugins.api import PluginApi, refusal
from plugins.modules import echo
from wire.policies import allow

BUNDLED = ["fiscal_period", "geohash", "h3", "ip_prefix", "url_domain"]


def version(name, number):
    return echo(name, declared={"description": f"version {number}"})


def test_the_bundled_transforms_are_there_and_stay(server):
    assert [module["name"] for module in server.cli_json("plugin", "list") if module["bundled"]] == BUNDLED
    assert server.cli("plugin", "eval", "geohash(57.64911, 10.40744, 5)").stdout == "u4pru\n"
    assert server.cli("plugin", "eval", "url_domain('localhost')").stdout == "null\n"
    assert server.cli_json("plugin", "eval", "ip_prefix('10.1.2.3', 8, 0)")["value"] == "10.0.0.0/8"
    assert "geohash(lat double, lon double, precision int) -> string" in server.cli("plugin", "list").stdout
    assert "geohash(57.64911, 10.40744, 11)" in server.cli("plugin", "show", "geohash").stdout
    assert "is bundled" in server.cli("plugin", "remove", "geohash", check=False).stderr


def test_a_module_is_known_by_its_hash_and_survives_a_crash(new_server, tmp_path):
    server, module = new_server(), echo("kept")
    digest = sha256(module).hexdigest()
    (tmp_path / "kept.wasm").write_bytes(module)
    assert server.cli_json("plugin", "add", tmp_path / "kept.wasm")["sha256"] == digest
    server.kill()
    server.start()
    shown = server.cli_json("plugin", "show", "kept")
    assert (shown["sha256"], shown["size"], shown["pinned_by"]) == (digest, len(module), [])
    assert server.cli("plugin", "eval", f"{digest}(-7)").stdout == "-7\n"
    server.cli("plugin", "remove", "kept")
    for gone in ("kept", digest):
        assert f"no plugin {gone}" in server.cli("plugin", "eval", f"{gone}(1)", check=False).stderr


def test_a_name_stands_for_its_newest_module(api):
    def listed():
        return [(module["sha256"], module["newest"]) for module in api.get() if module["name"] == "twice"]

    first, second = api.add(version("twice", 1)), api.add(version("twice", 2))
    api.add(version("twice_more", 1))
    assert (api.get("twice")["sha256"], listed()) == (second, [(second, True), (first, False)])
    assert api.add(version("twice", 1)) == first
    assert (api.get("twice")["sha256"], listed()) == (first, [(first, True), (second, False)])
    assert api.send("DELETE", "twice").json() == {"sha256": first}
    assert (api.get("twice")["sha256"], listed()) == (second, [(second, True)])
    assert api.send("DELETE", first).status_code == 404


def test_an_upload_hides_a_bundled_name_until_it_is_removed(api):
    bundled, own = api.get("h3")["sha256"], api.add(echo("h3"))
    assert (api.eval("h3", 4), api.eval(bundled, 0, 0, 0)) == ([4], ["8075fffffffffff"])
    assert api.send("DELETE", own).ok
    assert api.get("h3")["sha256"] == bundled


@pytest.mark.parametrize(
    ("kind", "values"),
    [
        ("boolean", [True, False, False]),
        ("int", [-(2**31), 2**31 - 1, 0]),
        ("long", [-(2**63), 2**63 - 1, 0]),
        ("double", [5e-324, -1.5, "NaN", "Infinity", "-Infinity"]),
        ("string", ["", "é\0", "x" * 1024]),
        ("binary", ["", "00ff", "80" * 1024]),
        ("date", ["1969-12-31", "2024-02-29", 2**31 - 1]),
        ("timestamp", ["1969-12-31T23:59:59.999999Z", "9999-01-01T00:00:00Z", 2**63 - 1]),
    ],
)
def test_every_type_goes_in_and_comes_back(api, kind, values):
    module = api.add(echo(f"same_{kind}", kind, tuple(values)))
    rows = [*values, None, values[0]] * 700
    assert api.eval(module, rows) == rows
    assert (api.eval(module, []), api.eval(module, None)) == ([], [None])


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (("geohash", 1, 2), "cannot take 2 arguments"),
        (("geohash", "north", 2, 3), 'lat of geohash must be a double, not "north"'),
        (("geohash", 1, 2, 2**31), "precision of geohash must be an int"),
        (("geohash", 1, 2, 4.5), "precision of geohash must be an int"),
        (("geohash", [1, 2], [3], 4), "lon of geohash has 1 values for 2 rows"),
        (("geohash", [0] * 100_001, 0, 4), "up to 100000 rows"),
        (("fiscal_period", "2023-02-29", 1, "year"), "must be a date"),
        (("url_domain", "a" * 65_537), "constant of over 64 KiB"),
        (("url_domain", ["a" * (8 << 20)]), "exceed 8 MiB"),
    ],
)
def test_wrong_arguments_are_named(api, call, cause):
    status, message = refusal(api.try_eval(*call))
    assert status == 400
    assert cause in message


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (("eval", "geohash(lat, 2, 3)"), "lat names a column"),
        (("eval", "geohash(1, 2, 3"), "closing bracket is missing"),
        (("add", "absent.wasm"), "cannot read absent.wasm"),
        (("show", "absent"), "no plugin absent"),
    ],
)
def test_a_command_names_its_failure(server, command, cause):
    result = server.cli("plugin", *command, check=False)
    assert (result.returncode, result.stdout) == (1, "")
    assert cause in result.stderr


def statuses(api):
    calls = [api.try_add(echo("mine")), api.send("GET"), api.send("GET", "mine"), api.try_eval("mine", 1)]
    return {response.status_code for response in [*calls, api.send("DELETE", "mine")]}


def test_only_administrators_reach_plugins(server, add_user):
    def as_user(*statements, flags=()):
        user = add_user(*statements, flags=flags)
        return PluginApi(server, client_id=user.access_key, client_secret=user.secret_key)

    assert statuses(as_user(allow(["s3:*", "s3tables:*"]))) == {403}
    assert statuses(as_user(flags=["--own-account"])) == {403}
    assert statuses(as_user(allow("nunatak:Administer"))) == {200}
    assert requests.get(f"{server.url}/_nunatak/v1/plugins", timeout=60).status_code == 401
