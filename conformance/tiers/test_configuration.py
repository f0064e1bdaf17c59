"""The `tiers` table of the configuration file."""

import shutil

import pytest

from tiers.calls import BODY, put
from tiers.places import in_folder, on_minio
from wire.objects import MIB, read

# The server stops before it would connect.
LOOPBACK = {"endpoint": "http://127.0.0.1:1", "allow_http": "true", "region": "us-east-1"}
KEYS = {"access_key_id": "id", "secret_access_key": "not-for-the-log"}


@pytest.mark.parametrize(
    ("tiers", "cause"),
    [
        ({"lukewarm": {}}, "lukewarm"),
        ({"hot_capacity": "12 parsecs"}, "hot_capacity"),
        ({"infrequent_after_days": 0}, "infrequent_after_days"),
        ({"infrequent_after_days": 90}, "infrequent_after_days"),
        ({"hot": {"url": "file:///srv/hot"}}, "hot"),
        ({"infrequent": {"url": "ftp://cold/lake"}}, "URL"),
        ({"infrequent": {"url": "file://relative"}}, "file:///PATH"),
        ({"infrequent": {"url": "s3://cold", "options": LOOPBACK}}, "credentials"),
        ({"infrequent": {"url": "s3://cold", "options": LOOPBACK | KEYS | {"colour": "blue"}}}, "colour"),
    ],
)
def test_a_bad_setting_stops_the_start_and_is_named(start, tiers, cause):
    with pytest.raises(RuntimeError, match=f"(?s)exited with 1.*{cause}") as failure:
        start(tiers=tiers)
    assert KEYS["secret_access_key"] not in str(failure.value)


def test_a_tier_with_bytes_changes_its_address_only_with_its_marker(start, tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"
    server = start(tiers={"infrequent": in_folder(old).settings})
    put(server.s3, server.new_bucket(), "key", "STANDARD_IA")
    server.wait_for_spread("data", infrequent=1)
    server.settle()
    for tiers in ({}, {"infrequent": in_folder(new).settings}):
        server.settings["tiers"] = tiers
        with pytest.raises(RuntimeError, match="the tier infrequent holds bytes"):
            server.restart()
    shutil.copytree(old, new, dirs_exist_ok=True)
    shutil.rmtree(old)
    server.start()
    assert read(server.s3, "data", "key") == BODY


def test_compression_can_be_turned_off(start):
    server = start(tiers={"archive_instant": {"compress": False}})
    for storage_class in ("STANDARD_IA", "GLACIER_IR"):
        put(server.s3, server.new_bucket(), storage_class, storage_class, Body=bytes(MIB))
    server.wait_for_spread("data", infrequent=1, archive_instant=1)
    assert sum(server.own_folders.segments("infrequent").values()) < MIB / 100
    assert sum(server.own_folders.segments("archive_instant").values()) >= MIB


def test_two_data_folders_share_a_remote_bucket(start, minio):
    place = on_minio(minio)
    first, second = (start(tiers={"infrequent": place.settings}) for _ in range(2))
    for server in (first, second):
        put(server.s3, server.new_bucket(), "key", "STANDARD_IA")
        server.wait_for_spread("data", infrequent=1)
    assert len({name.split("/")[1] for name in place.segments()}) == 2
    assert read(first.s3, "data", "key") == read(second.s3, "data", "key") == BODY
    assert minio.secret_key not in first.cli("tiers", "--json").stdout + first.log_text()
