"""A system-call trace shows that each write is on the disk before its answer is sent."""

import re
from dataclasses import dataclass
from pathlib import Path

import pytest

from harness.server import Server
from harness.tools import nunatak_binary, program
from harness.waiting import wait_until
from wire.objects import MIB, noise

CALLS = "fsync,fdatasync,read,readv,recvfrom,recvmsg,write,writev,sendto,sendmsg"
SYNC_STARTS = re.compile(r"(\d+) +f(?:data)?sync\(\d+<([^>]+)>")
SYNC_ENDS = re.compile(r"(\d+) +(?:f(?:data)?sync\(.*|<\.\.\. f(?:data)?sync resumed>.*)\) += 0$")


@dataclass
class Sync:
    """`start` and `end` are line numbers in the trace."""

    path: Path
    start: int
    end: int


def lines_between(trace, request):
    """The lines from the arrival of `request` to the start of its answer, once both are there."""
    _, arrived, rest = trace.read_text(errors="replace").partition(f'"{request}')
    between, answered, _ = rest.partition('"HTTP/1.1 200')
    return between.splitlines() if arrived and answered else None


def syncs_before_the_answer(trace, request):
    wait_until(lambda: lines_between(trace, request), "the answer to show in the trace", timeout=20)
    started, syncs = {}, []
    for number, line in enumerate(lines_between(trace, request)):
        if match := SYNC_STARTS.match(line):
            started[match[1]] = (Path(match[2]), number)
        if (match := SYNC_ENDS.match(line)) and match[1] in started:
            syncs.append(Sync(*started.pop(match[1]), number))
    return syncs


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    return tmp_path_factory.mktemp("strace") / "trace"


@pytest.fixture(scope="module")
def server(trace):
    # With -D the server stays the harness's own child, and no right to attach to a process is needed.
    wrapper = trace.with_name("traced-nunatak")
    strace = f"'{program('strace')}' -D -f -y -s 128 -e trace={CALLS} -o '{trace}'"
    wrapper.write_text(f"#!/bin/sh\nexec {strace} '{nunatak_binary()}' \"$@\"\n")
    wrapper.chmod(0o755)
    server = Server(trace.parent.resolve())
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NUNATAK_BIN", str(wrapper))
        server.start()
    try:
        server.client("s3").create_bucket(Bucket="traced")
        yield server
    finally:
        server.stop()


def under(folder, syncs):
    return [sync for sync in syncs if sync.path.is_relative_to(folder)]


def test_a_small_put_syncs_the_metadata(server, trace):
    server.client("s3").put_object(Bucket="traced", Key="small", Body=noise(4096))
    assert under(server.data_dir / "meta", syncs_before_the_answer(trace, "PUT /traced/small"))


def test_a_large_put_syncs_its_file_and_folder_and_then_the_metadata(server, trace):
    server.client("s3").put_object(Bucket="traced", Key="large", Body=noise(MIB))
    syncs = syncs_before_the_answer(trace, "PUT /traced/large")
    [file] = [path for path in (server.data_dir / "bodies").rglob("*") if path.is_file()]
    bodies = under(server.data_dir / "bodies", syncs)
    # The file may have had another name when it was synced.
    assert [sync for sync in bodies if not sync.path.is_dir()]
    assert file.parent in [sync.path for sync in bodies]
    body_is_durable = max(sync.end for sync in bodies)
    assert [sync for sync in under(server.data_dir / "meta", syncs) if sync.start > body_is_durable]


def test_a_catalog_change_syncs_the_catalogs_file(server, trace):
    tables = server.client("s3tables")
    tables.create_namespace(
        tableBucketARN=tables.create_table_bucket(name="lake")["arn"], namespace=["traced"]
    )
    syncs = syncs_before_the_answer(trace, "PUT /namespaces/")
    assert server.data_dir / "catalog/db" in [sync.path for sync in syncs]
