"""A PostgreSQL server on loopback, with a fresh password and its default durability."""

import os
import pwd
import secrets
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path
from typing import Any, Self

from harness.server import free_port
from harness.tools import TOOLS
from harness.waiting import wait_until

TIMEOUT = 60
USER = "nunatak"


def _programs() -> Path:
    folders = [TOOLS / "postgres/bin", *sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)]
    if pg_config := shutil.which("pg_config"):
        folders.append(
            Path(subprocess.run([pg_config, "--bindir"], capture_output=True).stdout.decode().strip())
        )
    for folder in folders:
        if (folder / "initdb").is_file():
            return folder
    raise FileNotFoundError("PostgreSQL is not installed: run scripts/setup-clients")


class Postgres:
    """Keeps its log in `folder`, and its data too unless the tests run as root."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.port = free_port()
        self.password = secrets.token_hex(16)
        self._programs = _programs()
        self._log_file = folder / "postgres.log"
        self._process: subprocess.Popen[bytes] | None = None
        # PostgreSQL refuses to run as root, and no other user can enter root's temporary folders.
        self._owner = pwd.getpwnam("nobody") if os.geteuid() == 0 else None
        self._home = Path(tempfile.mkdtemp(prefix="postgres-", dir=None if self._owner else folder))

    def __enter__(self) -> Self:
        try:
            self._initialise()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_exception: object) -> None:
        self.crash()
        shutil.rmtree(self._home)

    @property
    def pid(self) -> int:
        if self._process is None:
            raise RuntimeError("PostgreSQL is not running")
        return self._process.pid

    def url(self, database: str) -> str:
        return f"postgres://{USER}:{self.password}@127.0.0.1:{self.port}/{database}"

    def new_database(self) -> str:
        """The URL of an empty database."""
        name = f"lake_{secrets.token_hex(6)}"
        self.sql(self.url("postgres"), f"CREATE DATABASE {name}")
        return self.url(name)

    def sql(self, url: str, statement: str) -> str:
        """The rows, one a line, with `|` between the columns."""
        return self._run("psql", "--no-psqlrc", "--no-align", "--tuples-only", "--command", statement, url)

    def copy_database(self, source: str, target: str) -> None:
        """As a backup and its restore do."""
        self._run("pg_dump", "--format=custom", "--file=lake.dump", source)
        self._run("pg_restore", "--exit-on-error", "--dbname", target, "lake.dump")

    def start(self) -> None:
        """Returns once it accepts queries."""
        if self._process is not None:
            raise RuntimeError("PostgreSQL is already running")
        command = [str(self._programs / "postgres"), "-D", "data", "-h", "127.0.0.1", "-p", str(self.port)]
        command += ["--unix_socket_directories=", "--max_connections=300"]
        with self._log_file.open("ab") as log:
            process = subprocess.Popen(command, stdout=log, stderr=log, **self._setting())
        self._process = process
        wait_until(lambda: self._is_ready(process), "PostgreSQL", timeout=TIMEOUT, interval=0.02)

    def stop(self) -> None:
        """A fast shutdown, which ends every connection."""
        self._end(signal.SIGINT)

    def crash(self) -> None:
        """An immediate shutdown. The next start replays the log."""
        self._end(signal.SIGQUIT)

    def restart(self) -> None:
        self.stop()
        self.start()

    def log_text(self) -> str:
        return self._log_file.read_text(errors="replace")

    def _end(self, how: signal.Signals) -> None:
        if self._process is not None:
            self._process.send_signal(how)
            self._process.wait(TIMEOUT)
            self._process = None

    def _initialise(self) -> None:
        (self._home / "password").write_text(self.password)
        if self._owner:
            for path in (self._home, self._home / "password"):
                os.chown(path, self._owner.pw_uid, self._owner.pw_gid)
        login = ["--username", USER, "--pwfile", "password", "--auth", "scram-sha-256"]
        self._run("initdb", "--pgdata", "data", "--encoding", "UTF8", "--no-locale", "--no-sync", *login)

    def _setting(self) -> dict[str, Any]:
        """No `PG...` variable is inherited, so none can point a program at another server."""
        setting: dict[str, Any] = {
            "cwd": self._home,
            "env": {"PATH": os.defpath},
            "stdin": subprocess.DEVNULL,
        }
        if self._owner:
            setting |= {"user": self._owner.pw_uid, "group": self._owner.pw_gid, "extra_groups": []}
        return setting

    def _run(self, program: str, *arguments: str) -> str:
        command = [str(self._programs / program), *arguments]
        result = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT, **self._setting())
        if result.returncode != 0:
            raise RuntimeError(f"{program} exited with {result.returncode}: {result.stderr}")
        return str(result.stdout).strip()

    def _is_ready(self, process: subprocess.Popen[bytes]) -> bool:
        if process.poll() is not None:
            raise RuntimeError(f"PostgreSQL exited with {process.returncode}:\n{self.log_text()[-4000:]}")
        try:
            return self.sql(self.url("postgres"), "SELECT 1") == "1"
        except RuntimeError:
            return False
