"""The table that the compaction parts rewrite: lineitem in small files, and a fresh copy for each round."""

from collections.abc import Iterator
from contextlib import contextmanager

from bench.errors import BenchError
from bench.options import Options
from compaction_bench.inspection import checksum_of, is_sorted, layout_of
from compaction_bench.preparation import prepared_server
from compaction_bench.recipe import FOR_NUNATAK, Recipe
from harness.server import Server

FILES_IN_A_SCALE_FACTOR = 2000
TARGET_MIB = 512


class SmallFiles:
    def __init__(self, case: str, options: Options) -> None:
        files = options.small_files
        self.case, self.title = case, f"{files:,} files, {case}"
        self._recipe = Recipe(case, files / FILES_IN_A_SCALE_FACTOR, files, copies=1, with_spark=True)
        self._folder = options.dir
        with self.untouched() as server:
            self._checksum = checksum_of(server, FOR_NUNATAK)

    @contextmanager
    def untouched(self, name: str = FOR_NUNATAK) -> Iterator[Server]:
        with prepared_server(self._recipe, self._folder / "prepared", self._folder) as (server, _):
            if (found := layout_of(server, name).data_files) != self._recipe.files:
                raise BenchError(f"{name} has {found} data files before its compaction")
            yield server

    def require_same_rows(self, what: str, checksum: tuple[int, int]) -> None:
        if checksum != self._checksum:
            raise BenchError(f"the count and checksum of {what} are {checksum}, not {self._checksum}")

    def require_compacted(self, server: Server, name: str = FOR_NUNATAK) -> None:
        self.require_same_rows(name, checksum_of(server, name))
        layout = layout_of(server, name)
        if layout.data_files > 1 + 2 * layout.size // (TARGET_MIB << 20):
            raise BenchError(f"{name} still has {layout.data_files} data files")
        if self.case == "sorted" and not is_sorted(server, name):
            raise BenchError(f"the files of {name} are not sorted")
