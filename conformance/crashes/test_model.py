"""The model of the disk is as harsh as it claims, and its reader passes over no change."""

from pathlib import Path
from random import Random

import pytest

from crashes.calls import escape
from crashes.disk import Disk, Luck
from crashes.interpreter import Interpreter, UnknownCall

FILE, FOLDER = f"3<{escape('/top/a')}>", f"4<{escape('/top')}>"
CREATE = f'7 openat(AT_FDCWD<{escape("/")}>, "{escape("/top/a")}", O_RDWR|O_CREAT, 0666) = {FILE}'
SYNC_FILE = f"7 fdatasync({FILE}) = 0"
SYNC_FOLDER = [f'7 open("{escape("/top")}", O_RDONLY) = {FOLDER}', f"7 fsync({FOLDER}) = 0"]


def write(text, thread=7):
    return f'{thread} write({FILE}, "{escape(text)}", {len(text)}) = {len(text)}'


def outcomes(tmp_path, lines):
    """What the file can hold after a cut at the end. None means that it is gone."""
    interpreter = Interpreter(Path("/top"))
    interpreter.read(lines)
    disk = Disk(interpreter.trace)
    disk.play_to(len(interpreter.trace.events))
    for seed in range(200):
        disk.cut(Luck(Random(seed), 0.5), tmp_path / str(seed))
    files = [folder / "a" for folder in tmp_path.iterdir()]
    return {file.read_text() if file.exists() else None for file in files}


def test_a_synced_file_can_vanish_with_its_unsynced_name(tmp_path):
    assert outcomes(tmp_path, [CREATE, write("x"), SYNC_FILE]) == {"x", None}


def test_what_is_synced_stays(tmp_path):
    assert outcomes(tmp_path, [CREATE, write("x"), SYNC_FILE, *SYNC_FOLDER]) == {"x"}


def test_a_sync_does_not_cover_a_write_that_came_after_its_start(tmp_path):
    racing = [f"7 fdatasync({FILE} <unfinished ...>", write("y", thread=8), "7 <... fdatasync resumed>) = 0"]
    assert outcomes(tmp_path, [CREATE, *SYNC_FOLDER, write("x"), *racing]) == {"x", "xy", "x\0"}


def test_a_later_sector_can_land_without_an_earlier_one(tmp_path):
    assert "\0" * 512 + "x" * 512 in outcomes(tmp_path, [CREATE, *SYNC_FOLDER, write("x" * 1024)])


def quoted(path):
    return f'"{escape(path)}"'


def paths_after(lines):
    interpreter = Interpreter(Path("/top"))
    interpreter.read(lines)
    return set(interpreter.trace.paths.values())


@pytest.mark.parametrize("ends", [(7, 8), (8, 7)])
def test_a_folder_can_be_used_before_its_making_is_seen_to_end(ends):
    lines = [
        f"7 mkdir({quoted('/top/a')}, 0777 <unfinished ...>",
        f"8 mkdir({quoted('/top/a/b')}, 0777 <unfinished ...>",
        f"9 mkdir({quoted('/top/a/b/c')}, 0777) = 0",
        *(f"{thread} <... mkdir resumed>) = 0" for thread in ends),
    ]
    assert paths_after(lines) == {".", "a", "a/b", "a/b/c"}


def test_a_file_can_be_removed_before_its_opening_is_seen_to_end(tmp_path):
    racing = [
        f"8 open({quoted('/top/a')}, O_RDONLY <unfinished ...>",
        f"7 unlink({quoted('/top/a')}) = 0",
        f"8 <... open resumed>) = 5<{escape('/top/a')}>",
    ]
    assert outcomes(tmp_path, [CREATE, *racing, *SYNC_FOLDER]) == {None}


@pytest.mark.parametrize(("has_seen_it", "expected"), [(True, {""}), (False, {"", None})])
def test_a_sync_covers_an_unfinished_creation_only_once_its_name_was_seen(tmp_path, has_seen_it, expected):
    started, _, result = CREATE.replace("7", "8", 1).rpartition(") = ")
    seen = [f"7 mkdir({quoted('/top/a')}, 0777) = -1 EEXIST (File exists)"] if has_seen_it else []
    lines = [f"{started} <unfinished ...>", *seen, *SYNC_FOLDER, f"8 <... openat resumed>) = {result}"]
    assert outcomes(tmp_path, lines) == expected


@pytest.mark.parametrize(
    "line",
    [
        f"7 mmap(NULL, 4096, PROT_READ|PROT_WRITE, MAP_SHARED, {FILE}, 0) = 0x7f0000000000",
        f"7 copy_file_range(5<{escape('/elsewhere')}>, NULL, {FILE}, NULL, 10, 0) = 10",
        f"7 fallocate({FILE}, FALLOC_FL_KEEP_SIZE|FALLOC_FL_PUNCH_HOLE, 0, 10) = 0",
        f'7 truncate("{escape("/top/a")}", 0) = 0',
        "7 io_uring_setup(8, {flags=0}) = 5",
    ],
    ids=lambda line: line.split()[1].partition("(")[0],
)
def test_a_call_that_the_model_does_not_cover_is_refused(line):
    with pytest.raises(UnknownCall):
        Interpreter(Path("/top")).read([CREATE, line])
