import shutil
import time

import pytest

from harness.waiting import wait_until
from safekeeping.contents import BUCKET, fill, verify
from safekeeping.damage import cut_short, files_in, flip, put_file
from safekeeping.routes import Routes
from tiers.places import in_folder
from wire.objects import keys, noise, read
from wire.webhook import Webhook

SIZE = 200_000


def refusal(server, *command):
    result = server.cli(*command, check=False)
    assert result.returncode == 1, result.stdout
    return result.stderr


def options_for(store):
    options = {
        "endpoint": store.url,
        "region": "us-east-1",
        "allow_http": "true",
        "access_key_id": store.access_key,
        "secret_access_key": store.secret_key,
    }
    return [f"--option={key}={value}" for key, value in options.items()]


def test_everything_comes_back_with_the_disk_and_the_tiers_gone(start, server, tmp_path):
    original = start(tiers={"infrequent": in_folder(tmp_path / "tier").settings})
    fill(original)
    remote = ["s3://data/backups/lake", *options_for(server)]
    original.cli("backup", tmp_path / "backup")
    original.cli("backup", *remote)
    assert original.cli_json("backup", *remote)["copied_bodies"] == 0
    original.stop()
    shutil.rmtree(original.data_dir)
    shutil.rmtree(tmp_path / "tier")

    server.cli("restore", *remote, tmp_path / "restored")
    for folder in ("backup", "restored"):
        copy = start(tmp_path / folder)
        verify(copy)
        assert copy.cli_json("check")["findings"] == []
        copy.settle()
        assert copy.spread(BUCKET)["infrequent"] == 2


def test_a_later_backup_copies_only_what_is_new_and_drops_what_is_gone(start, server, tmp_path):
    for key, size in {"small": 10, "stays": SIZE, "goes": SIZE}.items():
        server.s3.put_object(Bucket="data", Key=key, Body=noise(size))
    assert server.cli_json("backup", tmp_path)["copied_bodies"] == 3
    server.s3.delete_object(Bucket="data", Key="goes")
    server.s3.put_object(Bucket="data", Key="new", Body=noise(SIZE, 1))
    second = server.cli_json("backup", tmp_path)
    assert (second["bodies"], second["copied_bodies"], second["removed_files"]) == (3, 1, 1)
    assert SIZE < second["copied_bytes"] < 2 * SIZE
    assert len(files_in(tmp_path / "bodies")) == 2

    copy = start(tmp_path)
    assert keys(copy.s3, "data") == ["new", "small", "stays"]
    assert read(copy.s3, "data", "new") == noise(SIZE, 1)
    copy.stop()
    assert "has been served" in refusal(server, "backup", tmp_path)


def test_a_backup_that_fails_leaves_the_one_before(start, server, tmp_path):
    backup, first = tmp_path / "backup", tmp_path / "first"
    put_file(server, "early", noise(SIZE))
    server.cli("backup", backup)
    server.s3.delete_object(Bucket="data", Key="early")
    put_file(server, "late", noise(SIZE, 1))
    flip(put_file(server, "rotten", noise(SIZE, 2)))
    for folder in (backup, first):
        assert "is damaged on the server" in refusal(server, "backup", folder)

    with pytest.raises(RuntimeError, match="holds no complete backup"):
        start(first)
    earlier = start(backup)
    assert (keys(earlier.s3, "data"), read(earlier.s3, "data", "early")) == (["early"], noise(SIZE))
    assert len(files_in(backup / "bodies")) == 1

    assert "1 damaged bodies were left out" in refusal(server, "backup", first, "--skip-damaged")
    partial = start(first)
    assert read(partial.s3, "data", "late") == noise(SIZE, 1)
    assert "damaged s3://data/rotten: " in partial.cli("check", check=False).stdout


