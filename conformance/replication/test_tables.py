"""Replicating tables: the configuration, what arrives, what a replica refuses, and trouble on the way."""

import json
import secrets

import pyarrow as pa
import pytest
from botocore.exceptions import ClientError

from harness.protocols import PROTOCOLS, TABLES, Caller, object_at, outcome_of, vended_client
from harness.server import Server
from harness.waiting import wait_until
from harness.warehouse import Warehouse
from ingest.target import Target, delete, put
from maintenance.table import Table
from pull.judging import assert_same_history
from replication.table_link import (
    NO_MAINTENANCE,
    POLL,
    Link,
    arn_of,
    configuration,
    remote_section,
    role,
)
from tiers.proxy import Proxy
from wire.client import RawClient
from wire.policies import allow, policy

READ_ONLY = "is a read-only replica of"


@pytest.fixture(scope="module")
def line(server):
    """The way to the shared server, which holds the replicas."""
    with Proxy(server.port) as proxy:
        yield proxy


@pytest.fixture(scope="module")
def origin(server, line, tmp_path_factory):
    """Its remotes are the shared server, the same with keys that have no rights, and itself."""
    weak = server.cli_json("user", "add", f"weak-{secrets.token_hex(6)}")
    access_key, secret_key = secrets.token_hex(10).upper(), secrets.token_hex(20)
    with Proxy(0) as way_back:
        config = (
            NO_MAINTENANCE
            + remote_section("far", line.port, server.access_key, server.secret_key)
            + remote_section("weak", line.port, weak["access_key"], weak["secret_key"])
            + remote_section("itself", way_back.port, access_key, secret_key)
        )
        keys = {"NUNATAK_ACCESS_KEY": access_key, "NUNATAK_SECRET_KEY": secret_key}
        origin = Server(tmp_path_factory.mktemp("origin"), config=config, env=keys)
        way_back.upstream_port = origin.port
        with origin:
            yield origin


@pytest.fixture
def link(origin, lake):
    return Link(Warehouse(origin), lake)


@pytest.fixture
def source(link):
    table = Table.create(link.source)
    table.append_ids(1, 2, 3)
    return table


def code_of(call, **arguments):
    with pytest.raises(ClientError) as refusal:
        call(**arguments)
    return refusal.value.response["Error"]["Code"]


def route_of(replica):
    return f"/_nunatak/v1/replicas/{arn_of(replica).rsplit('/', 1)[1]}"


def expire_history(table):
    metadata = table.load()
    old = [number for number in metadata.snapshots if number != metadata.head()["snapshot-id"]]
    table.update({"action": "remove-snapshots", "snapshot-ids": old})


def test_a_configuration_is_kept_under_its_version_token(link, source):
    api, table = link.source.s3tables, {"tableArn": arn_of(source)}
    bucket = {"tableBucketARN": link.source.arn}
    kinds = [
        (table, api.put_table_replication, api.get_table_replication, api.delete_table_replication),
        (
            bucket,
            api.put_table_bucket_replication,
            api.get_table_bucket_replication,
            api.delete_table_bucket_replication,
        ),
    ]
    for subject, put_it, get_it, delete_it in kinds:
        assert code_of(get_it, **subject) == "NotFoundException"
        assert code_of(api.get_table_replication_status, **table) == "NotFoundException"
        wanted = subject | {"configuration": link.configuration}
        first = put_it(**wanted)["versionToken"]
        second = put_it(**wanted, versionToken=first)["versionToken"]
        assert code_of(put_it, **wanted, versionToken=first) == "ConflictException"
        assert code_of(delete_it, **subject, versionToken=first) == "ConflictException"
        held = get_it(**subject)
        assert (held["versionToken"], held["configuration"]) == (second, link.configuration)
        delete_it(**subject, versionToken=second)
        assert code_of(delete_it, **subject, versionToken=second) == "NotFoundException"

    there = link.destination.arn
    for bad in (
        configuration("nowhere", there),
        configuration("far", there, there),
        configuration("far", "arn:aws:s3:::a-plain-bucket"),
        configuration("far", *(f"{there}-{number}" for number in range(6))),
    ):
        assert code_of(api.put_table_replication, **table, configuration=bad) == "BadRequestException"


