"""The calls that Airbyte's S3 Data Lake destination makes to Iceberg's Java library in a sync."""

from collections.abc import Sequence

from java.client import IcebergClient, Row

STAGING = "airbyte_staging"


class Sync:
    """With a `key` it deduplicates. With `overwrite` it ends by removing earlier generations."""

    def __init__(
        self, java: IcebergClient, *, key: str | None = None, generation: int = 0, overwrite: bool = False
    ) -> None:
        self._java = java
        self._suffix = f"ab-generation-id-{generation}-e"
        self._overwrite = overwrite
        if not java("exists"):
            java("create")
        if key:
            java("set-key", column=key)
        # A failed sync leaves its branch for the next one to carry on.
        if STAGING not in java("describe")["refs"]:
            java("create-branch", branch=STAGING)

    def flush(self, rows: Sequence[Row], deleted: Sequence[Row] = ()) -> None:
        self._java("write", branch=STAGING, suffix=self._suffix, rows=rows, deleted=deleted)

    def finish(self) -> None:
        self._java("replace-main", branch=STAGING)
        if self._overwrite:
            # A file's name is all that tells its generation.
            for path in self._java("files"):
                if self._suffix not in path:
                    self._java("delete-file", branch=STAGING, path=path)
            self._java("replace-main", branch=STAGING)
        self._java("remove-branch", branch=STAGING)

    def run(self, *batches: Sequence[Row]) -> None:
        for batch in batches:
            self.flush(batch)
        self.finish()
