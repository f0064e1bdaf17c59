"""Locations that a client chooses."""

import pytest
from botocore.exceptions import ClientError

from harness.protocols import TABLES, outcome_of
from harness.table_contents import append_each, data_files, ids_of
from harness.waiting import wait_until
from harness.warehouse import EVENTS
from wire.objects import keys


def create_at(rest, location, name="second"):
    body = {"name": name, "schema": EVENTS.model_dump(), "location": location}
    return outcome_of(rest.send, "POST", TABLES, body).verdict


def test_a_table_lives_in_an_ordinary_bucket_and_a_purge_takes_only_its_files(lake, s3, bucket):
    s3.put_object(Bucket=bucket, Key="events/readme", Body=b"not the table's")
    table = lake.create_table(location=f"s3://{bucket}/events")
    append_each(table, [1, 2])
    lake.maintain()
    [compacted] = data_files(table)
    assert compacted.startswith(f"s3://{bucket}/events/")
    assert ids_of(table) == [1, 2]

    lake.catalog.purge_table("sales.events")
    lake.end_grace()
    wait_until(lambda: keys(s3, bucket) == ["events/readme"], "the purge")


def test_locations_may_not_overlap_however_they_are_spelt(lake, rest, bucket):
    lake.create_table(location=f"s3://{bucket}/a/b")
    for place in ("s3://{}/a/b", "s3://{}/a/b/", "s3a://{}/a/b", "s3://{}/a/b/c", "s3://{}/a", "s3://{}"):
        assert create_at(rest, place.format(bucket)) == "invalid", place
    assert create_at(rest, f"s3://{bucket}/a/b2") == "ok"


def test_neither_a_move_nor_glue_gets_into_another_tables_location(lake, root):
    inside = f"{lake.create_table().location()}/inner"
    move = {"requirements": [], "updates": [{"action": "set-location", "location": inside}]}
    assert root.commit("rest", lake.create_table("moving"), move).verdict == "invalid"
    with pytest.raises(ClientError, match="InvalidInputException"):
        root.catalog("glue").create_table("sales.inner", EVENTS, location=inside)


def test_a_dropped_tables_location_is_free(lake, rest, bucket):
    lake.create_table(location=f"s3://{bucket}/a")
    lake.catalog.drop_table("sales.events")
    assert create_at(rest, f"s3://{bucket}/a") == "ok"


def test_a_location_must_be_in_a_bucket_of_this_server(lake, rest, tmp_path):
    for location in ("s3://never-made/a", (tmp_path / "table").as_uri(), "relative/path"):
        assert create_at(rest, location) == "invalid", location
    assert lake.catalog.list_tables("sales") == []