def test_both_sides_check_rights(link, source, origin, tmp_path):
    needed = [
        allow("s3tables:PutTableReplication"),
        allow("s3tables:GetTableData"),
        allow("iam:PassRole", role("weak")),
    ]

    def verdict(statements):
        (tmp_path / "policy").write_text(policy(*statements))
        user = origin.cli_json("user", "add", f"user-{secrets.token_hex(6)}", "--policy", tmp_path / "policy")
        api = origin.client("s3tables", access_key=user["access_key"], secret_key=user["secret_key"])
        wanted = configuration("weak", link.destination.arn)
        return outcome_of(api.put_table_replication, tableArn=arn_of(source), configuration=wanted).verdict

    assert [verdict([each for each in needed if each is not gone]) for gone in needed] == ["denied"] * 3
    assert verdict(needed) == "ok"
    assert "s3tables:CreateTable" in link.failure(source)
    assert link.destination.catalog.list_tables("sales") == []
    assert link.start(source).ids() == [1, 2, 3]


@pytest.mark.parametrize("version", [pytest.param(2, marks=pytest.mark.long), 3])
def test_every_kind_of_change_arrives(link, version):
    source = Table.create(link.source, version=version, properties={"owner": "finance"})
    replica = link.start(source)
    assert replica.ids() == []

    first = source.append_ids(1, 2, 3, kind="a")
    link.source.s3.create_bucket(Bucket=f"{link.source.name}-raw")
    source.append([{"id": 4}, {"id": 5}], path=f"s3://{link.source.name}-raw/a b+c%2F.parquet")
    source.append([{"id": 6}], path=f"{source.location}/data/kind=a b+c%2F/part.parquet")
    source.set_ref("start", first, "tag")
    source.set_ref("side", first)
    source.append([{"id": 50, "kind": "c"}], "side")
    link.caught_up(source)
    source.delete_positions(2, 5)
    source.add_column("note", "string")
    source.append([{"id": 7, "kind": "a", "note": "new"}])
    source.delete_keys({"id": 3})
    assert_same_history(source, link.caught_up(source))
    assert replica.query("SELECT id FROM {table} ORDER BY id") == [(1,), (4,), (6,), (7,)]

    source.append_each(range(10, 15))
    files = len(source.data_files())
    source.maintain()
    assert len(link.caught_up(source).data_files()) == len(source.data_files()) < files
    scanned = link.destination.catalog.load_table("sales.events").scan().to_arrow()
    assert sorted(scanned["id"].to_pylist()) == [1, 4, 6, 7, *range(10, 15)]

    source.command("rollback", first)
    assert_same_history(source, link.caught_up(source))
    assert replica.ids() == [1, 2, 3]
    status = link.status(source)
    assert status["destinationTableArn"] == arn_of(replica)
    assert status["lastSuccessfulReplicatedUpdate"]["metadataLocation"] == source.load().file


def test_a_pass_sends_only_what_is_new(link, source, line):
    source.append_each(range(10, 20))
    replica = link.start(source)
    route, before, seen = route_of(replica), replica.stored(), len(line.log)
    source.append_ids(20)
    link.caught_up(source)

    requests = [request for request, _ in line.log[seen:] if route in request]
    assert sum(request.startswith(f"PUT {route}/file") for request in requests) == 3
    assert len(requests) <= 8
    assert len(replica.stored() - before) == 4


def test_what_the_source_erases_leaves_the_replica(link, source):
    replica = link.start(source)
    before = replica.stored()
    source.command("erase", "--where", "id = 2")
    link.caught_up(source).maintain()
    assert replica.ids() == [1, 3]
    assert replica.missing() == set()
    assert not before & replica.stored()


