"""Records a server's life from its first start: writes, kills, and the recoveries from them."""

import pickle
import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from random import Random

from crashes import calls
from crashes.disk import Disk, Luck
from crashes.events import Answer, Trace
from crashes.interpreter import Interpreter
from crashes.strace import TracedServer
from crashes.workload import BUSY_CONFIG, BUSY_ENV, Workload


@dataclass
class Recording:
    trace: Trace
    workload: Workload

    def save(self, path: Path) -> None:
        with path.open("wb") as file:
            pickle.dump(self, file)

    @staticmethod
    def load(path: Path) -> "Recording":
        with path.open("rb") as file:
            recording: Recording = pickle.load(file)
        return recording


def record(folder: Path, workload: Workload, lives: list[Callable[[], bool]], pause: float) -> Recording:
    """Each life of the server ends in a kill, once its condition holds."""
    server = TracedServer(folder, calls.OPTIONS, config=BUSY_CONFIG, env=BUSY_ENV)
    top = server.root / "disk"
    top.mkdir()
    server.data_dir = top / "data"
    interpreter = Interpreter(top)
    for number, is_over in enumerate(lives):
        server.start()
        try:
            if number == 0:
                workload.prepare(server)
            else:
                workload.settle(server)
            with workload.running(server, pause) as wait_for:
                wait_for(is_over)
                server.kill_between_calls()
        finally:
            server.kill()
        with server.trace.open() as lines:
            interpreter.read(lines)
        server.trace.unlink()
    _require_the_same_files(interpreter.trace, top)
    _require_every_answer(interpreter.trace, workload)
    return Recording(interpreter.trace, workload)


def _require_the_same_files(trace: Trace, real: Path) -> None:
    """With nothing lost, the model must come to the very bytes that the server left."""
    disk, modelled = Disk(trace), real.with_name("modelled")
    disk.play_to(len(trace.events))
    disk.cut(Luck(Random(0), 1), modelled)
    compared = subprocess.run(
        ["diff", "--recursive", "--brief", real, modelled], capture_output=True, text=True
    )
    if compared.returncode != 0:
        raise AssertionError(f"the model has missed a change:\n{compared.stdout}{compared.stderr}")
    shutil.rmtree(real)
    shutil.rmtree(modelled)


def _require_every_answer(trace: Trace, workload: Workload) -> None:
    received = {fact.answer for subject in workload.subjects for fact in subject.facts if fact.answer}
    if missing := received - {event.request_id for event in trace.events if isinstance(event, Answer)}:
        raise AssertionError(f"{len(missing)} answers are not in the trace")