def test_a_damaged_backup_and_a_place_that_is_taken_are_refused(start, server, tmp_path):
    backup = tmp_path / "backup"
    put_file(server, "large", noise(SIZE))
    server.cli("backup", backup)
    assert "is not empty" in refusal(server, "backup", tmp_path)
    assert "is not empty" in refusal(server, "restore", backup, tmp_path)
    assert "is a data folder" in refusal(server, "backup", server.data_dir)
    assert "another server" in refusal(start(), "backup", backup)
    assert "is not empty" in refusal(server, "backup", "s3://data", *options_for(server))

    [body] = files_in(backup / "bodies")
    cut_short(body)
    with pytest.raises(RuntimeError, match="is missing or cut short"):
        start(backup)
    assert server.cli_json("backup", backup)["copied_bodies"] == 1
    for chunk in files_in(backup / "nunatak-backup" / "rows"):
        flip(chunk)
    assert "is missing or damaged" in refusal(server, "restore", backup, tmp_path / "restored")
    with pytest.raises(RuntimeError, match="holds no complete backup"):
        start(tmp_path / "restored")


def test_without_its_keys_a_backup_needs_the_master_key(start, server, tmp_path):
    server.s3.put_object(Bucket="data", Key="sealed", Body=b"secret", ServerSideEncryption="AES256")
    master_key = server.data_dir / "master.key"
    assert server.cli_json("backup", tmp_path, "--without-keys")["has_master_key"] is False
    assert not any(master_key.read_bytes().strip() in path.read_bytes() for path in files_in(tmp_path))
    with pytest.raises(RuntimeError, match=r"master key .* is missing"):
        start(tmp_path)
    assert read(start(tmp_path, master_key_file=str(master_key)).s3, "data", "sealed") == b"secret"


def test_a_backup_in_progress_holds_the_collector_for_its_own_bodies(server):
    routes, body = Routes(server), put_file(server, "deleted", noise(SIZE))
    begin = {"destination": "somewhere", "replaces": False, "with_keys": False}
    hold = routes.step("begin", **begin).json()["hold"]
    assert routes.step("begin", **begin).status_code == 409
    server.s3.delete_object(Bucket="data", Key="deleted")
    [name] = routes.step("bodies", hold=hold, after="").json()["bodies"]
    # Five times the grace.
    time.sleep(0.5)
    assert noise(SIZE) in routes.step("pieces", hold=hold, pieces=[[name, 0]]).content
    assert routes.step("pieces", hold=hold, pieces=[[name, 2**64 - 1]]).status_code == 400
    assert routes.step("end", hold=hold).ok
    wait_until(lambda: not body.exists(), "the body to be freed", interval=0.02)
    assert routes.step("renew", hold=hold).status_code == 409


def test_a_restored_copy_leaves_its_originals_tier_and_webhook_alone(start, tmp_path):
    tier, backup = in_folder(tmp_path / "tier"), tmp_path / "backup"
    with Webhook() as webhook:
        webhook.status = 500
        settings = {"tiers": {"infrequent": tier.settings}, "webhooks": {"hook": {"url": webhook.url}}}
        original = start(**settings)
        queue = {"QueueArn": "arn:aws:sqs:us-east-1:000000000000:hook", "Events": ["s3:ObjectCreated:*"]}
        original.s3.put_bucket_notification_configuration(
            Bucket=original.new_bucket(), NotificationConfiguration={"QueueConfigurations": [queue]}
        )
        for key in ("stays", "goes"):
            original.s3.put_object(Bucket="data", Key=key, Body=noise(SIZE), StorageClass="STANDARD_IA")
        original.settle()
        original.cli("backup", backup)
        original.stop()
        before, webhook.status = tier.sizes(), 200

        copy = start(backup, **settings)
        copy.s3.delete_object(Bucket="data", Key="goes")
        wait_until(lambda: "restored from" in copy.log_text(), "the tier to be refused", interval=0.02)
        wait_until(lambda: len(files_in(backup / "bodies")) == 1, "a collection", interval=0.02)
        assert read(copy.s3, "data", "stays") == noise(SIZE)
        assert (tier.sizes(), webhook.records("data")) == (before, [])

        # The copy takes the original's place.
        [folder] = (tmp_path / "tier").iterdir()
        shutil.rmtree(folder)
        (backup / "muted").unlink()
        copy.restart()
        copy.wait_for_spread("data", infrequent=1)
        wait_until(lambda: len(webhook.records("data")) == 2, "the events", interval=0.02)
