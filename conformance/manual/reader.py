"""Types a page's blocks into a shell, Python and the SQL engines, as someone who follows it would."""

import contextlib
import io
import os
import re
import subprocess
from collections.abc import Callable
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from typing import Any
from unittest import mock

from harness.server import COMMAND_TIMEOUT, Server
from harness.tools import nunatak_binary
from manual.pages import Block, blocks

ADDRESS = "127.0.0.1:9000"
SNAPSHOT_ID = "4207331989172233645"
COMMANDS = ("sh", "python", "sql")
# `spark-sql` only notes its options, for the one session that a process can have.
SHELL_SETUP = """set -euo pipefail
duckdb() { command duckdb -bail -init "$HOME/.duckdb-setup" "$@"; }
spark-sql() { printf '%s\\n' "$@" > "$HOME/.spark-options"; }
"""


def is_run(block: Block) -> bool:
    language, *marks = block.kind.split() or [""]
    return language in COMMANDS and "no-run" not in marks


class Reader:
    """Works in `home`, which stands for a checkout, with the variables that the quick start sets."""

    def __init__(self, server: Server, home: Path) -> None:
        self.server = server
        self.home = home
        self.env = server.client_env() | {
            "HOME": str(home),
            "PWD": str(home),
            "NUNATAK_URL": server.url,
            "NUNATAK_ACCESS_KEY": server.access_key,
            "NUNATAK_SECRET_KEY": server.secret_key,
        }
        self.stand_ins: dict[str, Callable[[], object]] = {ADDRESS: lambda: f"127.0.0.1:{server.port}"}
        """What the reader writes in place of a page's examples of addresses, paths and ids."""
        self.runners: dict[str, Callable[[str], str]] = {
            "sh": self.shell,
            "python": self.python,
            "sql duckdb": self.duckdb,
        }
        self._python_names: dict[str, Any] = {}
        self._attachments: list[str] = []

        programs = home / "target/release"
        programs.mkdir(parents=True)
        (programs / "nunatak").symlink_to(nunatak_binary())
        self.env["PATH"] = f"{programs}{os.pathsep}{self.env['PATH']}"
        (home / ".duckdb-setup").write_text(_duckdb_setup(server))

    def follow(self, page: str) -> str:
        """Runs the page from top to bottom, and gives what its last block printed."""
        printed = ""
        for block in blocks(page):
            try:
                if block.kind == "text output":
                    _expect(block.text, printed)
                elif is_run(block):
                    printed = self.runners[block.kind](self._adapted(block.text))
            except Exception as error:
                error.add_note(f"in the block at {block.place}")
                raise
        return printed

    def shell(self, script: str) -> str:
        result = self._run("bash", "-c", f'{SHELL_SETUP}set -a\n{script}\nenv -0 > "$HOME/.variables"')
        variables = (self.home / ".variables").read_text().rstrip("\0").split("\0")
        self.env = dict(variable.split("=", 1) for variable in variables)
        return result

    def python(self, code: str) -> str:
        with (
            mock.patch.dict(os.environ, self.env, clear=True),
            # It would keep the keys of the first server that it met.
            mock.patch("boto3.DEFAULT_SESSION", None),
            contextlib.chdir(self.env["PWD"]),
            contextlib.redirect_stdout(io.StringIO()) as printed,
        ):
            exec(code, self._python_names)
        return printed.getvalue()

    def duckdb(self, statements: str) -> str:
        script = "\n".join([*self._attachments, statements])
        self._attachments += re.findall(r"^ATTACH [^;]+;", statements, re.MULTILINE)
        return self._run("bash", "-c", f"{SHELL_SETUP}duckdb -list -noheader -separator ' '", stdin=script)

    def spark_settings(self) -> dict[str, str]:
        """The `--conf` options of the last `spark-sql` command, if there was one."""
        file = self.home / ".spark-options"
        words = file.read_text().splitlines() if file.exists() else []
        options = zip(words[::2], words[1::2], strict=True)
        return dict(setting.split("=", 1) for flag, setting in options if flag == "--conf")

    def _adapted(self, text: str) -> str:
        for example, stand_in in self.stand_ins.items():
            if example in text:
                text = text.replace(example, str(stand_in()))
        if elsewhere := re.search(r"https?://(?!127\.0\.0\.1:)\S+|ambient_credentials", text):
            raise ValueError(f"{elsewhere[0]} would leave this machine: give it a stand-in")
        return text

    def _run(self, *command: str, stdin: str = "") -> str:
        result = subprocess.run(
            command,
            input=stdin,
            cwd=self.env["PWD"],
            env=self.env,
            capture_output=True,
            text=True,
            timeout=COMMAND_TIMEOUT,
        )
        if result.returncode != 0:
            raise RuntimeError(f"exit status {result.returncode}:\n{result.stdout}{result.stderr}")
        return result.stdout


def statement_runner(run: Callable[[str], list[tuple[Any, ...]]]) -> Callable[[str], str]:
    """Adapts an engine that takes one statement at a time."""

    def run_all(text: str) -> str:
        statements = re.sub(r"^--.*", "", text, flags=re.MULTILINE).split(";")
        rows = [row for statement in statements if statement.strip() for row in run(statement)]
        return "\n".join(" ".join(map(str, row)) for row in rows)

    return run_all


def _duckdb_setup(server: Server) -> str:
    """A user's DuckDB downloads its extensions. This one must reach nothing but the server."""
    lines = ["SET autoinstall_known_extensions = false;"]
    for name in ("httpfs", "avro", "iceberg"):
        folder = files(f"duckdb_extension_{name}") / "extensions" / f"v{version('duckdb')}"
        lines.append(f"LOAD '{folder}/{name}.duckdb_extension';")
    return "\n".join([*lines, f"SET s3_endpoint = '127.0.0.1:{server.port}';"])


def _expect(expected: str, printed: str) -> None:
    if missing := set(expected.splitlines()) - set(printed.splitlines()):
        raise AssertionError(f"the page promises {sorted(missing)}, and the output was:\n{printed}")
