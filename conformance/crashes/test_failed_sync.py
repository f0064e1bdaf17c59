"""strace makes one sync fail. The next would succeed, so only the server's memory of it stops writes."""

import random

import pytest

from crashes.client import Client, UnexpectedAnswer
from crashes.objects import BUCKET, SMALL, Bucket, Object
from crashes.strace import TracedServer
from crashes.tables import Namespace, Table

FAILING_SYNC = 25


@pytest.mark.parametrize("file", ["meta/0.jnl", "catalog/db"])
def test_a_failed_sync_stops_writes_until_a_restart(tmp_path, seed, file):
    choices = random.Random(seed)
    bucket, namespace, table = Bucket(BUCKET), Namespace("space", range(2, 100)), Table("space", "table")
    # After a failed PUT, a DELETE might find nothing to write.
    key = Object("key", SMALL, ["STANDARD"], delete_odds=0)
    subjects = [bucket, namespace, table, table, key]
    victim = key if file.startswith("meta") else namespace
    server = TracedServer(tmp_path, config='[maintenance]\nquiet = "24h"\n')
    with server, Client(server) as client:
        for subject in subjects:
            subject.change(client, choices)

    server.options = ["-P", str(server.data_dir / file), "-e", "trace=fdatasync"]
    server.options += ["-e", f"inject=fdatasync:error=EIO:when={FAILING_SYNC}"]
    with server, Client(server) as client:
        with pytest.raises(UnexpectedAnswer) as failed:
            for _ in range(2 * FAILING_SYNC):
                shown = victim.value
                victim.change(client, choices)
        assert failed.value.reply.status >= 500
        for _ in range(3):
            with pytest.raises(
                UnexpectedAnswer, match=r"stopped until a restart.*Input/output error"
            ) as refused:
                victim.change(client, choices)
            assert refused.value.reply.status >= 500
            victim.facts.pop()
        assert victim.read(client)[0] == shown
        for subject in subjects:
            subject.check(client)
        assert "a metadata sync failed" in server.log_text()
        server.kill()

    server.options = []
    with server, Client(server) as client:
        for subject in subjects:
            subject.settle(client)
        for subject in subjects[1:]:
            subject.change(client, choices)
            subject.settle(client)
