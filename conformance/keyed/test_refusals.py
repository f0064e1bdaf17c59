"""Keys that could never work."""

import pytest

from keyed.points import is_served, keyed_table, keying


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        ("geohash(lat, lon, 13)", "from 1 to 12"),
        ("h3(lat, lon, 16)", "from 0 to 15"),
        ("ip_prefix(kind, 33, 48)", "from 0 to 32"),
    ],
)
def test_a_constant_out_of_range_is_refused_and_leaves_the_pin(lake, call, cause):
    table = keyed_table(lake, 1)
    pin = keying(table)["pin"]
    assert cause in table.refusal("partition-by", f"cell = {call}")
    table.set_properties({"nunatak.partition-by": f"cell = {call}"})
    table.maintain()
    assert (keying(table)["pin"], cause in keying(table)["error"], is_served(table)) == (pin, True, True)


def test_a_key_and_a_partition_field_cannot_share_a_name(lake):
    table, key = keyed_table(lake, 1), "identity_of_4 = geohash(lat, lon, 2)"
    table.command("partition-by", key)
    table.maintain()
    assert is_served(table)
    table.partition_by(kind="identity")
    assert (is_served(table), "another name" in keying(table)["error"]) == (False, True)
    assert "partition field" in table.refusal("partition-by", key)
