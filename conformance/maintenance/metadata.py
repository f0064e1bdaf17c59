"""Look-ups in one version of a table's metadata."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pyiceberg.transforms import parse_transform
from pyiceberg.types import IcebergType

Json = dict[str, Any]
Values = dict[int, Any]
"""A row by field id. Dates and times are integers, as in the spec."""


@dataclass(frozen=True)
class Metadata:
    json: Json
    file: str

    @property
    def version(self) -> int:
        return int(self.json["format-version"])

    @cached_property
    def snapshots(self) -> dict[int, Json]:
        """By id, oldest first."""
        ordered = sorted(self.json.get("snapshots", []), key=lambda each: each["sequence-number"])
        return {each["snapshot-id"]: each for each in ordered}

    @cached_property
    def refs(self) -> dict[str, int]:
        return {name: ref["snapshot-id"] for name, ref in self.json.get("refs", {}).items()}

    def head(self, ref: str = "main") -> Json | None:
        return self.snapshots[self.refs[ref]] if ref in self.refs else None

    def schema(self, schema_id: int | None = None) -> Json:
        wanted = self.json["current-schema-id"] if schema_id is None else schema_id
        return dict(next(each for each in self.json["schemas"] if each["schema-id"] == wanted))

    def spec(self, spec_id: int) -> list[Json]:
        return [*next(each["fields"] for each in self.json["partition-specs"] if each["spec-id"] == spec_id)]

    @cached_property
    def columns(self) -> dict[int, Json]:
        """The latest form of every column, dropped ones too."""
        schemas = [*sorted(self.json["schemas"], key=lambda each: each["schema-id"]), self.schema()]
        return {field["id"]: field for schema in schemas for field in schema["fields"]}

    def by_id(self, row: Json) -> Values:
        ids = {field["name"]: field["id"] for field in self.schema()["fields"]}
        return {ids[name]: value for name, value in row.items()}

    def partition_of(self, spec_id: int, row: Values) -> tuple[Any, ...]:
        def value(field: Json) -> Any:
            source = IcebergType.model_validate(self.columns[field["source-id"]]["type"])
            return parse_transform(field["transform"]).transform(source)(row.get(field["source-id"]))

        return tuple(value(field) for field in self.spec(spec_id))
