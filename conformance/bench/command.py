"""What the benchmark commands share: their arguments, their failures and their throwaway servers."""

import argparse
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from bench.errors import BenchError
from harness.environment import isolate_this_process
from harness.server import Server
from harness.tools import TOOLS

ONLY_ON_COMMAND = '[maintenance]\nquiet = "24h"'


def parser_for(script: str, description: str | None, example: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog=f"scripts/{script}",
        description=description,
        epilog=f"Example: scripts/{script} {example}",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    parser.add_argument("--dir", type=Path, default=TOOLS / "bench", help="a folder on the disk to measure")
    return parser


def run(script: str, options: argparse.Namespace, main: Callable[[argparse.Namespace], None]) -> None:
    isolate_this_process()
    try:
        options.dir.mkdir(parents=True, exist_ok=True)
        main(options)
    except (BenchError, FileNotFoundError, TimeoutError) as error:
        sys.exit(f"{script}: {error}")


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    with TemporaryDirectory(dir=parent) as name:
        yield Path(name).resolve()


@contextmanager
def running(server: Server) -> Iterator[Server]:
    """A failure comes with the end of the server's log."""
    with server:
        try:
            yield server
        except BenchError as error:
            raise BenchError(f"{error}\nThe server's log ends:\n{server.log_text()[-2000:]}") from error


@contextmanager
def temporary_server(parent: Path, config: str | None = None) -> Iterator[Server]:
    with scratch_folder(parent) as root, running(Server(root, config=config)) as server:
        yield server
