"""Storage classes of tables, and what aging and rules may do to their files."""

import pytest
from pyiceberg.exceptions import BadRequestError
from pyiceberg.partitioning import PartitionField, PartitionSpec
from pyiceberg.transforms import IdentityTransform

from harness.table_contents import append, append_by_reference, append_each, data_files, ids_of
from harness.warehouse import Warehouse
from tiers.calls import (
    FOREVER,
    archiving,
    put,
    restore,
    rule,
    set_archiving,
    set_rules,
    wait_for_restore,
)
from tiers.expect import becomes
from wire.expect import refused
from wire.objects import keys, read

AGES = {"storageClass": "INTELLIGENT_TIERING"}
STANDARD = {"storageClass": "STANDARD"}
BY_KIND = PartitionSpec(PartitionField(2, 1000, IdentityTransform(), "kind"))
COLD = "archive_instant"


@pytest.fixture
def aging_lake(start):
    """Its files age whatever their size, but not before `let_age` shortens the day."""
    lake = Warehouse(start(tiers={"min_object_size": 1}))
    lake.s3tables.put_table_bucket_storage_class(tableBucketARN=lake.arn, storageClassConfiguration=AGES)
    return lake


def tiers_of(lake, files):
    return {lake.server.tier_of(lake.name, lake.key_of(file)) for file in files}


def let_age(lake, files):
    lake.server.set_day("2ms")
    becomes(lambda: tiers_of(lake, files), {COLD})
    lake.server.set_day("24h")
    lake.server.settle()


def test_a_table_keeps_the_class_that_it_was_created_with(lake):
    api, bucket = lake.s3tables, {"tableBucketARN": lake.arn}
    assert api.get_table_bucket_storage_class(**bucket)["storageClassConfiguration"] == STANDARD
    before = lake.create_table("before")
    api.put_table_bucket_storage_class(**bucket, storageClassConfiguration=AGES)
    with refused(400, "BadRequestException"):
        api.put_table_bucket_storage_class(**bucket, storageClassConfiguration={"storageClass": "GLACIER"})
    assert api.get_table_bucket_storage_class(**bucket)["storageClassConfiguration"] == AGES
    after = lake.create_table("after")
    api.create_table(**lake.address("named"), format="ICEBERG", storageClassConfiguration=STANDARD)
    for name, expected in {"before": STANDARD, "after": AGES, "named": STANDARD}.items():
        assert api.get_table_storage_class(**lake.address(name))["storageClassConfiguration"] == expected
    for table, expected in [(before, None), (after, "INTELLIGENT_TIERING")]:
        append_each(table, [1])
        [file] = data_files(table)
        assert lake.s3.head_object(Bucket=lake.name, Key=lake.key_of(file)).get("StorageClass") == expected

    arn = api.create_table_bucket(name=f"{lake.name}-aging", storageClassConfiguration=AGES)["arn"]
    assert api.get_table_bucket_storage_class(tableBucketARN=arn)["storageClassConfiguration"] == AGES


def test_data_files_age_and_come_back_one_by_one_while_metadata_stays_hot(aging_lake):
    lake = aging_lake
    table = lake.create_table(partition_spec=BY_KIND)
    append_each(table, [1], kind="read")
    append_each(table, [2], kind="unread")
    files = data_files(table)
    let_age(lake, files)
    assert tiers_of(lake, lake.stored_files(table) - files) == {"hot"}
    assert lake.server.spread(lake.name)[COLD] == 2

    assert ids_of(table, row_filter="kind = 'read'") == [1]
    becomes(lambda: tiers_of(lake, data_files(table, row_filter="kind = 'read'")), {"hot"})
    assert tiers_of(lake, data_files(table, row_filter="kind = 'unread'")) == {COLD}


def test_the_reads_of_maintenance_are_not_use(aging_lake):
    lake = aging_lake
    table = lake.create_table()
    append(table, [{"id": 0}, {"id": 2}])
    files = data_files(table)
    let_age(lake, files)
    # The id is within the file's bounds, so only a read shows that it is not there.
    assert lake.server.cli_json("table", "erase", lake.full_name(), "--where", "id = 1")["rows"] == 0
    # A stop stores the reads.
    lake.server.restart()
    assert lake.server.figures(COLD)["retrievals"] > 0
    assert (data_files(table), tiers_of(lake, files)) == (files, {COLD})


def test_scheduled_compaction_leaves_cold_files_alone(aging_lake):
    lake = aging_lake
    table = lake.create_table(partition_spec=BY_KIND)
    append_each(table, range(5), kind="old")
    cold = data_files(table)
    let_age(lake, cold)
    append_each(table, range(5, 10), kind="new")
    retrievals = lake.server.figures(COLD)["retrievals"]
    lake.server.settings["maintenance"] = {"quiet": "100ms"}
    lake.server.restart()
    append_each(table, [10], kind="other")
    becomes(lambda: len(data_files(table, row_filter="kind = 'new'")), 1)
    assert data_files(table, row_filter="kind = 'old'") == cold
    assert lake.server.figures(COLD)["retrievals"] == retrievals


def test_no_rule_expires_or_archives_a_file_until_the_table_lets_go_of_it(aging_lake):
    lake, server, s3 = aging_lake, aging_lake.server, aging_lake.s3
    bucket, table = server.new_bucket(), lake.create_table()
    append_each(table, [1])
    [original] = data_files(table)
    content = read(s3, lake.name, lake.key_of(original))
    for way, storage_class in {"expire": None, "move": None, "age": "INTELLIGENT_TIERING"}.items():
        put(s3, bucket, f"{way}/held", storage_class, Body=content)
        append_by_reference(table, f"s3://{bucket}/{way}/held")
        put(s3, bucket, f"{way}/loose", storage_class, Body=content)
    steps = [{"Days": 1, "StorageClass": "STANDARD_IA"}, {"Days": 2, "StorageClass": "GLACIER"}]
    set_rules(s3, bucket, rule("expire/", Expiration={"Days": 1}), rule("move/", Transitions=steps))
    set_archiving(s3, bucket, archiving())
    server.set_day("10ms")

    def tiers():
        return {key: server.tier_of(bucket, key) for key in keys(s3, bucket)}

    becomes(lambda: "expire/loose" in keys(s3, bucket), False)
    held = {"expire/held": "hot", "move/held": "infrequent", "age/held": COLD}
    becomes(tiers, held | {"move/loose": "archive", "age/loose": "archive"})
    assert ids_of(table) == [1] * 4

    lake.catalog.purge_table(table.name())
    server.wait_for_spread(bucket, archive=4)


def test_a_commit_that_names_an_archived_file_is_refused_even_while_it_is_restored(lake, s3, bucket):
    table = lake.create_table()
    append_each(table, [1])
    [original] = data_files(table)
    put(s3, bucket, "archived", "GLACIER", Body=read(s3, lake.name, lake.key_of(original)))
    with pytest.raises(BadRequestError):
        append_by_reference(table, f"s3://{bucket}/archived")
    assert restore(s3, bucket, "archived", Days=FOREVER) == 202
    wait_for_restore(s3, bucket, "archived")
    with pytest.raises(BadRequestError):
        append_by_reference(table.refresh(), f"s3://{bucket}/archived")
    assert ids_of(table) == [1]
