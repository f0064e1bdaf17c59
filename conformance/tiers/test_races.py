"""Clients act while a move is under way."""

import pytest
from botocore.exceptions import BotoCoreError, ClientError

from tiers.calls import BODY, put, set_rules, transition
from tiers.expect import becomes
from tiers.proxy import COPY, READ
from wire.objects import MIB, keys, noise, read


@pytest.mark.parametrize("step", [COPY, READ], ids=["copy", "verify"])
def test_an_overwrite_and_a_delete_win_over_a_move(gateway, proxy, remote, step):
    s3, stall = gateway.s3, proxy.stall(step, lands=True)
    put(s3, "data", "overwritten", "STANDARD_IA")
    s3.copy_object(Bucket="data", Key="deleted", CopySource="data/overwritten", StorageClass="STANDARD_IA")
    stall.wait()
    assert read(s3, "data", "overwritten") == BODY
    put(s3, "data", "overwritten", Body=b"newer")
    s3.delete_object(Bucket="data", Key="deleted")
    assert remote.segments()
    stall.release()
    gateway.settle()
    gateway.wait_for_no_copies(remote)
    assert keys(s3, "data") == ["overwritten"]
    assert (read(s3, "data", "overwritten"), gateway.tier_of("data", "overwritten")) == (b"newer", "hot")


def test_a_hot_copy_made_during_a_move_keeps_the_bytes_hot(gateway, proxy, remote):
    stall = proxy.stall(READ)
    put(gateway.s3, "data", "cold", "STANDARD_IA")
    stall.wait()
    gateway.s3.copy_object(Bucket="data", Key="hot", CopySource="data/cold")
    stall.release()
    gateway.settle()
    assert (gateway.spread("data"), remote.segments()) == ({"hot": 2}, {})
    gateway.s3.delete_object(Bucket="data", Key="hot")
    gateway.wait_for_spread("data", infrequent=1)
    assert read(gateway.s3, "data", "cold") == BODY


def test_downloads_outlast_two_moves_and_a_delete(start):
    # Far more than the sockets' buffers take, so that the server is still sending.
    body = noise(MIB) * 40
    server = start()
    s3, bucket = server.s3, server.new_bucket()
    put(s3, bucket, "key", Body=body)
    downloads = []
    for storage_class, tier in [("STANDARD_IA", "infrequent"), ("GLACIER_IR", "archive_instant")]:
        downloads.append(s3.get_object(Bucket=bucket, Key="key")["Body"])
        assert downloads[-1].read(1000) == body[:1000]
        set_rules(s3, bucket, transition(storage_class))
        server.wait_for_spread(bucket, **{tier: 1})
    s3.delete_object(Bucket=bucket, Key="key")

    # Once a later object's copy is gone, the grace of the earlier ones is over too.
    held = server.own_folders.segments("infrequent").keys()
    s3.delete_bucket_lifecycle(Bucket=bucket)
    put(s3, bucket, "later", "STANDARD_IA")
    server.wait_for_spread(bucket, infrequent=1)
    s3.delete_object(Bucket=bucket, Key="later")
    becomes(lambda: server.own_folders.segments("infrequent").keys() <= held, True)

    assert all(download.read() == body[1000:] for download in downloads)
    server.wait_for_no_copies()


def test_a_copy_that_reads_back_wrong_is_given_up_and_made_again(gateway, proxy, remote):
    proxy.spoils = READ
    put(gateway.s3, "data", "key", "STANDARD_IA")
    becomes(lambda: bool(proxy.replies(READ)), True)
    becomes(remote.segments, {})
    assert gateway.spread("data") == {"hot": 1}
    assert read(gateway.s3, "data", "key") == BODY

    proxy.spoils = None
    gateway.wait_for_spread("data", infrequent=1)
    gateway.settle()
    assert len(remote.segments()) == 1

    proxy.spoils = READ
    with pytest.raises((ClientError, BotoCoreError)):
        read(gateway.s3, "data", "key")
