"""Modules built from source: by scripts/build-plugins, and from what `nunatak plugin new` writes."""

import os
import subprocess
import zlib

import pytest

from harness.environment import isolated_environment
from harness.tools import REPOSITORY, TOOLS, nunatak_binary
from plugins import samples
from plugins.api import refusal

TARGET = "wasm32-unknown-unknown"

OTHER_TYPES = """
use nunatak_transform::{Date, Timestamp};

pub fn mixed(flag: bool, bytes: &[u8], day: Date, time: Timestamp, number: i64) -> Option<bool> {
    assert!(number != 13, "unlucky");
    let is_same_day = time.0.div_euclid(86_400_000_000) == i64::from(day.0);
    flag.then(|| is_same_day && bytes.len() as i64 == number)
}

nunatak_transform::export! {
    mixed(flag, bytes, day, time, number),
    description: "Has \\"every\\" other type",
    vectors: [(true, "00ff", "1969-12-31", "1969-12-31 23:00:00", 2) => true],
}
"""


def built(name):
    module = REPOSITORY / f"target/plugins/{name}.wasm"
    assert module.is_file(), f"{module} is missing: run scripts/build-plugins"
    return module.read_bytes()


def random_arguments(name):
    lats, lons = map(list, zip(*samples.points(5000), *samples.edge_points(), strict=True))
    return {
        "geohash": lambda: (lats, lons, 12),
        "h3": lambda: (lats, lons, 11),
        "fiscal_period": lambda: ([day.isoformat() for day in samples.days(5000)], 4, "week"),
        "url_domain": lambda: (samples.urls(),),
        "ip_prefix": lambda: (samples.addresses(2500), 21, 77),
    }[name]()


@pytest.mark.parametrize("name", ["fiscal_period", "geohash", "h3", "ip_prefix", "url_domain"])
def test_a_bundled_module_does_what_its_source_does(api, name):
    (bundled,) = [module["sha256"] for module in api.get() if module["name"] == name and module["bundled"]]
    # An upload runs the module's vectors.
    assert api.add((samples.BUNDLED / f"modules/{name}.wasm").read_bytes()) == bundled
    rebuilt = api.add(built(name))
    old, new = api.get(bundled), api.get(rebuilt)
    for field in ("signature", "description", "vectors"):
        assert old[field] == new[field], "run scripts/build-plugins --update"
    arguments = random_arguments(name)
    assert api.eval(bundled, *arguments) == api.eval(rebuilt, *arguments)


def test_the_assemblyscript_example(api):
    api.add(built("shard"))
    tenants = [f"tenant-é{number}" for number in range(3000)]
    expected = [zlib.crc32(tenant.encode()) % 97 for tenant in tenants]
    assert api.eval("shard", ["", None, *tenants], 97) == [None, None, *expected]
    assert refusal(api.try_eval("shard", "a", 0)) == (
        422,
        "the plugin shard failed: there must be at least one shard",
    )


def new_project(folder, name):
    command = [nunatak_binary(), "plugin", "new", name]
    return subprocess.run(command, cwd=folder, env=isolated_environment(), capture_output=True, text=True)


def build(project):
    """With no network and no downloaded crate, and with no warning."""
    programs = TOOLS / "wasm/bin"
    env = {"PATH": f"{programs}{os.pathsep}{os.defpath}", "CARGO_HOME": str(project / "cargo-home")}
    command = [programs / "cargo", "build", "--release", "--offline", "--quiet", "--target", TARGET]
    result = subprocess.run(command, cwd=project, env=env, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    return project / f"target/{TARGET}/release/{project.name}.wasm"


def test_a_new_project_builds_and_runs(server, api, tmp_path):
    assert new_project(tmp_path, "tenant").returncode == 0
    project = tmp_path / "tenant"
    server.cli("plugin", "add", build(project))
    assert server.cli("plugin", "eval", "tenant('foobar', 1000)").stdout == "720\n"

    (project / "src/lib.rs").write_text(OTHER_TYPES)
    server.cli("plugin", "add", build(project))
    flags, numbers = [row % 3 > 0 for row in range(2100)], [row % 5 for row in range(2100)]
    expected = [number == 2 if flag else None for flag, number in zip(flags, numbers, strict=True)]
    assert api.eval("mixed", flags, "abcd", "2024-02-29", "2024-03-01T00:30:00+01:00", numbers) == expected
    status, message = refusal(api.try_eval("mixed", True, "", 0, 0, 13))
    assert (status, "src/lib.rs" in message, "unlucky" in message) == (422, True, True)


@pytest.mark.parametrize("name", ["taken", "../outside", "Upper", "with-dash", "type"])
def test_a_project_needs_a_free_folder_and_a_plain_name(tmp_path, name):
    (tmp_path / "inside/taken").mkdir(parents=True)
    result = new_project(tmp_path / "inside", name)
    assert (result.returncode, name in result.stderr) == (1, True)
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["inside", "taken"]
