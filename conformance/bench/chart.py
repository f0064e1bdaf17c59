"""Nunatak's lead over the best peer in each work, as bars on a logarithmic scale."""

from html import escape
from math import log10

from bench.reading import Reading, contests

LABEL_WIDTH, PLOT_WIDTH, ROW_HEIGHT, TOP = 380, 440, 24, 48
LEAST, MOST = 0.2, 100
TICKS = (0.2, 0.5, 1, 2, 5, 10, 20, 50, 100)


def _x(lead: float) -> float:
    share = log10(min(max(lead, LEAST), MOST) / LEAST) / log10(MOST / LEAST)
    return round(LABEL_WIDTH + share * PLOT_WIDTH, 1)


def draw(readings: list[Reading]) -> str:
    rows = [
        (each.work, peer, each.lead_over(peer)) for each in contests(readings) if (peer := each.best_peer())
    ]
    width, bottom = LABEL_WIDTH + PLOT_WIDTH + 150, TOP + len(rows) * ROW_HEIGHT
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {bottom + 30}" '
        'font-family="sans-serif" font-size="13" fill="#1f2933">',
        '<rect width="100%" height="100%" fill="#fff"/>',
        '<text x="16" y="26" font-size="15" font-weight="bold">'
        "Nunatak's lead over the best peer, as a factor. Below 1 it is behind</text>",
    ]
    for tick in TICKS:
        colour = "#52606d" if tick == 1 else "#e4e7eb"
        parts.append(f'<path d="M{_x(tick)} {TOP - 4}V{bottom}" stroke="{colour}"/>')
        parts.append(f'<text x="{_x(tick)}" y="{bottom + 18}" text-anchor="middle">{tick}</text>')
    for position, (work, peer, lead) in enumerate(rows):
        y, (left, right) = TOP + position * ROW_HEIGHT, sorted([_x(1), _x(lead)])
        colour = "#1a7fa8" if lead >= 1 else "#c2571a"
        parts += [
            f'<text x="{LABEL_WIDTH - 8}" y="{y + 15}" text-anchor="end">{escape(work)}</text>',
            f'<rect x="{left}" y="{y + 3}" width="{right - left:.1f}" height="16" fill="{colour}"/>',
            f'<text x="{right + 6}" y="{y + 15}"><tspan font-weight="bold">{lead:.1f}</tspan> '
            f"{escape(peer)}</text>",
        ]
    return "\n".join([*parts, "</svg>", ""])
