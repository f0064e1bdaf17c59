"""Fills one table: uploads files with their metrics, and commits them in one or two snapshots."""

import random
import time
import uuid
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.io.pyarrow import (
    compute_statistics_plan,
    data_file_statistics_from_parquet_metadata,
    parquet_path_to_id_mapping,
    schema_to_pyarrow,
)
from pyiceberg.manifest import (
    DataFile,
    DataFileContent,
    FileFormat,
    ManifestContent,
    ManifestEntry,
    ManifestFile,
    ManifestWriterV2,
    write_manifest_list,
)
from pyiceberg.schema import Schema
from pyiceberg.table import Table
from pyiceberg.typedef import Record
from pyiceberg.types import LongType, NestedField, StringType

from compaction_bench.lineitem import encode
from compaction_bench.recipe import BUCKET, DELETED_SHARE
from harness.catalog import PlainRest

FILES_IN_A_MANIFEST = 500
POSITION_DELETE = Schema(
    NestedField(2147483546, "file_path", StringType(), required=True),
    NestedField(2147483545, "pos", LongType(), required=True),
)


@dataclass(frozen=True)
class EncodedFile:
    body: bytes
    metrics: dict[str, Any]

    @classmethod
    def of(cls, rows: pa.Table, schema: Schema, metrics_mode: str = "truncate(16)") -> "EncodedFile":
        body = encode(rows)
        statistics = data_file_statistics_from_parquet_metadata(
            pq.read_metadata(pa.BufferReader(body)),
            compute_statistics_plan(schema, {"write.metadata.metrics.default": metrics_mode}),
            parquet_path_to_id_mapping(schema),
        )
        return cls(body, statistics.to_serialized_dict())


class _DeleteManifestWriter(ManifestWriterV2):
    def content(self) -> ManifestContent:
        return ManifestContent.DELETES

    @property
    def _meta(self) -> dict[str, str]:
        return super()._meta | {"content": "deletes"}


class Loader:
    """`with_deletes` gives each data file a file of position deletes, the same ones in every table."""

    def __init__(self, table: Table, s3: Any, rest: PlainRest, *, with_deletes: bool) -> None:
        self._table, self._s3, self._rest = table, s3, rest
        self._chance = random.Random(0) if with_deletes else None
        self._data: list[DataFile] = []
        self._deletes: list[DataFile] = []
        self._manifests: list[ManifestFile] = []
        self._head: int | None = None
        self._sequence_number = 0

    @property
    def live_rows(self) -> int:
        return sum(file.record_count for file in self._data) - sum(
            file.record_count for file in self._deletes
        )

    def add(self, file: EncodedFile) -> None:
        name = f"{len(self._data):06}"
        data = self._upload(f"{name}.parquet", file, DataFileContent.DATA)
        self._data.append(data)
        if self._chance:
            count = max(1, round(data.record_count * DELETED_SHARE))
            positions = sorted(self._chance.sample(range(data.record_count), count))
            rows = pa.table([[data.file_path] * count, positions], schema=schema_to_pyarrow(POSITION_DELETE))
            # Whole paths as bounds tell readers that the deletes are for this one file.
            deletes = EncodedFile.of(rows, POSITION_DELETE, "full")
            self._deletes.append(
                self._upload(f"{name}-deletes.parquet", deletes, DataFileContent.POSITION_DELETES)
            )

    def commit(self) -> None:
        self._commit("append", self._data, ManifestWriterV2)
        if self._deletes:
            self._commit("delete", self._deletes, _DeleteManifestWriter)

    def _upload(self, name: str, file: EncodedFile, content: DataFileContent) -> DataFile:
        path = f"{self._table.location()}/data/{name}"
        self._s3.put_object(Bucket=BUCKET, Key=path.removeprefix(f"s3://{BUCKET}/"), Body=file.body)
        return DataFile.from_args(
            content=content,
            file_path=path,
            file_format=FileFormat.PARQUET,
            partition=Record(),
            file_size_in_bytes=len(file.body),
            **file.metrics,
        )

    def _commit(self, operation: str, files: list[DataFile], writer_class: type[ManifestWriterV2]) -> None:
        table, snapshot_id = self._table, random.getrandbits(63)
        self._sequence_number += 1
        for start in range(0, len(files), FILES_IN_A_MANIFEST):
            with writer_class(
                table.spec(), table.schema(), self._new_file(), snapshot_id, "deflate"
            ) as writer:
                for file in files[start : start + FILES_IN_A_MANIFEST]:
                    writer.add(ManifestEntry.from_args(data_file=file))
            self._manifests.append(writer.to_manifest_file())
        listing = self._new_file()
        with write_manifest_list(
            2, listing, snapshot_id, self._head, self._sequence_number, "deflate"
        ) as lister:
            lister.add_manifests(self._manifests)

        snapshot = {
            "snapshot-id": snapshot_id,
            "sequence-number": self._sequence_number,
            "timestamp-ms": int(time.time() * 1000),
            "manifest-list": listing.location,
            "summary": {"operation": operation} | self._totals(with_deletes=files is self._deletes),
            "schema-id": table.schema().schema_id,
        } | ({"parent-snapshot-id": self._head} if self._head else {})
        updates = [
            {"action": "add-snapshot", "snapshot": snapshot},
            {"action": "set-snapshot-ref", "ref-name": "main", "type": "branch", "snapshot-id": snapshot_id},
        ]
        unmoved = {"type": "assert-ref-snapshot-id", "ref": "main", "snapshot-id": self._head}
        namespace, name = table.name()
        self._rest.post(
            f"namespaces/{namespace}/tables/{name}", {"requirements": [unmoved], "updates": updates}
        )
        self._head = snapshot_id
        # Read back, the manifests have the sequence numbers that the next list must repeat.
        committed = table.refresh().current_snapshot()
        assert committed
        self._manifests = list(committed.manifests(table.io))

    def _totals(self, *, with_deletes: bool) -> dict[str, str]:
        deletes = self._deletes if with_deletes else []
        totals = {
            "total-data-files": len(self._data),
            "total-delete-files": len(deletes),
            "total-records": sum(file.record_count for file in self._data),
            "total-files-size": sum(file.file_size_in_bytes for file in self._data + deletes),
            "total-position-deletes": sum(file.record_count for file in deletes),
            "total-equality-deletes": 0,
        }
        return {name: str(total) for name, total in totals.items()}

    def _new_file(self) -> Any:
        return self._table.io.new_output(f"{self._table.location()}/metadata/{uuid.uuid4()}.avro")