def test_a_replica_refuses_every_write(link, source, tmp_path):
    replica, lake = link.start(source), link.destination
    before, caller = replica.load(), Caller(lake)
    described = lake.s3tables.get_table(**lake.address())
    assert described["managedTableInformation"] == {
        "replicationInformation": {"sourceTableARN": arn_of(source)}
    }

    change = {"requirements": [], "updates": [{"action": "set-properties", "updates": {"a": "b"}}]}
    outcomes = [caller.point_at(protocol, before.file) for protocol in PROTOCOLS]
    outcomes += [
        outcome_of(lake.rest.send, "POST", f"{TABLES}/events", change),
        outcome_of(lake.s3tables.rename_table, **lake.address(), newName="other"),
    ]
    for verdict, message in outcomes:
        assert verdict == "denied"
        assert f"{READ_ONLY} {arn_of(source)}" in message
    for command in (["rollback", before.head()["snapshot-id"]], ["erase", "--where", "id = 1"], ["resume"]):
        assert READ_ONLY in replica.refusal(*command)
    (tmp_path / "rows.csv").write_text("id\n9\n")
    for command in (["ingest", tmp_path / "rows.csv"], ["import", f"s3://{lake.name}/raw/"]):
        assert READ_ONLY in lake.server.cli(*command, replica.full_name, check=False).stderr

    vended = vended_client(lake.server, lake.rest.get(f"{TABLES}/events")["config"])
    assert json.load(vended.get_object(**object_at(before.file))["Body"])["location"] == replica.location
    assert code_of(vended.put_object, **object_at(f"{replica.location}/data/new"), Body=b"") == "AccessDenied"
    assert replica.load().file == before.file

    source.append_each(range(10, 16))
    link.caught_up(source)
    assert replica.maintain()["compaction"]["status"] == "Paused"
    assert len(replica.data_files()) == 7


def test_the_replicas_routes_refuse_bad_input(link, source):
    replica, server = link.start(source), link.destination.server
    ordinary = Table.create(link.destination, "ordinary")
    client, route = RawClient(server.port, server.access_key, server.secret_key), route_of(replica)

    def send(route, path, body):
        target = f"{route}/file?encrypted=false&path={path.replace(':', '%3A').replace('/', '%2F')}&size=3"
        reply = client.call("PUT", target, body=body)
        return reply.status, json.loads(reply.body)["error"]["message"]

    before, inside = replica.stored(), f"{replica.location}/data/new"
    for arguments, status, cause in [
        ((route, inside, b"abc" + bytes(8)), 400, "damaged"),
        ((route, inside, b"ab"), 400, "cut short"),
        ((route, inside, bytes(12)), 400, "longer"),
        ((route, f"{ordinary.location}/data/new", bytes(11)), 400, "not a file in the replica"),
        ((route_of(ordinary), f"{ordinary.location}/data/new", bytes(11)), 409, "not a replica"),
    ]:
        answer = send(*arguments)
        assert (answer[0], cause in answer[1]) == (status, True), answer
    assert replica.stored() == before


def test_a_table_buckets_configuration_covers_present_and_future_tables(link, source):
    token = link.put_for_bucket()
    link.source.catalog.create_namespace(("deep", "down"))
    rows = pa.table({"n": [1, 2]})
    link.source.catalog.create_table(("deep", "down", "later"), rows.schema).append(rows)
    replica, there = link.caught_up(source), link.destination.catalog
    wait_until(
        lambda: (
            outcome_of(link.destination.rest.send, "GET", "namespaces/deep%1Fdown/tables/later").verdict
            == "ok"
            and there.load_table(("deep", "down", "later")).scan().to_arrow()["n"].to_pylist() == [1, 2]
        ),
        "the later table",
        interval=POLL,
    )

    location = replica.location
    link.source.catalog.rename_table("sales.events", "sales.renamed")
    renamed = Table(link.source, "renamed")
    assert link.caught_up(renamed).location == location
    assert there.list_tables("sales") == [("sales", "renamed")]

    link.source.s3tables.delete_table_bucket_replication(tableBucketARN=link.source.arn, versionToken=token)
    renamed.append_ids(4)
    witness = Table.create(link.source, "witness")
    link.start(witness)
    assert Table(link.destination, "renamed").ids() == [1, 2, 3]

    replica = link.start(renamed)
    link.source.s3tables.delete_table(**link.source.address("renamed"))
    link.source.end_grace("renamed")
    witness.append_ids(1)
    link.caught_up(witness)
    assert (replica.location, replica.ids()) == (location, [1, 2, 3, 4])


def test_a_table_at_the_destination_is_left_alone(link, source):
    theirs = Table.create(link.destination)
    theirs.append_ids(99)
    link.put(source)
    assert "exists and is not a replica" in link.failure(source)
    assert theirs.ids() == [99]
    assert "is not a replica" in theirs.refusal("promote")

    link.destination.s3tables.delete_table(**link.destination.address())
    assert link.caught_up(source).ids() == [1, 2, 3]


