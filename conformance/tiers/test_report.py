"""`nunatak tiers`, against arithmetic done here."""

from pytest import approx

from tiers.calls import put
from tiers.expect import becomes
from tiers.server import TIERS
from wire.objects import MIB, noise, read

GB = 2**30
PRICES = [0.023, 0.0125, 0.004, 0.0036, 0.00099]
MOVE_PRICES = [0, 0.01, 0.02, 0.03, 0.05]
CLASSES = ["STANDARD", "STANDARD_IA", "GLACIER_IR", "GLACIER", "DEEP_ARCHIVE"]
SIZES = [300_000, MIB, 2 * MIB, 500_000, 700_000]


def test_usage_and_cost_add_up_at_the_default_prices_and_survive_a_restart(start):
    server = start()
    s3, files, other = server.s3, server.new_bucket("files"), server.new_bucket("other")
    for storage_class, size in zip(CLASSES, SIZES, strict=True):
        put(s3, files, storage_class, storage_class, Body=noise(size))
    put(s3, other, "small", Body=bytes(1000))
    server.settle()
    for key in ("STANDARD", "STANDARD_IA", "GLACIER_IR"):
        read(s3, files, key)
    server.restart()
    report = server.report()

    def column(name):
        return [tier[name] for tier in report["tiers"]]

    sizes = [SIZES[0] + 1000, *SIZES[1:]]
    assert (column("name"), column("url"), column("price")) == (TIERS, [None] * 5, PRICES)
    assert (column("objects"), column("bytes")) == ([2, 1, 1, 1, 1], sizes)
    assert column("stored_bytes") == [
        sizes[0],
        *(sum(server.own_folders.segments(t).values()) for t in TIERS[1:]),
    ]
    assert (column("moves"), column("moved_bytes")) == ([0, 1, 1, 1, 1], [0, *SIZES[1:]])
    assert column("retrieved_bytes") == [0, MIB, 2 * MIB, 0, 0]
    assert [count > 0 for count in column("retrievals")] == [False, True, True, False, False]
    assert {each["name"]: each["tiers"] for each in report["buckets"]} == {
        files: {tier: {"objects": 1, "bytes": size} for tier, size in zip(TIERS, SIZES, strict=True)},
        other: {"hot": {"objects": 1, "bytes": 1000}},
    }

    monthly = [size / GB * price for size, price in zip(sizes, PRICES, strict=True)]
    cost = {
        "storage": sum(monthly),
        "moves": sum(MOVE_PRICES) / 1000,
        "retrievals": (MIB * 0.01 + 2 * MIB * 0.03) / GB,
    }
    total, all_hot = sum(cost.values()), sum(sizes) / GB * PRICES[0]
    assert column("monthly_cost") == approx(monthly)
    assert report["cost"] == approx(cost | {"total": total, "all_hot": all_hot, "saving": all_hot - total})


def test_prices_can_be_set_and_traffic_is_charged_for_30_days(start):
    prices = {"price": 1024.0, "move_price": 500.0, "retrieval_price": 256.0}
    server = start(tiers={"hot": {"price": 4096.0}, "infrequent": prices})
    s3, bucket = server.s3, server.new_bucket()
    put(s3, bucket, "key", "STANDARD_IA", Body=noise(MIB))
    s3.copy_object(Bucket=bucket, Key="copy", CopySource=f"{bucket}/key", StorageClass="STANDARD_IA")
    server.settle()
    read(s3, bucket, "key")
    expected = {"storage": 2, "moves": 0.5, "retrievals": 0.25, "total": 2.75, "all_hot": 8, "saving": 5.25}
    assert server.report()["cost"] == approx(expected)
    assert server.figures("infrequent")["stored_bytes"] == approx(MIB, rel=0.01)
    rows = [line.split() for line in server.cli("tiers").stdout.splitlines()]
    assert ["data", "infrequent", "2", "2.0", "MiB"] in rows
    assert ["saving", "5.25", "USD", "a", "month"] in rows

    server.set_day("1ms")
    becomes(lambda: server.report()["cost"]["total"], approx(2))
    assert server.figures("infrequent")["moves"] == 1
