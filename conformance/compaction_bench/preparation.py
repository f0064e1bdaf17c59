"""Builds a server's data folder with a case's tables. Each run starts from a copy of it."""

import os
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pyiceberg.schema import Schema
from pyiceberg.table.sorting import SortField, SortOrder
from pyiceberg.transforms import IdentityTransform

from bench.command import ONLY_ON_COMMAND, running, scratch_folder
from compaction_bench.lineitem import Lineitem
from compaction_bench.loading import EncodedFile, Loader
from compaction_bench.recipe import (
    BUCKET,
    FOR_NUNATAK,
    FOR_SPARK,
    FOR_WARM_UP,
    NAMESPACE,
    SORT_COLUMNS,
    Recipe,
)
from harness.catalog import PlainRest, pyiceberg_catalog
from harness.server import Server

PROPERTIES = {"format-version": "2", "write.parquet.compression-codec": "zstd"}
# Tables that have been quiet for a day are due, and the server would compact them as it starts.
KEPT_SECONDS = 12 * 3600


@contextmanager
def prepared_server(recipe: Recipe, kept: Path | None, parent: Path) -> Iterator[tuple[Server, int]]:
    """A running server in a throwaway folder, and the number of rows in its tables."""
    with scratch_folder(parent) as root:
        server = Server(root, config=ONLY_ON_COMMAND)
        rows = _copy_template(recipe, kept / recipe.name, server) if kept else _prepare(recipe, server)
        os.sync()
        with running(server):
            yield server, rows


def _copy_template(recipe: Recipe, template: Path, server: Server) -> int:
    # Written last, so a preparation that was interrupted is done again.
    row_count = template / "rows"
    if not row_count.exists() or time.time() - row_count.stat().st_mtime > KEPT_SECONDS:
        shutil.rmtree(template, ignore_errors=True)
        row_count.write_text(str(_prepare(recipe, Server(template, config=ONLY_ON_COMMAND))))
    shutil.copytree(template / server.data_dir.name, server.data_dir)
    return int(row_count.read_text())


def _prepare(recipe: Recipe, server: Server) -> int:
    print(f"{recipe.case}: writing the tables", file=sys.stderr)
    with running(server), scratch_folder(server.root) as scratch:
        lineitem = Lineitem(recipe.scale, scratch)
        loaders = _create_tables(recipe, server, lineitem.schema)
        for index, rows in enumerate(lineitem.slices(recipe.files)):
            file = EncodedFile.of(rows, lineitem.schema)
            for name, loader in loaders.items():
                for _ in range(int(index < recipe.warm_up_files) if name == FOR_WARM_UP else recipe.copies):
                    loader.add(file)
        for loader in loaders.values():
            loader.commit()
        return loaders[FOR_NUNATAK].live_rows


def _create_tables(recipe: Recipe, server: Server, schema: Schema) -> dict[str, Loader]:
    server.client("s3tables").create_table_bucket(name=BUCKET)
    catalog, s3, rest = pyiceberg_catalog(server, BUCKET), server.client("s3"), PlainRest(server, BUCKET)
    catalog.create_namespace(NAMESPACE)
    columns = SORT_COLUMNS if recipe.case == "sorted" else ()
    fields = [SortField(schema.find_field(column).field_id, IdentityTransform()) for column in columns]
    order = SortOrder(*fields, order_id=1 if fields else 0)
    names = [FOR_NUNATAK, FOR_SPARK, FOR_WARM_UP] if recipe.with_spark else [FOR_NUNATAK]
    return {
        name: Loader(
            catalog.create_table((NAMESPACE, name), schema, sort_order=order, properties=dict(PROPERTIES)),
            s3,
            rest,
            with_deletes=recipe.case == "deletes",
        )
        for name in names
    }
