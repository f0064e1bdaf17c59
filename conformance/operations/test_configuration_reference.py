"""docs/configuration.md against what the server takes, in both directions."""

import re
import subprocess
import tomllib
from fnmatch import fnmatchcase

import pytest

from harness.environment import isolated_environment
from harness.tools import REPOSITORY, nunatak_binary

DOCS = REPOSITORY / "docs"
REFERENCE = (DOCS / "configuration.md").read_text()


def nunatak(*arguments):
    command = [nunatak_binary(), *arguments]
    return subprocess.run(command, env=isolated_environment(), capture_output=True, text=True, timeout=30)


def rows(page, header):
    """The cells of the table whose first column has this header."""
    table = re.search(rf"^\| {re.escape(header)} \|.*\n.*\n((?:\|.*\n)+)", page, re.MULTILINE)
    return [line.split("|")[1:] for line in table[1].splitlines()]


def quoted(cell):
    return re.findall(r"`([^`]+)`", cell)


def documented_keys():
    """A word in capitals stands for any name. `SECTION.*` links to the page that lists its keys."""
    for cells in rows(REFERENCE, "Key"):
        for key in quoted(cells[0]):
            if key.endswith(".*"):
                page = (DOCS / re.search(r"\]\(([\w-]+\.md)", "".join(cells))[1]).read_text()
                for inner in rows(page, f"Key under `{key[:-2]}`"):
                    yield from (key[:-1] + name for name in quoted(inner[0]))
            else:
                yield key


def accepted_keys(file, section=()):
    """The refusal of an unknown key lists the known ones. A map of sections refuses the value instead."""
    file.write_text(".".join([*section, '"?"']) + " = 1")
    refusal = nunatak("serve", "--config", file, "--listen", "127.0.0.1:none").stderr
    if "unknown field `?`" in refusal:
        names = quoted(refusal)[1:]
    elif "integer `1`, expected struct" in refusal:
        names = ["NAME"]
    else:
        assert f"{file}, line 1" in refusal
        yield ".".join(section)
        return
    for name in names:
        yield from accepted_keys(file, (*section, name))


@pytest.fixture(scope="module")
def accepted(tmp_path_factory):
    return list(accepted_keys(tmp_path_factory.mktemp("settings") / "probe.toml"))


def covers(documented, key):
    return fnmatchcase(key, re.sub(r"[A-Z]+", "*", documented))


def test_every_key_is_documented(accepted):
    documented = list(documented_keys())
    assert {"listen", "tls.cert", "tiers.archive.url", "webhooks.NAME.token"} <= set(accepted)
    assert [key for key in accepted if not any(covers(each, key) for each in documented)] == []


def test_every_documented_key_is_taken(accepted):
    assert [each for each in documented_keys() if not any(covers(each, key) for key in accepted)] == []


def test_the_examples_use_only_keys_that_are_taken(accepted):
    def unknown(table, prefix=""):
        for name, value in table.items():
            if not any(covers(key, prefix + name) for key in accepted):
                yield from unknown(value, f"{prefix}{name}.") if isinstance(value, dict) else [prefix + name]

    pages = [(DOCS / f"{name}.md").read_text() for name in ("configuration", "monitoring", "tiers")]
    examples = re.findall(r"```toml\n(.*?)```", "".join(pages), re.DOTALL)
    examples.append((REPOSITORY / "packaging/nunatak.toml").read_text())
    assert len(examples) > 3
    assert [key for example in examples for key in unknown(tomllib.loads(example))] == []


def test_the_flags_and_variables_are_those_of_the_server():
    table, usage = rows(REFERENCE, "Flag"), nunatak("serve", "--help").stdout
    flags = set(re.findall(r"^ +(?:-\w, )?(--[\w-]+)", usage, re.MULTILINE)) - {"--help"}
    assert {flag for cells in table for flag in quoted(cells[0])} == flags

    source = "".join(file.read_text() for file in REPOSITORY.glob("src/*.rs"))
    read = set(re.findall(r'"(NUNATAK_\w+)"', source))
    listed = {variable for cells in table for variable in quoted(cells[1])}
    assert listed <= read
    assert read - listed <= set(quoted(REFERENCE))


def commands(*path):
    usage = nunatak(*path, "--help").stdout
    listed = re.search(r"^Commands:\n((?: .*\n)+)", usage, re.MULTILINE)
    if not listed:
        assert "Example" in usage, path
        yield " ".join(path)
    for name in re.findall(r"^  (?!help )(\S+)", listed[1] if listed else "", re.MULTILINE):
        yield from commands(*path, name)


def test_the_commands_are_those_of_the_binary():
    usages = [usage for cells in rows(REFERENCE, "`nunatak ...`") for usage in quoted(cells[0])]
    documented = {re.match(r"[a-z-]+( [a-z][a-z-]+(?!\S))?", usage)[0] for usage in usages}
    assert documented | {"serve"} == set(commands())


def test_what_a_data_folder_holds_is_documented(server):
    documented = {name.rstrip("/") for cells in rows(REFERENCE, "Entry") for name in quoted(cells[0])}
    assert {"meta", "catalog"} <= {entry.name for entry in server.data_dir.iterdir()} <= documented
