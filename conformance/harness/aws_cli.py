"""The `aws` command, pointed at a server."""

import json
import subprocess
from pathlib import Path
from typing import Any

from harness.server import Server
from harness.tools import program


def aws(server: Server, *args: str | Path) -> Any:
    """Runs `aws ARGS` and returns the JSON that it prints, if any."""
    command = [program("aws"), "--endpoint-url", server.url, "--output", "json", *args]
    result = subprocess.run(command, env=server.client_env(), capture_output=True, text=True)
    if result.returncode != 0:
        raise RuntimeError(f"aws {args} exited with {result.returncode}: {result.stderr}")
    return json.loads(result.stdout) if result.stdout.strip() else None
