"""Random and edge inputs for the bundled transforms. They are the same in every run."""

import math
from datetime import date, timedelta
from ipaddress import IPv4Address, IPv6Address
from random import Random

from harness.tools import REPOSITORY

BUNDLED = REPOSITORY / "plugins/bundled"


def points(count: int) -> list[tuple[float, float]]:
    random = Random(1)
    return [(random.uniform(-90, 90), random.uniform(-180, 180)) for _ in range(count)]


def edge_points() -> list[tuple[float, float]]:
    """The poles, the date line and the edges of geohash cells, with the doubles on either side."""

    def around(bound: float) -> list[float]:
        edges = [sign * bound * share for sign in (1, -1) for share in (0, 1, 1 / 2, 3 / 8, 12345 / 2**29)]
        near = [math.nextafter(edge, towards) for edge in edges for towards in (-bound, edge, bound)]
        return near + edges

    return [(lat, lon) for lat in around(90.0) for lon in around(180.0)]


def days(count: int) -> list[date]:
    """Random ones, and those around the start of each month in years with and without a leap day."""
    random = Random(2)
    first, last = date(1000, 1, 1).toordinal(), date(9000, 1, 1).toordinal()
    starts = [date(year, month, 1) for year in (1900, 1970, 2000, 2024) for month in range(1, 13)]
    edges = [start + timedelta(days=step) for start in starts for step in (-1, 0, 6, 7)]
    return edges + [date.fromordinal(random.randint(first, last)) for _ in range(count)]


def addresses(count: int) -> list[str]:
    random = Random(3)
    found = ["0.0.0.0", "255.255.255.255", "::", "::1", "FFFF:" * 7 + "FFFF", "::ffff:10.1.2.3", "::10.1.2.3"]
    found += [
        "",
        "1.2.3",
        "1.2.3.256",
        "01.2.3.4",
        " 1.2.3.4",
        "1.2.3.4/8",
        "1::2::3",
        "[::1]",
        "12345::",
        "é",
    ]
    for _ in range(count):
        # Runs of zero groups are where the ways to write an address differ.
        groups = [random.choice([0, random.getrandbits(15)]) for _ in range(8)]
        v6 = IPv6Address(b"".join(group.to_bytes(2) for group in groups))
        found += [str(IPv4Address(random.getrandbits(32))), random.choice([v6.compressed, v6.exploded])]
    return found


def urls() -> list[str]:
    """For each rule of the Public Suffix List, hosts at it and below it, in random forms."""
    random = Random(4)
    lines = (BUNDLED / "url_domain/public_suffix_list.dat").read_text(encoding="utf-8").splitlines()
    names = [line.lstrip("!*.") for line in lines if line and not line.startswith("//")]
    names += [".".join(_punycode(label) for label in name.split(".")) for name in names if not name.isascii()]
    forms = ["http://{}", "https://{}/a.b?c=d.e", "ftp://user:p@ss@{}:21", "HTTPS://{}.#x@y.z", "//{}?a/b"]
    hosts = [prefix + name for name in [*names, "unlisted"] for prefix in ("", "Shop.", "a-1.b_2.c.")]
    return [random.choice(forms).format(host) for host in hosts]


def _punycode(label: str) -> str:
    return label if label.isascii() else f"xn--{label.encode('punycode').decode()}"
