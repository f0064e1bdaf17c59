import json

import pytest
from pyiceberg.exceptions import TableAlreadyExistsError

from harness.protocols import TABLES, object_at, outcome_of
from harness.table_contents import append_each, data_files, ids_of
from wire.expect import denied


def test_a_dropped_table_is_registered_guarded_and_written_again(lake):
    old = lake.create_table()
    append_each(old, [1])
    lake.catalog.drop_table("sales.events")
    table = lake.catalog.register_table("sales.again", old.metadata_location)
    assert (table.metadata, table.metadata_location) == (old.metadata, old.metadata_location)
    with denied():
        lake.s3.delete_object(**object_at(data_files(table).pop()))
    append_each(table, [2])
    assert ids_of(table) == [1, 2]


def test_only_overwrite_registers_over_a_table(lake):
    table = lake.create_table()
    append_each(table, [1])
    earlier = table.metadata_location
    append_each(table, [2])
    with pytest.raises(TableAlreadyExistsError):
        lake.catalog.register_table("sales.events", earlier)
    assert ids_of(table) == [1, 2]
    lake.catalog.register_table("sales.events", earlier, overwrite=True)
    assert ids_of(table) == [1]


def test_overwrite_also_registers_a_new_name(lake):
    old = lake.create_table()
    lake.catalog.drop_table("sales.events")
    assert (
        lake.catalog.register_table("sales.new", old.metadata_location, overwrite=True).metadata
        == old.metadata
    )


def test_a_live_tables_metadata_or_a_missing_file_cannot_be_registered(lake):
    table = lake.create_table()
    for location in (table.metadata_location, f"s3://{lake.name}/missing.metadata.json"):
        body = {"name": "twin", "metadata-location": location}
        assert outcome_of(lake.rest.send, "POST", "namespaces/sales/register", body).verdict == "invalid"
    assert lake.catalog.list_tables("sales") == [("sales", "events")]


def test_registered_v1_metadata_loses_no_field_or_ref_to_a_commit(lake):
    old = lake.create_table(properties={"format-version": "1"})
    [first] = append_each(old, [1])
    old.manage_snapshots().create_tag(first, "start").commit()
    metadata = lake.rest.get(f"{TABLES}/events")["metadata"] | {"vendor-note": {"kept": True}}
    lake.catalog.drop_table("sales.events")
    for later_field in ("schemas", "current-schema-id", "partition-specs", "default-spec-id"):
        del metadata[later_field]
    location = f"{old.location()}/metadata/v3.metadata.json"
    lake.s3.put_object(**object_at(location), Body=json.dumps(metadata))

    table = lake.catalog.register_table("sales.events", location)
    append_each(table, [2])
    assert (ids_of(table), table.refs()["start"].snapshot_id) == ([1, 2], first)
    stored = json.load(lake.s3.get_object(**object_at(table.metadata_location))["Body"])
    for field in ("format-version", "table-uuid", "schema", "partition-spec", "vendor-note"):
        assert stored[field] == metadata[field]
