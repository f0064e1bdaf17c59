"""Background work is spread over the nodes, and goes on when one dies or stands still."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from cluster.nodes import paused
from cluster.roster import SHORT_LEASE, Admin
from harness.catalog import pyiceberg_catalog
from harness.commits import LightWriter
from harness.table_contents import ids_of
from harness.waiting import wait_until
from harness.warehouse import NAMESPACE, Warehouse
from wire.webhook import Webhook

EVENTS = f"namespaces/{NAMESPACE}/tables/events"
QUEUE = "arn:aws:sqs:us-east-1:000000000000:hook"


def table_with_small_files(lake, count):
    table = lake.create_table()
    for n in range(count):
        lake.rest.post(EVENTS, LightWriter(lake.server, table).append_request(n))
    return table


def file_count(table):
    return len(list(table.refresh().scan().plan_files()))


def test_duties_are_spread_and_a_dead_nodes_are_taken_over(new_cluster):
    with Webhook() as webhook:
        config = f'[maintenance]\nquiet = "1s"\n[webhooks.hook]\nurl = "{webhook.url}"\n'
        cluster = new_cluster(nodes=2, config=config, env=SHORT_LEASE)
        admin = Admin(cluster.nodes[0])

        def settled():
            holders = admin.holders()
            has_all = {"webhook hook", "aging", "collector"} <= holders.keys()
            return holders if has_all and len(set(holders.values())) == 2 else None

        before = wait_until(settled, "duties on both nodes", interval=0.05)
        doomed, survivor = sorted(cluster.nodes, key=lambda node: node.port != before["webhook hook"])
        lake = Warehouse(doomed)
        table_with_small_files(lake, 6)
        doomed.kill()

        s3 = survivor.client("s3")
        s3.create_bucket(Bucket="noisy")
        queues = [{"QueueArn": QUEUE, "Events": ["s3:ObjectCreated:*"]}]
        s3.put_bucket_notification_configuration(
            Bucket="noisy", NotificationConfiguration={"QueueConfigurations": queues}
        )
        s3.put_object(Bucket="noisy", Key="key", Body=b"")
        wait_until(lambda: webhook.records("noisy"), "the event", interval=0.05)
        admin = Admin(survivor)
        wait_until(lambda: admin.holders().keys() >= before.keys(), "every duty", interval=0.05)
        assert set(admin.holders().values()) == {survivor.port}

        # Only the dead node saw the table's commits.
        table = pyiceberg_catalog(survivor, lake.name).load_table("sales.events")
        wait_until(lambda: file_count(table) == 1, "the compaction")
        assert ids_of(table) == list(range(6))


def test_a_node_that_stood_still_in_a_job_changes_nothing_when_it_wakes(new_cluster):
    cluster = new_cluster(nodes=2, config='[maintenance]\nquiet = "24h"\n', env=SHORT_LEASE)
    sleeper, other = cluster.nodes
    lake = Warehouse(other)
    table = table_with_small_files(lake, 6)
    maintain, admin = f"tables/{lake.full_name()}/maintain", Admin(sleeper)

    def sql(statement):
        return cluster.postgres.sql(cluster.database, statement)

    # Slows the job's first write of an object, so that the pause falls into the job.
    sql(
        "CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS"
        " 'BEGIN PERFORM pg_sleep(1); RETURN NEW; END';"
        " CREATE TRIGGER dawdle BEFORE INSERT ON nunatak.entries"
        " FOR EACH ROW WHEN (substr(NEW.key, 1, 2) = 'io') EXECUTE FUNCTION dawdle()"
    )
    is_writing = (
        "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND datname = current_database()"
    )
    with ThreadPoolExecutor(1) as pool:
        late = pool.submit(admin.send, "POST", maintain)
        wait_until(lambda: sql(is_writing), "the job's first write", interval=0.01)
        with paused(sleeper):
            sql("DROP TRIGGER dawdle ON nunatak.entries")
            lake.maintain()
            assert file_count(table) == 1
            location, files = table.metadata_location, lake.stored_files(table)
        assert late.result().status_code >= 500
    assert table.refresh().metadata_location == location and lake.stored_files(table) == files
    assert ids_of(table) == list(range(6))
    wait_until(lambda: admin.send("POST", maintain).ok, "the node to work again")


@pytest.mark.long
def test_a_node_that_is_stopped_hands_its_duties_over_before_they_run_out(new_cluster):
    cluster = new_cluster(nodes=2, env={"NUNATAK_LEASE": "10m"})
    leaver, stayer = cluster.nodes
    admin = Admin(stayer)
    wait_until(lambda: len(set(admin.holders().values())) == 2, "duties on both nodes")
    duties = admin.holders().keys()
    leaver.stop()
    wait_until(lambda: admin.holders().keys() >= duties, "every duty", timeout=10)
    leaver.start()
    wait_until(lambda: leaver.port in admin.holders().values(), "a share for the new node", timeout=10)
