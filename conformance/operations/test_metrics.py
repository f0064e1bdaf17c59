import json
import re
from collections import Counter

import pytest
import requests
from botocore.exceptions import ClientError

from harness.catalog import request_token
from harness.commits import LightWriter
from harness.protocols import TABLES
from harness.table_contents import append_each
from harness.tools import REPOSITORY
from harness.warehouse import Warehouse
from operations.scrape import Scrape, scrape_until
from replication.bucket_pair import Pair, remote
from safekeeping.damage import files_in, flip
from wire.client import RawClient
from wire.policies import allow

REQUESTS = "nunatak_requests_total"
METRIC = re.compile(r"\b(?:nunatak|process)_\w+")
# Arguments, by name or else by type. The name `x` is too short for a bucket, so none is created.
ABSENT = {
    "string": "x",
    "blob": b"x",
    "integer": 1,
    "structure": {},
    "list": ["x"],
    "map": {"x": "x"},
    "CopySource": "x/x",
}
ABSENT["tableBucketARN"] = "arn:aws:s3tables:us-east-1:000000000000:bucket/absent"
RENAMED = {
    "GetBucketLifecycle": "GetBucketLifecycleConfiguration",
    "PutBucketLifecycle": "PutBucketLifecycleConfiguration",
    "GetBucketNotification": "GetBucketNotificationConfiguration",
    "PutBucketNotification": "PutBucketNotificationConfiguration",
}


def growth(server, action):
    """Runs `action`, and gives a function that says how much a metric grew."""
    before = Scrape(server)
    action()
    after = Scrape(server)
    return lambda name, **labels: after.total(name, **labels) - before.total(name, **labels)


def test_a_scraper_needs_a_key_pair_or_a_token_and_the_right(server, add_user):
    def status(**how):
        return requests.get(f"{server.url}/_nunatak/metrics", **how).status_code

    scraper, other = add_user(allow("nunatak:ReadMetrics")), add_user(allow("s3:*"))
    stranger = add_user(flags=["--own-account"])
    token = request_token(server, client_id=scraper.access_key, client_secret=scraper.secret_key).json()
    assert status(auth=(scraper.access_key, scraper.secret_key)) == 200
    assert status(headers={"Authorization": f"Bearer {token['access_token']}"}) == 200
    assert (status(), status(auth=(scraper.access_key, other.secret_key))) == (401, 401)
    assert [status(auth=(user.access_key, user.secret_key)) for user in (other, stranger)] == [403, 403]
    root = (server.access_key, server.secret_key)
    assert requests.get(f"{server.url}/_nunatak/v1/users", auth=root).status_code == 401


def test_metrics_can_be_public(new_server):
    server = new_server(config="[metrics]\npublic = true")
    response = requests.get(f"{server.url}/_nunatak/metrics")
    assert response.headers["content-type"].startswith("text/plain; version=0.0.4")
    assert "process_resident_memory_bytes " in response.text


def test_s3_requests_are_counted_by_operation_and_status(server, s3, bucket):
    def work():
        s3.put_object(Bucket=bucket, Key="a", Body=bytes(300_000))
        s3.copy_object(Bucket=bucket, Key="b", CopySource=f"{bucket}/a")
        for _ in range(3):
            s3.get_object(Bucket=bucket, Key="a")["Body"].read()
        s3.head_object(Bucket=bucket, Key="a")
        with pytest.raises(ClientError):
            s3.get_object(Bucket=bucket, Key="missing")
        with pytest.raises(ClientError):
            s3.put_object(Bucket=bucket, Key="a", IfNoneMatch="*")

    grew = growth(server, work)
    assert [grew(REQUESTS, operation="GetObject", status=status) for status in ("2xx", "4xx")] == [3, 1]
    assert [grew(REQUESTS, operation=name) for name in ("PutObject", "CopyObject", "HeadObject")] == [2, 1, 1]
    assert grew("nunatak_request_duration_seconds_count", api="s3") == 8
    assert grew("nunatak_request_duration_seconds_bucket", api="s3", le="+Inf") == 8
    assert 0 < grew("nunatak_request_duration_seconds_sum", api="s3") < 60
    assert grew("nunatak_received_bytes_total", api="s3") == 300_000
    assert 900_000 <= grew("nunatak_sent_bytes_total", api="s3") < 901_000
    assert grew("nunatak_conflicts_total", api="s3") == 1
    assert grew("nunatak_sync_duration_seconds_count", store="index") >= 2
    assert grew("nunatak_sync_duration_seconds_count", store="bodies") >= 1


