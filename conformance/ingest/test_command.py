"""`nunatak ingest`: its flags, its output and its failures."""

import json
from datetime import date

import pytest

from ingest.target import counts, delete, names_place, put


def ingest(table, body, *flags):
    result = table.run("-", *flags, "--json", stdin=body)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


@pytest.mark.parametrize("command", [["ingest"], ["table", "publish"]], ids=" ".join)
def test_help_has_an_example(server, command):
    assert f"nunatak {' '.join(command)}" in server.cli(*command, "--help").stdout.partition("Example")[2]


def test_a_load_ends_with_a_summary(table):
    result = table.run("-", stdin=[{"id": number} for number in range(137)])
    assert result.returncode == 0, result.stderr
    assert table.full_name in result.stdout.decode()
    assert "137" in result.stdout.decode().replace(table.full_name, "")


def test_the_flags_for_csv_reach_the_server_as_text(table):
    text = "shop&year&till&page\nid&city&price&day\n1&Москва&1.234&01/02/2024\n2&n+a=?%20&2&03/04/2024\n"
    flags = ["--format", "csv", "--delimiter", "&", "--encoding", "windows-1251", "--decimal", ","]
    flags += ["--date-order", "dmy", "--header", "2", "--null", "n+a=?%20"]
    ingest(table, text.encode("windows-1251"), *flags)
    assert table.tuples() == [(1, "Москва", 1234, date(2024, 2, 1)), (2, None, 2, date(2024, 4, 3))]


def test_the_flags_for_a_new_table(table):
    flags = ["--schema", "id long not null, tags list<string>, ts timestamp", "--partition-by", "id, day(ts)"]
    assert ingest(table, b"", *flags, "--dry-run")["dry_run"]
    assert not table.exists()
    assert ingest(table, b"", *flags)["created"]
    assert table.types() == {"id": "long", "tags": "list<string>", "ts": "timestamp"}
    assert table.required() == ["id"]
    assert [str(field.transform) for field in table.iceberg().spec().fields] == ["identity", "day"]


def test_the_flags_for_modes_and_branches(table):
    flags = ["--key", "id,name", "--cursor", "version", "--delete-column", "gone"]
    first = [put(1, 2, "a"), put(1, 1, "a"), put(1, 1, "b"), delete(2, 1) | {"name": "a"}]
    assert counts(ingest(table, first, *flags)) == {"inserted": 2, "stale": 2}

    flags = ["--mode", "overwrite", "--branch", "staging", "--idempotency-key", table.name]
    assert [ingest(table, "id,version,name\n3,1,c\n", *flags)["replayed"] for _ in range(2)] == [False, True]
    assert (table.tuples(), table.tuples("staging")) == ([(1, 1, "b"), (1, 2, "a")], [(3, 1, "c")])


def test_a_refusal_goes_to_standard_error(new_table):
    table = new_table({"id": "long", "amount": "long"})
    result = table.run("-", "--json", stdin="id,amount\n1,5\n2,many\n")
    assert (result.returncode, result.stdout) == (1, b"")
    assert names_place(result.stderr.decode(), "amount", 3), result.stderr


def test_a_refusal_that_comes_before_a_large_body_is_sent_is_still_shown(table):
    table.full_name = "no-such-lake.sales.events"
    result = table.run("-", stdin=b"id\n" + b"1\n" * 10_000_000)
    assert result.returncode == 1
    assert b"no-such-lake" in result.stderr.replace(table.url.encode(), b""), result.stderr


@pytest.mark.parametrize("name", ["missing.csv", "."], ids=["missing", "folder"])
def test_a_file_that_cannot_be_read_is_named_and_overwrites_nothing(table, tmp_path, name):
    table.post([{"id": 1}])
    with table.unchanged():
        result = table.run(tmp_path / name, "--mode", "overwrite")
    assert (result.returncode, str(tmp_path / name) in result.stderr.decode()) == (1, True), result.stderr
