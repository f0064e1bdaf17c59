"""The commands that change a table need more than the right to read it."""

import pytest

from harness.protocols import Caller
from maintenance.table import Table
from wire.policies import allow

READ = allow(["s3tables:Get*", "s3tables:List*"])
EVERYTHING = allow("s3tables:*")


@pytest.mark.parametrize(
    "command",
    [["erase", "--where", "id = 1"], ["tag", "audit"], ["pause"], ["resume"], ["undrop"], ["purge"]],
    ids=lambda command: command[0],
)
def test_a_reader_is_refused_and_a_writer_is_not(lake, add_user, command):
    def run(statement):
        user = add_user(statement)
        server = Caller(lake, user.access_key, user.secret_key).server
        return server.cli("table", command[0], table.full_name, *command[1:], check=False)

    def state():
        shown = table.attempt("show").stdout
        return lake.stored_under(location), shown, lake.server.cli_json("table", "dropped")

    table = Table.create(lake)
    table.append_ids(1)
    location = table.location
    if command[0] in ("undrop", "purge"):
        lake.catalog.purge_table("sales.events")
    before = state()

    refused = run(READ)
    assert (refused.returncode, "s3tables:" in refused.stderr, state()) == (1, True, before), refused.stderr
    allowed = run(EVERYTHING)
    assert allowed.returncode == 0, allowed.stderr


def test_another_account_does_not_see_dropped_tables(lake, add_user):
    Table.create(lake)
    lake.catalog.purge_table("sales.events")
    user = add_user(flags=["--own-account"])
    assert Caller(lake, user.access_key, user.secret_key).server.cli_json("table", "dropped") == []