@pytest.mark.parametrize("service", ["s3", "s3tables"])
def test_every_operation_that_is_built_is_counted_under_the_name_that_aws_gives_it(server, service):
    client = server.client(service, parameter_validation=False, inject_host_prefix=False)
    built = Counter()

    def call_each_on_what_is_missing():
        for method, name in client.meta.method_to_api_mapping.items():
            shape = client.meta.service_model.operation_model(name).input_shape
            arguments = {
                member: ABSENT.get(member) or ABSENT[shape.members[member].type_name]
                for member in shape.required_members
            }
            try:
                reply = getattr(client, method)(**arguments)
            except ClientError as error:
                reply = error.response
            if reply["ResponseMetadata"]["HTTPStatusCode"] != 501:
                built[RENAMED.get(name, name)] += 1

    grew = growth(server, call_each_on_what_is_missing)
    assert len(built) > 35
    assert {name: grew(REQUESTS, api=service, operation=name) for name in built} == built


def test_what_clients_send_adds_no_series(server, rest):
    def send(word):
        client = RawClient(server.port, server.access_key, server.secret_key)
        client.call("PUT", f"/{word}/{word}?{word}")
        client.call(word.upper(), f"/{word}")
        rest.send("GET", f"{word}/{word}")
        rest.send("GET", f"{TABLES}/{word}")
        requests.get(f"{server.url}/_nunatak/v1/{word}")

    def series():
        return {(each.labels["api"], each.labels["operation"]) for each in Scrape(server).find(REQUESTS)}

    send("first")
    series()
    before = series()
    send("second")
    assert series() == before
    assert {("s3", "Other"), ("iceberg", "Other"), ("iceberg", "LoadTable"), ("nunatak", "Other")} <= before


def test_merged_appends_and_conflicts_are_counted(server, lake, rest):
    writer = LightWriter(server, lake.create_table())
    racing = [writer.append_request(value) for value in range(3)]
    stale = {"requirements": [{"type": "assert-current-schema-id", "current-schema-id": 7}], "updates": []}

    def commit():
        statuses = [rest.send("POST", f"{TABLES}/events", body).status_code for body in [*racing, stale]]
        assert statuses == [200, 200, 200, 409]

    grew = growth(server, commit)
    assert grew(REQUESTS, api="iceberg", operation="UpdateTable") == 4
    assert (grew("nunatak_table_swaps_total"), grew("nunatak_merged_appends_total")) == (3, 2)
    assert grew("nunatak_conflicts_total", api="iceberg") == 1
    assert grew("nunatak_sync_duration_seconds_count", store="catalog") >= 3


def test_small_files_show_until_they_are_compacted_and_survive_a_restart(new_server):
    server = new_server(config='[maintenance]\nquiet = "50ms"')
    lake = Warehouse(server)
    table = lake.create_table()
    lake.configure("icebergCompaction", status="disabled")
    append_each(table, range(6))

    def small_files(count):
        return lambda scrape: scrape.total("nunatak_table_files", kind="small") == count

    assert scrape_until(server, small_files(6), "six small files").total("nunatak_tables") == 1
    server.restart()
    scrape_until(server, small_files(6), "the count after a restart")
    lake.configure("icebergCompaction")
    lake.maintain()
    scrape = scrape_until(server, small_files(1), "one file")
    assert scrape.total("nunatak_job_runs_total", kind="compaction", outcome="successful") >= 1
    assert scrape.total("nunatak_job_runs_total", outcome="failed") == 0


def test_tiers_show_what_has_moved(server, s3, bucket):
    s3.put_object(Bucket=bucket, Key="cold", Body=bytes(200_000), StorageClass="GLACIER_IR")

    def has_moved(scrape):
        names = ("nunatak_tier_objects", "nunatak_tier_moves_total")
        return all(scrape.total(name, tier="archive_instant") == 1 for name in names)

    scrape = scrape_until(server, has_moved, "the move")
    assert scrape.total("nunatak_tier_bytes", tier="archive_instant") == 200_000
    assert scrape.total("nunatak_tier_available") == 5


