"""One `nunatak serve` process on a loopback port, and clients pointed at it."""

import json
import secrets
import socket
import subprocess
from pathlib import Path
from typing import Any, Self

import boto3
import requests
from botocore.config import Config

from harness.certificates import issue_for_loopback
from harness.environment import REGION, isolated_environment
from harness.tools import nunatak_binary
from harness.waiting import wait_until

START_TIMEOUT = 60
STOP_TIMEOUT = 60
COMMAND_TIMEOUT = 240


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


class Server:
    """Keeps its data, log and configuration under `root`. `config` is the text of a TOML file."""

    def __init__(
        self, root: Path, *, env: dict[str, str] | None = None, config: str | None = None, tls: bool = False
    ) -> None:
        root.mkdir(parents=True, exist_ok=True)
        self.root = root
        self.data_dir = root / "data"
        self.port = free_port()
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        self.env = {
            "NUNATAK_ACCESS_KEY": secrets.token_hex(10).upper(),
            "NUNATAK_SECRET_KEY": secrets.token_hex(20),
        } | (env or {})
        self.access_key = self.env["NUNATAK_ACCESS_KEY"]
        self.secret_key = self.env["NUNATAK_SECRET_KEY"]
        self.ca_file: Path | None = None
        self._config = config or ""
        if tls:
            pem = issue_for_loopback(root)
            self.ca_file = pem.authority
            self._config += f'\n[tls]\ncert = "{pem.certificate}"\nkey = "{pem.key}"\n'
        self._log_file = root / "server.log"
        self._process: subprocess.Popen[bytes] | None = None
        self._boto3 = boto3.session.Session(region_name=REGION)

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_exception: object) -> None:
        self.stop()

    @property
    def pid(self) -> int:
        if self._process is None:
            raise RuntimeError("the server is not running")
        return self._process.pid

    def start(self) -> None:
        """Returns once the health route answers."""
        if self._process is not None:
            raise RuntimeError("the server is already running")
        command = [str(nunatak_binary()), "serve", "--data", str(self.data_dir)]
        command += ["--listen", f"127.0.0.1:{self.port}"]
        if self._config:
            config_file = self.root / "nunatak.toml"
            config_file.write_text(self._config)
            command += ["--config", str(config_file)]
        with self._log_file.open("ab") as log:
            process = subprocess.Popen(
                command,
                env=isolated_environment() | self.env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self._process = process
        try:
            wait_until(lambda: self._is_healthy(process), "the server", timeout=START_TIMEOUT, interval=0.01)
        except BaseException:
            self.kill()
            raise

    def stop(self) -> None:
        """Sends SIGTERM. Any exit status but 0 is an error, so a crash during a test is noticed."""
        process = self._process
        if process is None:
            return
        process.terminate()
        try:
            status = process.wait(STOP_TIMEOUT)
        finally:
            self.kill()
        if status != 0:
            raise self._exit_error(status)

    def kill(self) -> None:
        """`kill -9`."""
        if self._process is not None:
            self._process.kill()
            self._process.wait()
            self._process = None

    def restart(self) -> None:
        """Stops the server if it runs, then starts it on the same port and data."""
        self.stop()
        self.start()

    def log_text(self) -> str:
        """Standard output and standard error of every run so far."""
        return self._log_file.read_text(errors="replace")

    def client(
        self,
        service: str,
        *,
        access_key: str | None = None,
        secret_key: str | None = None,
        session_token: str | None = None,
        **botocore_config: Any,
    ) -> Any:
        """A boto3 client, by default the root user's. Retries are off: they would hide a server's fault."""
        return self._boto3.client(
            service,
            endpoint_url=self.url,
            aws_access_key_id=access_key or self.access_key,
            aws_secret_access_key=secret_key or self.secret_key,
            aws_session_token=session_token,
            verify=str(self.ca_file) if self.ca_file else None,
            config=Config(**{"retries": {"total_max_attempts": 1}, **botocore_config}),
        )

    def client_env(self) -> dict[str, str]:
        """The whole environment for a command-line client that reads AWS's variables."""
        env = isolated_environment() | {
            "AWS_ACCESS_KEY_ID": self.access_key,
            "AWS_SECRET_ACCESS_KEY": self.secret_key,
            "AWS_ENDPOINT_URL": self.url,
        }
        if self.ca_file:
            env |= {"AWS_CA_BUNDLE": str(self.ca_file), "SSL_CERT_FILE": str(self.ca_file)}
        return env

    def cli(self, *args: str | Path, check: bool = True) -> subprocess.CompletedProcess[str]:
        """Runs `nunatak ARGS` as the root user."""
        env = self.client_env() | {
            "NUNATAK_URL": self.url,
            "NUNATAK_ACCESS_KEY": self.access_key,
            "NUNATAK_SECRET_KEY": self.secret_key,
        }
        result = subprocess.run(
            [nunatak_binary(), *args], env=env, capture_output=True, text=True, timeout=COMMAND_TIMEOUT
        )
        if check and result.returncode != 0:
            raise RuntimeError(f"nunatak {args} exited with {result.returncode}: {result.stderr}")
        return result

    def cli_json(self, *args: str | Path) -> Any:
        """Runs `nunatak ARGS --json` and parses what it prints."""
        flag = () if "--json" in args else ("--json",)
        return json.loads(self.cli(*args, *flag).stdout)

    def _is_healthy(self, process: subprocess.Popen[bytes]) -> bool:
        if (status := process.poll()) is not None:
            raise self._exit_error(status)
        verify = str(self.ca_file) if self.ca_file else True
        try:
            return requests.get(f"{self.url}/_nunatak/health", verify=verify, timeout=START_TIMEOUT).ok
        except requests.ConnectionError:
            return False

    def _exit_error(self, status: int) -> RuntimeError:
        return RuntimeError(f"the server exited with {status}:\n{self.log_text()[-4000:]}")
