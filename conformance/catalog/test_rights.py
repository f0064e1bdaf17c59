"""The same policies give the same answers on each protocol."""

import json

import pytest

from harness.commits import LightWriter
from harness.protocols import TABLES, glue_input, object_at, outcome_of
from harness.table_contents import append_each, ids_of
from harness.warehouse import EVENTS
from wire.expect import status_of
from wire.policies import allow, arn, deny, policy

CONNECT = allow("s3tables:GetTableBucket")
READ = allow(["s3tables:Get*", "s3tables:List*"])
EVERYTHING = allow("s3tables:*")


def attempt(caller, protocol, action, name="events"):
    if protocol == "rest":
        method, path = {
            "list": ("GET", TABLES),
            "load": ("GET", f"{TABLES}/{name}"),
            "drop": ("DELETE", f"{TABLES}/{name}"),
        }[action]
        return outcome_of(caller.rest.send, method, path).verdict
    if protocol == "s3tables":
        api, address = caller.s3tables, caller.warehouse.address(name)
        calls = {"list": api.list_tables, "load": api.get_table_metadata_location, "drop": api.delete_table}
    else:
        api, address = caller.glue, {"DatabaseName": "sales", "name": name}
        calls = {"list": api.get_tables, "load": api.get_table, "drop": api.delete_table}
    del address["name"]
    if action != "list":
        address["Name" if protocol == "glue" else "name"] = name
    return outcome_of(calls[action], **address).verdict


def register(caller, protocol, location):
    if protocol == "glue":
        table_input = glue_input("mine", location)
        return outcome_of(caller.glue.create_table, DatabaseName="sales", TableInput=table_input).verdict
    body = {"name": "mine", "metadata-location": location}
    return outcome_of(caller.rest.send, "POST", "namespaces/sales/register", body).verdict


def test_each_action_needs_its_right(lake, add_caller, protocol):
    lake.create_table()
    for statement, verdicts in [
        (CONNECT, ["denied", "denied", "denied"]),
        (READ, ["ok", "ok", "denied"]),
        (EVERYTHING, ["ok", "ok", "ok"]),
    ]:
        caller = add_caller(statement)
        assert [attempt(caller, protocol, action) for action in ("list", "load", "drop")] == verdicts


def test_a_writer_commits_and_a_reader_only_reads(lake, add_caller, protocol):
    table = lake.create_table()
    append_each(add_caller(EVERYTHING).load(protocol), [1])
    reader = add_caller(READ)
    request = LightWriter(lake.server, table.refresh()).append_request(2)
    assert reader.commit(protocol, table, request).verdict == "denied"
    assert ids_of(reader.load(protocol)) == [1]


def test_a_right_can_name_one_table(lake, add_caller, protocol):
    for name in ("events", "other"):
        lake.create_table(name)
    by_arn = allow("s3tables:*", lake.s3tables.get_table(**lake.address())["tableARN"])
    by_name = allow("s3tables:*", Condition={"StringEquals": {"s3tables:tableName": "events"}})
    for caller in (add_caller(CONNECT, by_arn), add_caller(CONNECT, by_name)):
        assert [attempt(caller, protocol, "load", name) for name in ("events", "other")] == ["ok", "denied"]


def test_a_deny_in_a_table_policy_beats_the_users_own(lake, add_caller, protocol):
    table = lake.create_table()
    caller = add_caller(EVERYTHING)
    assert attempt(caller, protocol, "load") == "ok"
    document = policy(deny("s3tables:*", f"{lake.arn}/table/*", Principal={"AWS": caller.user.arn}))
    lake.s3tables.put_table_policy(**lake.address(), resourcePolicy=document)
    assert attempt(caller, protocol, "load") == "denied"
    assert status_of(caller.s3.get_object, **object_at(table.metadata_location)) == 403


def test_rights_to_a_tables_data_open_its_folder_to_the_users_own_keys(lake, add_caller):
    table, other = lake.create_table(), lake.create_table("other")
    resource = lake.s3tables.get_table(**lake.address())["tableARN"]
    for action, statuses in [("GetTableData", [200, 403, 403]), ("*TableData", [200, 200, 403])]:
        s3 = add_caller(allow(f"s3tables:{action}", resource)).s3
        assert [
            status_of(s3.get_object, **object_at(table.metadata_location)),
            status_of(s3.put_object, **object_at(f"{table.location()}/data/new")),
            status_of(s3.get_object, **object_at(other.metadata_location)),
        ] == statuses


def test_a_commit_cannot_name_a_file_that_the_caller_cannot_read(lake, bucket, add_caller, protocol):
    table, other = lake.create_table(), lake.create_table("other")
    closed = deny("s3tables:*", lake.s3tables.get_table(**lake.address("other"))["tableARN"])
    caller = add_caller(EVERYTHING, closed, allow("s3:GetObject", arn(f"{bucket}/open/*")))
    writer = LightWriter(lake.server, table)
    for folder, verdict in [
        (f"s3://{bucket}/closed", "denied"),
        (f"{other.location()}/data", "denied"),
        (f"s3://{bucket}/open", "ok"),
    ]:
        request = writer.request(writer.row_file(1, f"{folder}/a.parquet"))
        assert caller.commit(protocol, table, request).verdict == verdict, folder
    assert ids_of(table) == [1]


@pytest.mark.parametrize("protocol", ["rest", "glue"])
def test_registering_needs_the_right_to_read_every_file(lake, bucket, add_caller, protocol):
    old = lake.create_table(location=f"s3://{bucket}/open/table")
    writer = LightWriter(lake.server, old)
    lake.rest.post(f"{TABLES}/events", writer.request(writer.row_file(1, f"s3://{bucket}/closed/a.parquet")))
    location = old.refresh().metadata_location
    lake.catalog.drop_table("sales.events")

    own_folder = allow("s3:*", arn(f"{bucket}/open/*"))
    assert register(add_caller(EVERYTHING), protocol, location) == "denied"
    assert register(add_caller(EVERYTHING, own_folder), protocol, location) == "denied"
    assert register(add_caller(EVERYTHING, own_folder, allow("s3:GetObject")), protocol, location) == "ok"


def test_a_metadata_log_does_not_open_a_private_file(lake, s3, bucket, add_caller, protocol):
    table = lake.create_table()
    s3.put_object(Bucket=bucket, Key="private", Body=b"private")
    metadata = lake.rest.get(f"{TABLES}/events")["metadata"]
    entry = {"metadata-file": f"s3://{bucket}/private", "timestamp-ms": metadata["last-updated-ms"]}
    location = f"{table.location()}/metadata/next.metadata.json"
    s3.put_object(**object_at(location), Body=json.dumps(metadata | {"metadata-log": [entry]}))
    assert add_caller(EVERYTHING).point_at(protocol, location).verdict == "denied"


def test_a_chosen_location_needs_the_callers_own_rights_to_it(bucket, add_caller):
    caller = add_caller(EVERYTHING, allow("s3:*", arn(f"{bucket}/open/*")))
    for folder, verdict in (("closed", "denied"), ("open", "ok")):
        body = {"name": "mine", "schema": EVENTS.model_dump(), "location": f"s3://{bucket}/{folder}/table"}
        assert outcome_of(caller.rest.send, "POST", TABLES, body).verdict == verdict


def test_another_account_sees_nothing(lake, add_caller):
    lake.create_table()
    stranger = add_caller(flags=["--own-account"])
    assert [attempt(stranger, protocol, "load") for protocol in ("s3tables", "glue")] == ["denied"] * 2
    with pytest.raises(OSError, match="403"):
        attempt(stranger, "rest", "load")
