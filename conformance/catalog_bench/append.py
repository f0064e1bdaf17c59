"""A one-row append: the files that it uploads, and its commit on top of a given head."""

import json
import random
import time
import uuid
from dataclasses import dataclass

from catalog_bench import table_files


@dataclass(frozen=True)
class Head:
    """What a writer needs of a table's state. The defaults are those of an empty table."""

    snapshot_id: int | None = None
    manifest_list: str | None = None
    last_sequence_number: int = 0
    rows: int = 0


class Append:
    def __init__(self, table_location: str, row_id: int) -> None:
        self.row_id = row_id
        self.snapshot_id = random.randrange(1, 1 << 63)
        # SeaweedFS takes only the names that Iceberg's own libraries give.
        self._name = uuid.uuid4()
        self._metadata_folder = f"{table_location}/metadata"
        data_path, data = f"{table_location}/data/{self._name}.parquet", table_files.data_file(row_id)
        self._data_size = len(data)
        self._manifest_path = f"{self._metadata_folder}/{self._name}-m0.avro"
        # These two serve every attempt.
        self.files = {
            data_path: data,
            self._manifest_path: table_files.manifest(self.snapshot_id, data_path, len(data)),
        }

    def list_path(self, attempt: int) -> str:
        return f"{self._metadata_folder}/snap-{self.snapshot_id}-{attempt}-{self._name}.avro"

    def manifest_list(self, head: Head, head_list: bytes | None) -> bytes:
        path, size = self._manifest_path, len(self.files[self._manifest_path])
        return table_files.manifest_list(
            self.snapshot_id, head.last_sequence_number + 1, path, size, head_list
        )

    def commit(self, table_uuid: str, head: Head, list_path: str) -> bytes:
        snapshot = {
            "snapshot-id": self.snapshot_id,
            "sequence-number": head.last_sequence_number + 1,
            "timestamp-ms": time.time_ns() // 1_000_000,
            "manifest-list": list_path,
            "schema-id": 0,
            "summary": {
                "operation": "append",
                "added-data-files": "1",
                "added-records": "1",
                "added-files-size": str(self._data_size),
                "total-data-files": str(head.rows + 1),
                "total-records": str(head.rows + 1),
                "total-files-size": str(self._data_size * (head.rows + 1)),
            },
        } | ({"parent-snapshot-id": head.snapshot_id} if head.snapshot_id else {})
        requirements = [
            {"type": "assert-table-uuid", "uuid": table_uuid},
            {"type": "assert-ref-snapshot-id", "ref": "main", "snapshot-id": head.snapshot_id},
        ]
        branch = {"ref-name": "main", "type": "branch", "snapshot-id": self.snapshot_id}
        updates = [{"action": "add-snapshot", "snapshot": snapshot}, {"action": "set-snapshot-ref"} | branch]
        return json.dumps({"requirements": requirements, "updates": updates}).encode()
