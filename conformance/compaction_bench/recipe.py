"""What is measured: the cases, and the size of their tables."""

from dataclasses import dataclass

BUCKET = "lake"
NAMESPACE = "tpch"
CASES = ("plain", "deletes", "sorted")
SORT_COLUMNS = ("l_shipdate", "l_orderkey")
DELETED_SHARE = 0.01
# The tables of a case. The first two hold the same bytes, and the last a part of them.
FOR_NUNATAK, FOR_SPARK, FOR_WARM_UP = "for_nunatak", "for_spark", "for_warm_up"


@dataclass(frozen=True)
class Recipe:
    case: str
    scale: float
    files: int
    copies: int
    with_spark: bool

    @property
    def name(self) -> str:
        contestants = "both" if self.with_spark else "alone"
        return f"{self.case}-sf{self.scale:g}-{self.files}x{self.copies}-{contestants}"

    @property
    def warm_up_files(self) -> int:
        return min(self.files, max(5, self.files // 5))
