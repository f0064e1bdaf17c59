"""Completions, the systemd unit, the release archive and `cargo install`."""

import os
import shutil
import subprocess
import tarfile

import pytest

from harness.catalog import pyiceberg_catalog
from harness.server import Server
from harness.tools import REPOSITORY, nunatak_binary

BUILD_SECONDS = 3 * 3600


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def completions_in_bash(script, *words):
    last = len(words) - 1
    program = f"""source "$0"; COMP_WORDS=("$@"); COMP_CWORD={last}
        _nunatak nunatak "${{COMP_WORDS[{last}]}}" "${{COMP_WORDS[{last - 1}]}}"; echo "${{COMPREPLY[@]}}" """
    return run("bash", "-c", program, script, *words).split()


def test_bash_completes_commands_and_flags(tmp_path):
    script = tmp_path / "nunatak.bash"
    script.write_text(run(nunatak_binary(), "completions", "bash"))
    assert completions_in_bash(script, "nunatak", "table", "roll") == ["rollback"]
    assert completions_in_bash(script, "nunatak", "serve", "--lis") == ["--listen"]


@pytest.mark.parametrize("shell", ["zsh", "fish", "elvish", "powershell"])
def test_other_shells_get_a_script(shell):
    assert "rollback" in run(nunatak_binary(), "completions", shell)


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_systemd_finds_no_fault_in_the_unit(tmp_path):
    unit = tmp_path / "nunatak.service"
    text = (REPOSITORY / "packaging/nunatak.service").read_text()
    unit.write_text(text.replace("/usr/local/bin/nunatak", str(nunatak_binary())))
    result = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert (result.returncode, "nunatak.service" in result.stderr) == (0, False), result.stderr


def do_the_main_job(binary, folder, monkeypatch):
    monkeypatch.setenv("NUNATAK_BIN", str(binary))
    monkeypatch.chdir(folder)
    with Server(folder / "server") as server:
        report = server.cli_json("demo")
        assert report["compaction"]["after"]["files"] == 1
        orders = pyiceberg_catalog(server, report["bucket"]).load_table("shop.orders")
        assert len(orders.scan().to_arrow()) == 20_000
        server.cli("plugin", "new", "mine")
    assert (folder / "mine/src/lib.rs").is_file()


@pytest.mark.long
@pytest.mark.timeout(BUILD_SECONDS)
def test_the_release_archive_does_the_main_job_outside_the_checkout(tmp_path, monkeypatch):
    """It is built, unless NUNATAK_BIN names a binary to pack."""
    archive = run(REPOSITORY / "scripts/release", tmp_path, cwd=tmp_path).strip()
    run("sha256sum", "--check", f"{archive}.sha256", cwd=tmp_path)
    with tarfile.open(archive) as packed:
        packed.extractall(tmp_path, filter="data")
    root = tmp_path / archive.removesuffix(".tar.gz")
    files = {str(file.relative_to(root)) for file in root.rglob("*")}
    assert {"LICENSE", "docs/install.md", "completions/_nunatak", "completions/nunatak.fish"} <= files
    assert {
        f"packaging/{name}" for name in ("nunatak.service", "nunatak.toml", "grafana-dashboard.json")
    } <= files
    assert completions_in_bash(root / "completions/nunatak.bash", "nunatak", "dem") == ["demo"]
    do_the_main_job(root / "nunatak", tmp_path, monkeypatch)


@pytest.mark.long
@pytest.mark.timeout(BUILD_SECONDS)
def test_cargo_install_from_git_does_the_main_job_outside_the_checkout(tmp_path, monkeypatch):
    """It installs the last commit. Cargo reuses the libraries that are built in CARGO_TARGET_DIR."""
    commit = run("git", "-C", REPOSITORY, "rev-parse", "HEAD").strip()
    target = os.path.abspath(os.environ.get("CARGO_TARGET_DIR", tmp_path / "target"))
    source = ["--git", REPOSITORY.as_uri(), "--rev", commit, "nunatak"]
    run("cargo", "install", "--locked", *source, "--root", tmp_path, "--target-dir", target, cwd=tmp_path)
    do_the_main_job(tmp_path / "bin/nunatak", tmp_path, monkeypatch)