def test_two_destinations_on_the_same_server(link, source, origin):
    links = [Link(link.source, Warehouse(origin), "itself") for _ in range(2)]
    wanted = configuration("itself", *(each.destination.arn for each in links))
    link.source.s3tables.put_table_replication(tableArn=arn_of(source), configuration=wanted)
    for each in links:
        assert_same_history(source, each.caught_up(source))


def test_a_promoted_replica_takes_writes_and_refuses_its_old_source(link):
    writer, source = Target(link.source), Table(link.source)
    writer.upsert(put(1, 1, "first"), put(2, 1, "first"), delete(1, 5))
    replica = link.start(source)
    assert replica.command("promote")["snapshot_id"] == source.load().head()["snapshot-id"]
    assert "managedTableInformation" not in link.destination.s3tables.get_table(**link.destination.address())
    assert Target(link.destination).upsert(put(1, 3, "late")) == {"stale": 1}
    Target(link.destination).upsert(put(3, 1, "ours"))

    writer.upsert(put(4, 1, "theirs"))
    assert "was promoted" in link.failure(source)
    assert replica.ids() == [2, 3]
    assert replica.maintain()["compaction"]["status"] == "Successful"


def test_a_swap_that_arrives_after_a_promotion_is_refused(link, source, line):
    replica = link.start(source)
    stall = line.stall(f"PUT {route_of(replica)}/state")
    source.append_ids(4)
    stall.wait()
    replica.command("promote")
    stall.release()
    assert "was promoted" in link.failure(source)
    assert replica.ids() == [1, 2, 3]


def test_an_outage_and_a_crash_lose_nothing(link, source, origin, line):
    replica = link.start(source)
    line.go_down()
    try:
        source.append_ids(4)
        assert "cannot reach the remote far" in link.failure(source)
        source.delete_positions(1)
        tables = origin.cli_json("replication", "status")["tables"]
        [entry] = [each for each in tables if each["table"] == source.full_name]
        assert (entry["state"], entry["lag_seconds"] > 0) == ("failed", True)
        assert replica.ids() == [1, 2, 3]
        origin.kill()
    finally:
        line.come_up()
    origin.start()
    assert_same_history(source, link.caught_up(source))
    assert replica.ids() == [2, 3, 4]


def test_a_late_swap_does_not_take_the_replica_back(link, source, origin, line):
    replica = link.start(source)
    swap = f"PUT {route_of(replica)}/state"
    stall = line.stall(swap)
    source.append_ids(4)
    stall.wait()
    line.stalls.remove(stall)
    origin.kill()
    origin.start()
    source.append_ids(5)
    current = link.caught_up(source).load().file

    swaps = len(line.replies(swap))
    stall.release()
    wait_until(lambda: len(line.replies(swap)) > swaps, "the late swap", interval=POLL)
    assert (replica.load().file, replica.ids()) == (current, [1, 2, 3, 4, 5])


def test_files_that_expire_during_a_pass_restart_it(link, source, line):
    replica = link.start(source)
    stall = line.stall(f"GET {route_of(replica)}/file")
    fleeting = source.append_ids(4)
    stall.wait()
    its_list = source.load().snapshots[fleeting]["manifest-list"]
    source.append_ids(5)
    expire_history(source)
    source.store.delete(its_list)
    stall.release()
    assert_same_history(source, link.caught_up(source))

    replica.maintain()
    assert replica.stored() == replica.reachable()


def test_encryption_is_honoured_or_refused(link, origin):
    name = f"key-{secrets.token_hex(4)}"
    encryption = {"sseAlgorithm": "aws:kms", "kmsKeyArn": origin.cli_json("kms", "add", name)["arn"]}
    link.source.s3tables.put_table_bucket_encryption(
        tableBucketARN=link.source.arn, encryptionConfiguration=encryption
    )
    source, lake = Table.create(link.source), link.destination
    source.append_ids(1)
    link.put(source)
    assert name in link.failure(source)
    assert lake.catalog.list_tables("sales") == []

    lake.server.cli("kms", "add", name)
    replica = link.caught_up(source)
    assert replica.ids() == [1]
    keys = {lake.s3.head_object(**object_at(path))["SSEKMSKeyId"] for path in replica.stored()}
    assert keys == {encryption["kmsKeyArn"]}

    source.set_properties({"encryption.key-id": "theirs"})
    assert "Iceberg's encryption" in link.failure(source)
