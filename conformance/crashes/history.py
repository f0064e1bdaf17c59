"""Operations on registers, and the verdict of the checker in `checker/`."""

import json
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from harness.tools import program

# The value of a key that is absent, and of a table with no snapshot.
EMPTY = ""


@dataclass
class Operation:
    """A swap writes only if the register holds `expected`. The times are in nanoseconds."""

    register: str
    kind: Literal["read", "write", "swap"]
    value: str
    start: int
    end: int = 0
    expected: str = EMPTY
    outcome: Literal["ok", "refused", "unknown"] = "unknown"


def rejected(history: Sequence[Operation]) -> dict[str, str]:
    """The registers that are not shown to be linearizable, each with `Illegal` or `Unknown`."""
    text = json.dumps([vars(operation) for operation in history])
    done = subprocess.run(
        [program("history-checker")], input=text, stdout=subprocess.PIPE, text=True, check=True
    )
    return {name: verdict for name, verdict in json.loads(done.stdout).items() if verdict != "Ok"}
