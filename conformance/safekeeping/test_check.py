import json
import shutil

import pytest
from botocore.exceptions import BotoCoreError, ClientError

from harness.waiting import wait_until
from harness.warehouse import Warehouse
from safekeeping.contents import ids
from safekeeping.damage import cut_short, files_in, flip, put_file
from safekeeping.routes import Routes
from tiers.places import in_folder
from wire.objects import MIB, Upload, noise, read

SIZE = 200_000


def failed_check(server, *flags):
    result = server.cli("check", "--json", *flags, check=False)
    assert result.returncode == 1, result.stdout
    return json.loads(result.stdout)


def test_every_damaged_object_is_named_and_none_is_served(server):
    s3 = server.s3
    s3.put_bucket_versioning(Bucket="data", VersioningConfiguration={"Status": "Enabled"})
    damages = {
        "flipped": (flip, {}),
        "last crc": (lambda path: flip(path, 1), {}),
        "short": (cut_short, {}),
        "gone": (lambda path: path.unlink(), {}),
        "encrypted": (flip, {"ServerSideEncryption": "AES256"}),
        "old": (flip, {}),
        "cold": (flip, {"StorageClass": "STANDARD_IA"}),
    }
    files = {key: put_file(server, key, noise(SIZE), **options) for key, (_, options) in damages.items()}
    s3.copy_object(Bucket="data", Key="copy", CopySource="data/flipped")
    versions = {key: s3.head_object(Bucket="data", Key=key)["VersionId"] for key in [*damages, "copy"]}
    s3.put_object(Bucket="data", Key="old", Body=b"sound")
    before, upload = files_in(server.data_dir / "bodies"), Upload(s3, "data", "unfinished")
    upload.add(noise(SIZE))
    [part] = files_in(server.data_dir / "bodies") - before

    sound = server.cli_json("check")
    assert (sound["objects"], sound["findings"], sound["has_counted_references"]) == (10, [], True)
    # The body that two objects share is read once.
    assert 8 * SIZE < sound["bytes"] < 9 * SIZE

    for key, (damage, _) in damages.items():
        damage(files[key])
    flip(part)
    report = failed_check(server)
    named = {
        (each["bucket"], each["key"], each["version_id"] or each["upload_id"]) for each in report["findings"]
    }
    expected = {*versions.items(), ("unfinished", upload.names["UploadId"])}
    assert named == {("data", *each) for each in expected}
    assert (report["damaged"], report["unreadable"]) == (len(expected), 0)
    assert (
        f"damaged s3://data/old version {versions['old']}: "
        in server.cli("check", "--last", check=False).stdout
    )
    for key, version in versions.items():
        with pytest.raises((ClientError, BotoCoreError)):
            read(s3, "data", key, VersionId=version)
    assert read(s3, "data", "old") == b"sound"


def test_a_table_is_named_for_a_damaged_file_and_for_a_missing_one(server):
    lake, expected = Warehouse(server), set()
    for name in ("sound", "damaged", "missing"):
        table, before = lake.create_table(name, ids().schema), files_in(server.data_dir / "bodies")
        table.append(ids(*memoryview(noise(SIZE)).cast("q")))
        [body] = files_in(server.data_dir / "bodies") - before
        [task] = table.scan().plan_files()
        # Only an earlier snapshot reaches the file.
        table.overwrite(ids(1))
        if name == "damaged":
            flip(body)
        if name == "missing":
            server.cli("table", "force-delete", task.file.file_path)
        if name != "sound":
            expected.add((lake.full_name(name), task.file.file_path))
    report = failed_check(server)
    assert {(each["table"], each["file"]) for each in report["findings"] if each["table"]} == expected
    assert report["tables"] == 3


def test_a_tier_that_is_away_is_not_taken_for_damage(start, tmp_path):
    server = start(tiers={"infrequent": in_folder(tmp_path / "tier").settings})
    server.s3.put_object(Bucket=server.new_bucket(), Key="cold", Body=noise(SIZE), StorageClass="STANDARD_IA")
    server.settle()
    shutil.move(tmp_path / "tier", tmp_path / "away")
    report = failed_check(server)
    assert (report["damaged"], [each["key"] for each in report["findings"]]) == (0, ["cold"])
    shutil.move(tmp_path / "away", tmp_path / "tier")
    assert server.cli_json("check")["unreadable"] == 0


def test_the_scrub_finds_damage_by_itself_at_its_pace(start):
    server = start(scrub={"interval": "100ms", "rate_mb": 2})
    server.s3.put_object(Bucket=server.new_bucket(), Key="first", Body=noise(MIB))
    flip(put_file(server, "rotten", noise(SIZE)))

    def report_of_damage():
        printed = server.cli("check", "--last", "--json", check=False).stdout
        return printed and json.loads(printed)["damaged"] and json.loads(printed)

    report = wait_until(report_of_damage, "the scrub", interval=0.1)
    assert ([each["key"] for each in report["findings"]], report["is_requested"]) == (["rotten"], False)
    assert report["finished"] - report["started"] >= 500
    assert "a check found a fault" in server.log_text()


@pytest.mark.long
def test_a_scrub_goes_on_where_it_was_after_a_kill(start):
    server = start(scrub={"enabled": False})
    bucket = server.new_bucket()
    flip(put_file(server, "0 rotten", noise(SIZE)))
    for number in range(16):
        server.s3.put_object(Bucket=bucket, Key=f"{number + 1}", Body=noise(MIB))
    server.settings["scrub"] = {"interval": "1s", "rate_mb": 1}
    server.restart()
    api = Routes(server)
    stored = wait_until(lambda: (now := api.get("check")["running"]) and now["objects"] and now, "a save")
    server.kill()
    server.settings["scrub"]["interval"] = "24h"
    server.start()
    report = wait_until(lambda: api.get("check")["last"], "the end of the pass")
    assert (report["started"], report["objects"], report["damaged"]) == (stored["started"], 17, 1)
    assert server.log_text().count("a check found a fault") == 1
