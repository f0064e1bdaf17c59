"""`kill -9` under a mixed load, while compaction, expiry, moves and collection run."""

import os
import random
import time

import pytest

from crashes.workload import BUSY_CONFIG, BUSY_ENV, Workload


def kill_repeatedly(new_server, seed, kills):
    delays, workload = random.Random(seed), Workload(seed)
    server = new_server(config=BUSY_CONFIG, env=BUSY_ENV)
    workload.prepare(server)
    done, moved, slowest_start = 0, set(), 0
    # A slow machine gets a few more rounds, since the run proves little unless the jobs were at work.
    while done < kills or not (moved and any(table.compactions for table in workload.tables)):
        assert done < kills + 20, "no table was compacted, or no body moved"
        with workload.running(server, pause=0.005):
            time.sleep(delays.uniform(0.05, 0.9))
            server.kill()
        done += 1
        moved |= {file.name for file in (server.data_dir / "tiers").rglob("*.0")}
        killed = time.monotonic()
        server.start()
        slowest_start = max(slowest_start, time.monotonic() - killed)
        workload.settle(server)
    compactions = sum(len(table.compactions) for table in workload.tables)
    print(
        f"{done} kills, {workload.acknowledged} acknowledged changes, {compactions} compactions, "
        f"{len(moved)} moved bodies seen, slowest start {slowest_start:.2f} s"
    )


def test_a_few_kills_lose_nothing(new_server, seed):
    kill_repeatedly(new_server, seed, 4)


@pytest.mark.long
@pytest.mark.timeout(0)
def test_many_kills_lose_nothing(new_server, seed):
    kill_repeatedly(new_server, seed, int(os.environ.get("KILLS", "500")))
