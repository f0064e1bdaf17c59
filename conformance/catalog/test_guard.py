"""S3 cannot destroy a file that a table reaches, whichever protocol committed it."""

import time
from concurrent.futures import ThreadPoolExecutor

from harness.commits import LightWriter, describe
from harness.protocols import PROTOCOLS, Caller, object_at
from harness.table_contents import append_each, data_files, ids_of, reachable_files, snapshot_ids
from harness.waiting import wait_until
from harness.warehouse import Warehouse
from wire.expect import denied, status_of
from wire.objects import put_in_parts
from wire.policies import allow


def is_stored(lake, location):
    return status_of(lake.s3.head_object, **object_at(location)) == 200


def lend_a_file(lake, root, protocol):
    """The table `events` names one of the two data files of `lender`."""
    lender, borrower = lake.create_table("lender"), root.create(protocol)
    append_each(lender, [1, 2])
    [lent] = (task.file for task in lender.scan(row_filter="id = 1").plan_files())
    [unlent] = data_files(lender) - {lent.file_path}
    assert root.commit(protocol, borrower, LightWriter(lake.server, borrower).request(lent)).verdict == "ok"
    return lender, borrower, unlent


def test_no_write_destroys_a_file_of_any_snapshot(lake, s3, root, protocol):
    table = root.create(protocol)
    append_each(table, [1])
    earlier = table.metadata_location
    table.delete("id = 1")
    append_each(table, [2])
    stray = object_at(f"{table.location()}/data/stray")
    s3.put_object(**stray, Body=b"stray")
    guarded = [object_at(path) for path in reachable_files(table) | {earlier, table.metadata_location}]

    for file in guarded:
        with denied():
            s3.delete_object(**file)
        with denied():
            s3.put_object(**file, Body=b"other")
        with denied():
            s3.copy_object(**file, CopySource=stray)
        with denied():
            put_in_parts(s3, lake.name, file["Key"], [b"other"])
    batch = {"Objects": [{"Key": file["Key"]} for file in [*guarded, stray]]}
    reply = s3.delete_objects(Bucket=lake.name, Delete=batch)
    assert [each["Key"] for each in reply["Deleted"]] == [stray["Key"]]
    assert [each["Code"] for each in reply["Errors"]] == ["AccessDenied"] * len(guarded)
    assert lake.full_name() in reply["Errors"][0]["Message"]
    assert ids_of(table) == [2]


def test_a_file_in_a_versioned_bucket_is_guarded_under_any_spelling(lake, s3, bucket, root, protocol):
    s3.put_bucket_versioning(Bucket=bucket, VersioningConfiguration={"Status": "Enabled"})
    table, names = root.create(protocol), {"Bucket": bucket, "Key": "a.parquet"}
    older = s3.put_object(**names, Body=b"draft")["VersionId"]
    writer = LightWriter(lake.server, table)
    size = writer.row_file(1, f"s3://{bucket}/a.parquet").file_size_in_bytes
    request = writer.request(describe(f"s3a://{bucket}/a.parquet", size))
    assert root.commit(protocol, table, request).verdict == "ok"
    versions = [{}, {"VersionId": s3.head_object(**names)["VersionId"]}, {"VersionId": older}]
    assert [status_of(s3.delete_object, **names, **version) for version in versions] == [403, 403, 204]


def test_the_guard_survives_kill_9(new_server):
    lake = Warehouse(new_server())
    tables = [Caller(lake).create(protocol, protocol) for protocol in PROTOCOLS]
    for table in tables:
        append_each(table, [1])
    lake.server.kill()
    lake.server.start()
    paths = {path for table in tables for path in reachable_files(table)}
    assert {status_of(lake.s3.delete_object, **object_at(path)) for path in paths} == {403}


def test_of_a_delete_and_a_commit_that_race_exactly_one_wins(lake, root, protocol):
    table = root.create(protocol)
    landed, lead = [], 0.0

    def after(delay, call, **arguments):
        time.sleep(max(delay, 0))
        return call(**arguments)

    with ThreadPoolExecutor(2) as pool:
        for value in range(20):
            writer = LightWriter(lake.server, table.refresh())
            file = writer.row_file(value)
            commit = pool.submit(after, -lead, root.prepare(protocol, table, writer.request(file)))
            status = after(
                lead, lambda file=file: status_of(lake.s3.delete_object, **object_at(file.file_path))
            )
            assert (commit.result().verdict, status) in (("ok", 403), ("invalid", 204))
            # The winner starts later next time, which keeps the two close together.
            lead += 0.0005 if status == 204 else -0.0005
            landed += [value] * (status == 403)
    assert ids_of(table) == landed


def test_an_engine_can_delete_what_it_has_expired(lake, root, protocol):
    table = root.create(protocol)
    append_each(table, [1])
    table.delete("id = 1")
    append_each(table, [2])
    before = reachable_files(table)
    table.maintenance.expire_snapshots().by_ids(snapshot_ids(table)[:-1]).commit()
    expired = before - reachable_files(table)
    assert {status_of(lake.s3.delete_object, **object_at(path)) for path in expired} == {204}
    assert ids_of(table) == [2]


def test_an_engine_can_delete_old_metadata_and_purge_a_table_itself(lake, root):
    table = root.create("glue")
    tidy = {"write.metadata.delete-after-commit.enabled": "true", "write.metadata.previous-versions-max": "1"}
    table.transaction().set_properties(tidy).commit_transaction()
    append_each(table, [1, 2])
    assert len([path for path in lake.stored_files(table) if path.endswith(".json")]) == 2
    table.catalog.purge_table("sales.events")
    # PyArrow leaves a marker for each folder that it empties.
    assert [path for path in lake.stored_files(table) if not path.endswith("/")] == []


def test_another_tables_purge_spares_a_file_that_this_one_names(lake, root, protocol):
    lender, borrower, _ = lend_a_file(lake, root, protocol)
    lake.catalog.purge_table("sales.lender")
    lake.end_grace("lender")
    wait_until(lambda: lake.stored_files(lender) <= data_files(borrower), "the purge")
    assert ids_of(borrower) == [1]


def test_another_tables_expiry_spares_a_file_that_this_one_names(lake, root, protocol):
    lender, borrower, unlent = lend_a_file(lake, root, protocol)
    lender.transaction().set_properties({"history.expire.max-snapshot-age-ms": "1"}).commit_transaction()
    lake.maintain("lender")
    wait_until(lambda: not is_stored(lake, unlent), "the clean-up")
    assert ids_of(borrower) == [1]
    with denied():
        lake.s3.delete_object(**object_at(data_files(borrower).pop()))


def test_only_an_administrator_forces_a_delete(lake, root, add_caller, protocol):
    table = root.create(protocol)
    append_each(table, [1])
    [path] = data_files(table)
    user = add_caller(allow(["s3:*", "s3tables:*"]))
    assert user.server.cli("table", "force-delete", path, check=False).returncode != 0
    assert is_stored(lake, path)
    lake.server.cli("table", "force-delete", path)
    assert not is_stored(lake, path)

    table.delete()
    append_each(table, [2])
    assert ids_of(table) == [2]
