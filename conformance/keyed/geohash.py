"""Geohashes by halving intervals, to check the server's against."""

from typing import NamedTuple

ALPHABET = "0123456789bcdefghjkmnpqrstuvwxyz"


class Cell(NamedTuple):
    name: str
    south: float
    north: float
    west: float
    east: float

    @property
    def by_key(self) -> str:
        return f"cell = '{self.name}'"

    @property
    def by_coordinates(self) -> str:
        return f"lat >= {self.south} AND lat < {self.north} AND lon >= {self.west} AND lon < {self.east}"


def cell_of(lat: float, lon: float, precision: int) -> Cell:
    lons, lats, bits = [-180.0, 180.0], [-90.0, 90.0], ""
    for place in range(5 * precision):
        value, interval = (lat, lats) if place % 2 else (lon, lons)
        middle = sum(interval) / 2
        bits += str(int(value >= middle))
        interval[value < middle] = middle
    name = "".join(ALPHABET[int(bits[start : start + 5], 2)] for start in range(0, len(bits), 5))
    return Cell(name, lats[0], lats[1], lons[0], lons[1])