def test_damage_and_a_destination_that_is_behind_show(server, s3, new_server):
    source = new_server(config=remote("far", server.port, server.access_key, server.secret_key))
    pair = Pair.between(source, s3, "far").configure()
    s3.delete_bucket(Bucket=pair.target)
    pair.put("report.bin", bytes(200_000))
    [body] = files_in(source.data_dir / "bodies")
    flip(body)
    source.cli("check", check=False)

    def shows_both(scrape):
        names = ("nunatak_replication_failing", "nunatak_replication_lag_seconds")
        is_behind = any(scrape.total(name, kind="bucket") for name in names)
        return is_behind and scrape.total("nunatak_check_findings", kind="damaged") == 1

    scrape = scrape_until(source, shows_both, "the damage and the lag")
    assert scrape.total("nunatak_check_end_time_seconds") >= scrape.total("process_start_time_seconds")
    assert scrape.total("nunatak_replication_failing", kind="table") == 0


def test_a_table_bucket_has_series_while_it_has_a_metrics_configuration(server, lake, rest):
    name, mine = "nunatak_table_bucket_requests_total", {"table_bucket": lake.name}
    append_each(lake.create_table(), [1])
    lake.maintain()
    assert not Scrape(server).find(name, **mine)
    lake.s3tables.put_table_bucket_metrics_configuration(tableBucketARN=lake.arn)
    scrape_until(server, lambda scrape: scrape.total("nunatak_table_bucket_files", **mine) == 1, "its file")

    def work():
        rest.get(f"{TABLES}/events")
        rest.send("GET", f"{TABLES}/missing")
        lake.s3.list_objects_v2(Bucket=lake.name)
        Warehouse(server).create_table()

    grew = growth(server, work)
    assert [grew(name, api="iceberg", status=status, **mine) for status in ("2xx", "4xx")] == [1, 1]
    assert (grew(name, api="s3", **mine), grew(name)) == (1, 3)
    lake.s3tables.delete_table_bucket_metrics_configuration(tableBucketARN=lake.arn)
    scrape_until(server, lambda scrape: not scrape.find(name, **mine), "the series to go")


@pytest.mark.long
def test_only_a_hundred_table_buckets_can_have_metrics(new_server):
    server = new_server()
    api = server.client("s3tables")
    *arns, extra = [api.create_table_bucket(name=f"lake-{number}")["arn"] for number in range(101)]
    for arn in [*arns, arns[0]]:
        api.put_table_bucket_metrics_configuration(tableBucketARN=arn)
    with pytest.raises(ClientError, match="at most 100"):
        api.put_table_bucket_metrics_configuration(tableBucketARN=extra)
    scrape_until(server, lambda scrape: len(scrape.find("nunatak_table_bucket_bytes")) == 100, "all of them")


@pytest.fixture
def everything(server, lake):
    lake.s3tables.put_table_bucket_metrics_configuration(tableBucketARN=lake.arn)
    needed = [
        "nunatak_table_bucket_bytes",
        "nunatak_tier_bytes",
        "nunatak_tier_moves_total",
        "nunatak_check_findings",
    ]
    return scrape_until(server, lambda scrape: all(map(scrape.find, needed)), "every metric")


def test_the_dashboard_names_only_metrics_and_labels_that_are_served(everything):
    dashboard = json.loads((REPOSITORY / "packaging/grafana-dashboard.json").read_text())
    targets = [target for panel in dashboard["panels"] for target in panel.get("targets", [])]
    assert len(targets) > 20
    assert everything.find(METRIC.search(dashboard["templating"]["list"][1]["query"])[0])
    for target in targets:
        query, served = target["expr"], {"instance"}
        for name in METRIC.findall(query):
            assert everything.find(name), name
            served |= everything.find(name)[0].labels.keys()
        used = ", ".join(re.findall(r"by \((.*?)\)", query)).replace(",", " ").split()
        used += re.findall(r'(\w+)[=!~]+"', query) + re.findall(r"\{\{(\w+)", target["legendFormat"])
        assert set(used) <= served, query


def test_the_manual_lists_exactly_the_metrics_that_are_served(everything):
    lines = (REPOSITORY / "docs/monitoring.md").read_text().splitlines()
    listed = [name for line in lines if line.startswith("| `") for name in METRIC.findall(line.split("|")[1])]
    assert sorted(listed) == sorted(everything.families)
