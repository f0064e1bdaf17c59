"""Replication from a cluster, which goes on when the node that sends dies."""

from cluster.roster import SHORT_LEASE, Admin
from harness.commits import LightWriter
from harness.table_contents import ids_of
from harness.waiting import wait_until
from harness.warehouse import NAMESPACE, Warehouse
from replication.bucket_pair import Pair, remote, version_ids
from replication.table_link import Link
from tiers.proxy import Proxy

EVENTS = f"namespaces/{NAMESPACE}/tables/events"
DUTIES = {"bucket replication", "table replication"}


def test_what_a_dead_node_was_sending_is_sent_by_another(new_cluster, server, s3):
    with Proxy(server.port) as way:
        config = remote("far", way.port, server.access_key, server.secret_key)
        cluster = new_cluster(nodes=3, config=config, env=SHORT_LEASE)
        admin = Admin(cluster.front)
        pair = Pair.between(cluster.front, s3, "far").configure()
        here, there = Warehouse(cluster.front), Warehouse(server)
        table = here.create_table()
        Link(here, there).put_for_bucket()
        wait_until(lambda: there.rest.send("GET", EVENTS).ok, "the replica", interval=0.05)

        stalls = [way.stall(f"PUT /{pair.target}/", lands=True), way.stall("PUT /_nunatak/", lands=True)]
        for body in b"first", b"second":
            pair.put("key", body)
        here.rest.post(EVENTS, LightWriter(cluster.front, table).append_request(1))
        for stall in stalls:
            stall.wait()
        senders = wait_until(lambda: (held := admin.holders()).keys() >= DUTIES and held, "the duties")
        for node in cluster.nodes:
            if node.port in {senders[duty] for duty in DUTIES}:
                node.kill()
        for stall in stalls:
            stall.drop()

        pair.reaches("key")
        assert version_ids(s3, pair.target) == version_ids(pair.near, pair.source)
        assert pair.history("key") == [b"first", b"second"]
        replica = there.catalog.load_table("sales.events")
        wait_until(lambda: replica.refresh().current_snapshot(), "the snapshot", interval=0.05)
        assert ids_of(replica) == [1]
