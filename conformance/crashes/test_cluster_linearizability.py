"""The same histories through three nodes, while nodes are killed and paused and PostgreSQL restarts."""

import itertools
import os
import time

import pytest

from cluster.nodes import paused, running_cluster
from crashes.history import rejected
from crashes.racers import CONFIG, race, summary


def kill_a_node(cluster, random):
    node = random.choice(cluster.nodes)
    node.kill()
    node.start()


def pause_a_node(cluster, random):
    with paused(random.choice(cluster.nodes)):
        time.sleep(random.uniform(0.2, 1))


def restart_postgres(cluster, _random):
    cluster.postgres.restart()


def crash_postgres(cluster, _random):
    cluster.postgres.crash()
    cluster.postgres.start()


FAULTS = [kill_a_node, pause_a_node, restart_postgres, crash_postgres]


def require_a_linearizable_history(folder, seed, count):
    faults = itertools.cycle(FAULTS)
    with running_cluster(folder, 3, CONFIG) as cluster:
        history = race(cluster.nodes, lambda random: next(faults)(cluster, random), count, seed)
    print(summary(history))
    assert rejected(history) == {}
    assert {each.outcome for each in history} >= {"ok", "refused"}


def test_a_history_across_each_kind_of_fault_is_linearizable(tmp_path, seed):
    require_a_linearizable_history(tmp_path, seed, len(FAULTS))


@pytest.mark.long
@pytest.mark.timeout(0)
def test_a_history_across_many_faults_is_linearizable(tmp_path, seed):
    require_a_linearizable_history(tmp_path, seed, int(os.environ.get("FAULTS", "200")))
