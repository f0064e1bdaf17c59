"""The bundled transforms, against implementations that share no code with them."""

from datetime import date
from ipaddress import ip_address, ip_network
from urllib.parse import urlsplit

import fiscalyear
import h3
import pygeohash
import pytest
from publicsuffixlist import PublicSuffixList

from plugins import samples
from plugins.api import refusal

OFF_THE_GLOBE = [(90.0001, 0), (-91, 0), (0, 180.0001), (0, -1e300), ("NaN", 0), (0, "Infinity"), (None, 0)]


def columns(rows):
    return [list(column) for column in zip(*rows, strict=True)]


def test_geohash(api):
    rows = [(*point, 1 + row % 12) for row, point in enumerate(samples.points(20_000))]
    rows += [(*point, 12) for point in samples.edge_points()]
    assert api.eval("geohash", *columns(rows)) == [pygeohash.encode(*row) for row in rows]


def test_h3(api):
    pentagons = [h3.cell_to_latlng(cell) for cell in h3.get_pentagons(0)]
    near = [(lat + step, lon - step) for lat, lon in pentagons for step in (0, 1e-5, -1e-3, 0.3)]
    edges = [(90.0, 0.0), (-90.0, 0.0), (0.0, 0.0), (12.3, 180.0), (12.3, -180.0), (-5e-324, 5e-324), *near]
    rows = [(*point, row % 16) for row, point in enumerate(samples.points(20_000))]
    rows += [(*point, resolution) for point in edges for resolution in range(16)]
    assert api.eval("h3", *columns(rows)) == [h3.latlng_to_cell(*row) for row in rows]


@pytest.mark.parametrize("plugin", ["geohash", "h3"])
def test_a_point_off_the_globe_has_no_cell(api, plugin):
    assert api.eval(plugin, *columns(OFF_THE_GLOBE), 5) == [None] * len(OFF_THE_GLOBE)


def fiscal_labels(day: date):
    fiscal = fiscalyear.FiscalDate(day.year, day.month, day.day)
    year, week = f"FY{fiscal.fiscal_year}", (fiscal.fiscal_day + 6) // 7
    return year, f"{year}-Q{fiscal.fiscal_quarter}", f"{year}-M{fiscal.fiscal_month:02}", f"{year}-W{week:02}"


@pytest.mark.parametrize("first_month", range(1, 13))
def test_fiscal_period(api, first_month):
    days = samples.days(150)
    start_year = "same" if first_month == 1 else "previous"
    with fiscalyear.fiscal_calendar(start_year=start_year, start_month=first_month, start_day=1):
        expected = columns(fiscal_labels(day) for day in days)
    texts = [day.isoformat() for day in days]
    units = ["year", "quarter", "month", "week"]
    assert [api.eval("fiscal_period", texts, first_month, unit) for unit in units] == expected


def test_a_fiscal_year_has_four_digits(api):
    days = [-(2**31), "0001-01-01", "9999-12-31", 2**31 - 1]
    assert api.eval("fiscal_period", days, 1, "year") == [None, "FY0001", "FY9999", None]


def test_url_domain(api):
    urls, suffixes = samples.urls(), PublicSuffixList()
    assert api.eval("url_domain", urls) == [suffixes.privatesuffix(urlsplit(url).hostname) for url in urls]


def test_url_domain_of_what_is_not_quite_a_url(api):
    domains = {
        " www.example.com:80/a?b=http://other.org\n": "example.com",
        "https://example.com\\@other.org/": "example.com",
        "http://www.BÜCHER.de": "bücher.de",
        "http://example.com/" + "a" * 2**20: "example.com",
    }
    without = ["", ".", "localhost", "http://", "file:///a.b", "http://[2001:db8::1]/", "10.0.0.1", "a..com"]
    without += ["not a url.com", "a." * 200 + "com", None]
    assert api.eval("url_domain", [*domains, *without]) == [*domains.values(), *[None] * len(without)]


def network(text, v4_bits, v6_bits):
    try:
        address = ip_address(text)
    except ValueError:
        return None
    address = getattr(address, "ipv4_mapped", None) or address
    return str(ip_network((address, v4_bits if address.version == 4 else v6_bits), strict=False))


def test_ip_prefix(api):
    rows = [(text, row % 33, row % 129) for row, text in enumerate(samples.addresses(5000))]
    rows += [
        (text, *bits) for text in samples.addresses(0) for bits in [(0, 0), (1, 1), (31, 127), (32, 128)]
    ]
    assert api.eval("ip_prefix", *columns(rows)) == [network(*row) for row in rows]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (("geohash", 0, 0, 13), "the precision must be from 1 to 12"),
        (("h3", 0, 0, -1), "the resolution must be from 0 to 15"),
        (("fiscal_period", "2024-01-01", 0, "year"), "the first month must be from 1 to 12"),
        (("fiscal_period", "2024-01-01", 1, "day"), "the unit must be"),
        (("ip_prefix", "::1", 33, 0), "from 0 to 32 bits"),
    ],
)
def test_a_constant_out_of_range_is_named(api, call, cause):
    status, message = refusal(api.try_eval(*call))
    assert status == 422
    assert cause in message
