"""What a replay costs, and a model of what AWS's Intelligent-Tiering would charge for it."""

from collections import Counter
from dataclasses import dataclass

from tiers_bench.pattern import Day

MONTH_DAYS = 30
GB = 2**30
# Frequent, Infrequent and Archive Instant Access: the days unread, and USD per GB-month in us-east-1.
AWS_TIERS = [(0, 0.023), (30, 0.0125), (90, 0.004)]
AWS_MONITORING_PER_OBJECT_MONTH = 0.0025 / 1000


@dataclass(frozen=True)
class Bill:
    """Amounts are USD for the whole replay."""

    # Of the three tiers that need no restore, from hot down.
    file_days: list[int]
    storage: float
    moves: float = 0
    retrievals: float = 0
    monitoring: float = 0

    @property
    def total(self) -> float:
        return self.storage + self.moves + self.retrievals + self.monitoring


def storage_cost(file_days: list[int], prices: list[float], file_bytes: int) -> float:
    price_days = sum(days * price for days, price in zip(file_days, prices, strict=True))
    return price_days * file_bytes / GB / MONTH_DAYS


def aws_bill(days: list[Day], file_bytes: int) -> Bill:
    """AWS charges for monitoring each object, and neither for moves nor for retrievals."""
    last_used: dict[int, int] = {}
    counts: Counter[int] = Counter()
    for today, day in enumerate(days):
        last_used |= dict.fromkeys([*day.writes, *day.reads], today)
        for used in last_used.values():
            counts[max(unread for unread, _ in AWS_TIERS if today - used >= unread)] += 1
    file_days = [counts[unread] for unread, _ in AWS_TIERS]
    storage = storage_cost(file_days, [price for _, price in AWS_TIERS], file_bytes)
    return Bill(file_days, storage, monitoring=sum(file_days) / MONTH_DAYS * AWS_MONITORING_PER_OBJECT_MONTH)
