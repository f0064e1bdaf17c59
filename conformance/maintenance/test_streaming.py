"""A writer that never rests loses nothing to background maintenance, which keeps its files few."""

import random
import time

import pytest

from harness.warehouse import Warehouse
from maintenance.table import Table

KEYS = 500


class Stream:
    """Each write gives `kind` a new value, so a row that returns from the dead is told from its successor."""

    def __init__(self, table):
        self.table = table
        self.rows = {}
        self.commits = 0
        self._random = random.Random(1)

    def write(self):
        self.commits += 1
        keys = self._random.sample(range(KEYS), 10)
        present = [key for key in keys if key in self.rows]
        [action] = self._random.choices(["append", "upsert", "delete keys", "delete positions"], [4, 3, 2, 1])
        if action == "append":
            self._put([key for key in keys if key not in present], replace=False)
        elif action == "upsert":
            self._put(keys, replace=True)
        elif present:
            if action == "delete keys":
                self.table.delete_keys(*({"id": key} for key in present))
            else:
                self.table.delete_positions(*present)
            for key in present:
                del self.rows[key]

    def _put(self, keys, replace):
        def write(change):
            if replace:
                change.delete_keys([{"id": key} for key in keys])
            change.append([{"id": key, "kind": str(self.commits)} for key in keys])

        if keys:
            self.table.commit(write)
            self.rows |= dict.fromkeys(keys, str(self.commits))

    def check(self):
        assert [(row["id"], row["kind"]) for row in self.table.rows()] == sorted(self.rows.items())


def stream(lake, version, *, writes, interval, most_files):
    writer, counts = Stream(Table.create(lake, version=version)), []
    for _ in range(writes):
        now = time.monotonic()
        writer.write()
        counts.append(len(writer.table.files()))
        if writer.commits % 20 == 0:
            writer.check()
        time.sleep(max(0, now + interval - time.monotonic()))

    tenth = len(counts) // 10
    peaks = [max(counts[part * tenth : (part + 1) * tenth]) for part in range(10)]
    print(f"v{version}: {writer.commits} writes; the most live files in each tenth of the run: {peaks}")
    writer.table.command("pause")
    writer.check()
    assert writer.table.missing() == set()
    assert writer.table.query("SELECT id, kind FROM {table} ORDER BY id") == sorted(writer.rows.items())
    assert max(counts) <= most_files, peaks


def test_ten_seconds_under_hasty_maintenance(new_server, version):
    """A run is due every 0.6 seconds, in which about 16 files arrive. Without any there would be 270."""
    server = new_server(config='[maintenance]\nquiet = "100ms"', env={"NUNATAK_DAY": "500ms"})
    stream(Warehouse(server), version, writes=200, interval=0.05, most_files=100)


@pytest.mark.long
@pytest.mark.timeout(900)
def test_ten_minutes_under_default_settings(new_server, version, capsys):
    """A run is due every minute, in which about 160 files arrive. Without any there would be 1600."""
    with capsys.disabled():
        stream(Warehouse(new_server()), version, writes=1200, interval=0.5, most_files=400)
