import re
import socket

import pytest

PROMISED = [
    "serve",
    *(f"table {name}" for name in ("list", "show", "history", "rollback", "maintain")),
    *(f"user {name}" for name in ("add", "list", "remove", "policy", "add-key", "remove-key")),
    *(f"kms {name}" for name in ("add", "list")),
]


def help_texts(run, *command):
    """Each command below `command`, and `command` itself, with its help."""
    result = run(*command, "--help")
    assert result.returncode == 0, result.stderr
    yield " ".join(command), result.stdout
    section = result.stdout.partition("Commands:\n")[2].partition("\n\n")[0]
    for name in re.findall(r"^  (\S+)", section, re.MULTILINE):
        if name != "help":
            yield from help_texts(run, *command, name)


def test_the_help_of_every_command_has_an_example_of_it(run):
    texts = dict(help_texts(run))
    assert set(PROMISED) <= texts.keys()
    lacking = [name for name, text in texts.items() if f"nunatak {name}" not in text.partition("Example")[2]]
    assert lacking == []


@pytest.mark.parametrize(
    "command",
    [("table", "show", "absent.absent.absent"), ("user", "remove", "absent"), ("absent",)],
    ids=" ".join,
)
def test_a_failure_names_its_cause_on_standard_error(server, command):
    result = server.cli(*command, check=False)
    assert result.returncode != 0
    assert ("absent" in result.stderr, result.stdout) == (True, "")


def test_a_server_that_is_not_running_is_named(server, run):
    # Bound but not listening, so the port is ours and refuses connections.
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        result = run("user", "list", env=server.env | {"NUNATAK_URL": url})
    assert result.returncode != 0
    assert url in result.stderr
