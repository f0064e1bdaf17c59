"""While a back end is down, requests get answers that are safe to act on. Then nodes recover."""

import requests

from cluster.roster import SHORT_LEASE, Admin, health
from harness.catalog import TIMEOUT, error_of, request_token
from harness.commits import LightWriter
from harness.table_contents import ids_of
from harness.waiting import wait_until
from harness.warehouse import NAMESPACE, Warehouse
from wire.expect import status_of

EVENTS = f"namespaces/{NAMESPACE}/tables/events"


def test_an_outage_is_503_except_for_commits_and_ends_by_itself(new_cluster, postgres):
    (node,) = new_cluster(nodes=1, env=SHORT_LEASE).nodes
    lake, admin, glue = Warehouse(node), Admin(node), node.client("glue")
    table, s3, s3tables = lake.create_table(), lake.s3, lake.s3tables
    user = node.cli_json("user", "add", "reader")
    keys = {"access_key": user["access_key"], "secret_key": user["secret_key"]}
    s3.create_bucket(Bucket="files")
    s3.put_object(Bucket="files", Key="kept", Body=b"kept")
    append = LightWriter(node, table).append_request(1)
    swap = lake.address() | {"versionToken": "any", "metadataLocation": table.metadata_location}
    in_glue = {"CatalogId": f"000000000000:s3tablescatalog/{lake.name}", "DatabaseName": NAMESPACE}

    postgres.crash()
    try:
        wait_until(lambda: health(node) == 503, "the health route to tell", interval=0.05)
        others = {
            "get": status_of(s3.get_object, Bucket="files", Key="kept"),
            "put": status_of(s3.put_object, Bucket="files", Key="refused", Body=b"1"),
            "list": status_of(s3.list_objects_v2, Bucket="files"),
            "create": status_of(s3.create_bucket, Bucket="more"),
            "user": status_of(node.client("s3", **keys).get_object, Bucket="files", Key="kept"),
            "sts": status_of(node.client("sts", **keys).get_caller_identity),
            "anonymous": requests.get(f"{node.url}/files/kept", timeout=TIMEOUT).status_code,
            "login": request_token(
                node, client_id=user["access_key"], client_secret=user["secret_key"]
            ).status_code,
            "load": lake.rest.send("GET", EVENTS).status_code,
            "s3tables": status_of(s3tables.get_table, **lake.address()),
            "glue": status_of(glue.get_table, **in_glue, Name="events"),
            "own": admin.send("GET", "tables").status_code,
        }
        assert others == dict.fromkeys(others, 503)
        assert error_of(lake.rest.send("POST", EVENTS, append)) == (500, "CommitStateUnknownException")
        assert status_of(s3tables.update_table_metadata_location, **swap) == 500
        assert status_of(glue.update_table, **in_glue, TableInput={"Name": "events"}) == 500
    finally:
        postgres.start()

    wait_until(lambda: health(node) == 200, "the node to recover", interval=0.05)
    assert [item["Key"] for item in s3.list_objects_v2(Bucket="files")["Contents"]] == ["kept"]
    lake.rest.post(EVENTS, append)
    assert ids_of(table.refresh()) == [1]
    wait_until(lambda: "aging" in admin.holders(), "the duties", interval=0.05)
    assert postgres.password not in node.log_text()


def test_so_is_an_outage_of_the_object_store(new_cluster, store_proxy):
    (node,) = new_cluster(nodes=1, config="[storage]\ncache_mb = 0\n", store_port=store_proxy.port).nodes
    lake, admin = Warehouse(node), Admin(node)
    table, s3 = lake.create_table(), lake.s3
    s3.create_bucket(Bucket="files")
    s3.put_object(Bucket="files", Key="kept", Body=b"kept")
    append = LightWriter(node, table).append_request(1)
    node.restart()
    assert health(node, "?objects") == 200

    store_proxy.go_down()
    wait_until(lambda: health(node, "?objects") == 503, "the health route to tell", interval=0.05)
    assert health(node) == status_of(s3.head_object, Bucket="files", Key="kept") == 200
    metrics = requests.get(f"{node.url}/_nunatak/metrics", headers=admin.headers, timeout=TIMEOUT).text
    assert 'nunatak_tier_available{tier="hot"} 0' in metrics
    others = {
        "get": status_of(s3.get_object, Bucket="files", Key="kept"),
        "put": status_of(s3.put_object, Bucket="files", Key="refused", Body=b"1"),
        "load": lake.rest.send("GET", EVENTS).status_code,
    }
    assert others == dict.fromkeys(others, 503)
    assert error_of(lake.rest.send("POST", EVENTS, append)) == (500, "CommitStateUnknownException")

    store_proxy.come_up()
    wait_until(lambda: health(node, "?objects") == 200, "the node to recover unasked", interval=0.05)
    lake.rest.post(EVENTS, append)
    assert ids_of(table.refresh()) == [1]
