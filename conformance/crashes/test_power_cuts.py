"""Power cuts beneath fjall, sled, the body files and the tiers' folders."""

import os
import random
from itertools import islice
from pathlib import Path

import pytest

from crashes.power_cuts import failures, kind_of
from crashes.recording import Recording, record
from crashes.workload import Workload
from wire.objects import MIB

# fjall starts a new journal after 64 MiB, and must then flush everything before it deletes the old one.
BULK_BYTES = 200 * MIB


def seeds(count):
    first = random.getrandbits(32)
    return range(first, first + count)


def kinds_in(recording):
    return {kind_of(path) for path in recording.trace.paths.values()}


def require_no_failure(recording, chosen, folder):
    found = list(islice(failures(recording, chosen, folder), 50))
    if found:
        recording.save(folder / "recording")
        again = f"CUT_RECORDING={folder / 'recording'} CUT_SEED={found[0].seed} pytest -m long -k recorded"
        pytest.fail("\n".join([*map(str, found), f"To repeat one: {again} {__file__}"]), pytrace=False)
    changes, events = recording.workload.acknowledged, len(recording.trace.events)
    print(f"{len(chosen)} cuts among {events} events and {changes} acknowledged changes")


def record_mixed_load(folder, lives, changes):
    workload = Workload(random.getrandbits(32))

    def has_done_everything():
        compacted = any(table.compactions for table in workload.tables)
        return compacted and workload.acknowledged >= lives * changes

    early = [lambda n=n: workload.acknowledged >= n * changes for n in range(1, lives)]
    recording = record(folder, workload, [*early, has_done_everything], pause=0.02)
    assert "data/catalog/blobs/*" in kinds_in(recording)
    return recording


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    return record_mixed_load(tmp_path_factory.mktemp("recording"), lives=2, changes=80)


def test_a_few_cuts_lose_nothing(recording, tmp_path):
    require_no_failure(recording, seeds(40), tmp_path)


@pytest.mark.parametrize(
    "files",
    [
        pytest.param(r"data/meta/\d+\.jnl", id="fjall's journal"),
        pytest.param(r"data/catalog/db", id="sled's log"),
        pytest.param(r"data/catalog/blobs/\d+", id="sled's side files"),
        pytest.param(r"data/bodies/.*", id="bodies"),
    ],
)
def test_missing_syncs_are_caught(recording, tmp_path, files):
    """The same cut must pass with the syncs, or the failure would prove nothing."""
    # An early cut has little to lose.
    middle = len(recording.trace.events) // 2
    caught = failures(recording, seeds(600), tmp_path / "without", drop_syncs_of=files, earliest=middle)
    assert any(not list(failures(recording, [each.seed], tmp_path / "with")) for each in caught)


@pytest.mark.long
@pytest.mark.timeout(0)
def test_many_cuts_lose_nothing(tmp_path):
    recording = record_mixed_load(tmp_path / "server", lives=6, changes=300)
    assert any(Path(path).match("infrequent/*/*.0") for path in recording.trace.paths.values())
    require_no_failure(recording, seeds(int(os.environ.get("CUTS", "1000"))), tmp_path)


@pytest.mark.long
@pytest.mark.timeout(0)
def test_cuts_while_fjall_flushes_and_changes_journals_lose_nothing(tmp_path):
    workload = Workload(random.getrandbits(32), bulk=True)

    def written():
        return sum(each.acknowledged * each.sizes.start for each in workload.bulk)

    lives = [lambda n=n: written() >= BULK_BYTES * n / 3 for n in (1, 2, 3)]
    recording = record(tmp_path / "server", workload, lives, pause=0.1)
    assert "data/meta/2.jnl" in recording.trace.paths.values()
    assert "data/meta/keyspaces/*/blobs/*" in kinds_in(recording)
    require_no_failure(recording, seeds(int(os.environ.get("BULK_CUTS", "200"))), tmp_path)


@pytest.mark.long
@pytest.mark.skipif("CUT_RECORDING" not in os.environ, reason="repeats a failure, given CUT_RECORDING")
def test_a_recorded_cut(tmp_path):
    recording = Recording.load(Path(os.environ["CUT_RECORDING"]))
    require_no_failure(recording, [int(os.environ["CUT_SEED"])], tmp_path)
