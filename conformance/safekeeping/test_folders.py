import tarfile

import pytest

from safekeeping.contents import verify
from safekeeping.write_folder import FOLDERS


def test_the_folder_of_every_release_opens(start, tmp_path):
    archives = sorted(FOLDERS.glob("*.tar.xz"))
    assert archives
    for packed in archives:
        with tarfile.open(packed) as archive:
            archive.extractall(tmp_path / packed.name, filter="data")
        server = start(tmp_path / packed.name / "data")
        verify(server)
        assert server.cli_json("check")["findings"] == []


def test_a_newer_format_is_refused_by_name_and_left_alone(start, tmp_path):
    (tmp_path / "format").write_text("2\n")
    with pytest.raises(RuntimeError, match=r"is in format 2, .* reads format 1: .* newer release"):
        start(tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {"format", "lock"}
