"""`kill -9` at each step of a move. The proxy holds the step's request, so that the kill lands there."""

import pytest

from tiers.calls import FOREVER, put, restore, set_rules, transition, wait_for_restore
from tiers.proxy import COPY, DELETE, READ
from wire.objects import MIB, noise, read

BODY = noise(8 * MIB + 100_000)


def crash_at(stall, server):
    stall.wait()
    server.kill()
    stall.drop()
    server.start()


def assert_one_copy_and_then_none(server, remote, tier):
    server.wait_for_spread("data", **{tier: 1})
    server.settle()
    assert read(server.s3, "data", "key") == BODY
    here, there = server.local_copies(), list(remote.segments())
    copies, strays = (here, there) if tier == "hot" else (there, here)
    assert sorted(name[-2:] for name in copies) == [".0", ".1"]
    assert all(f"/{tier}/" in name for name in copies)
    assert strays == []
    server.s3.delete_object(Bucket="data", Key="key")
    server.wait_for_no_copies(remote)


@pytest.mark.parametrize(
    ("pattern", "lands"),
    [
        pytest.param(r"PUT .*/marker", True, id="the marker is written"),
        pytest.param(COPY, False, id="the intent is recorded"),
        pytest.param(COPY, True, id="a segment is copied"),
        pytest.param(READ, False, id="a segment is being verified"),
        pytest.param(r"GET .*\.1$", True, id="the last segment is read back"),
    ],
)
def test_a_crash_before_the_switch(gateway, proxy, remote, pattern, lands):
    stall = proxy.stall(pattern, lands=lands)
    put(gateway.s3, "data", "key", "STANDARD_IA", Body=BODY)
    stall.wait()
    assert gateway.spread("data") == {"hot": 1}
    crash_at(stall, gateway)
    assert read(gateway.s3, "data", "key") == BODY
    assert_one_copy_and_then_none(gateway, remote, "infrequent")


def test_a_crash_between_the_switch_and_the_delete_of_the_hot_file(gateway, remote):
    gateway.settings["storage"] = {"grace": "1h"}
    gateway.restart()
    put(gateway.s3, "data", "key", "STANDARD_IA", Body=BODY)
    gateway.wait_for_spread("data", infrequent=1)
    gateway.kill()
    assert len(gateway.local_copies()) == 1
    gateway.settings["storage"] = {"grace": "100ms"}
    gateway.start()
    assert_one_copy_and_then_none(gateway, remote, "infrequent")


@pytest.mark.parametrize("lands", [False, True], ids=["before it lands", "after it lands"])
def test_a_crash_at_the_delete_of_the_old_copy(gateway, proxy, remote, lands):
    put(gateway.s3, "data", "key", "STANDARD_IA", Body=BODY)
    gateway.wait_for_spread("data", infrequent=1)
    stall = proxy.stall(DELETE, lands=lands)
    set_rules(gateway.s3, "data", transition("GLACIER_IR"))
    stall.wait()
    assert bool(remote.segments("infrequent")) != lands
    crash_at(stall, gateway)
    assert_one_copy_and_then_none(gateway, remote, "archive_instant")


def test_a_crash_halfway_back_to_the_hot_tier(gateway, proxy, remote):
    put(gateway.s3, "data", "key", "GLACIER", Body=BODY)
    gateway.wait_for_spread("data", archive=1)
    stall = proxy.stall(r"GET .*\.1$")
    assert restore(gateway.s3, "data", "key", Days=FOREVER) == 202
    crash_at(stall, gateway)
    wait_for_restore(gateway.s3, "data", "key")
    assert_one_copy_and_then_none(gateway, remote, "hot")


def test_a_crash_while_a_deleted_objects_copy_is_removed(gateway, proxy, remote):
    put(gateway.s3, "data", "key", "STANDARD_IA", Body=BODY)
    gateway.wait_for_spread("data", infrequent=1)
    stall = proxy.stall(DELETE)
    gateway.s3.delete_object(Bucket="data", Key="key")
    stall.wait()
    assert len(remote.segments()) == 2
    crash_at(stall, gateway)
    gateway.wait_for_no_copies(remote)
