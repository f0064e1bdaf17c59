"""One user's way to a warehouse through each of the three protocols, with answers that can be compared."""

import copy
import uuid
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, NamedTuple

from botocore.exceptions import ClientError
from pyiceberg.catalog import Catalog
from pyiceberg.catalog.glue import GlueCatalog
from pyiceberg.catalog.noop import NoopCatalog
from pyiceberg.serializers import FromInputFile, ToOutputFile
from pyiceberg.table import CommitTableRequest, CommitTableResponse, Table
from pyiceberg.table.update import TableRequirement, TableUpdate, update_table_metadata
from pyiceberg.typedef import Identifier

from harness.catalog import PlainRest, error_of, pyiceberg_catalog
from harness.environment import REGION
from harness.server import Server
from harness.warehouse import EVENTS, NAMESPACE, Warehouse

PROTOCOLS = ["rest", "s3tables", "glue"]
ACCOUNT = "000000000000"
TABLES = f"namespaces/{NAMESPACE}/tables"
VERDICTS = {
    (400, "BadRequestException"): "invalid",
    (400, "InvalidInputException"): "invalid",
    (400, "AccessDeniedException"): "denied",
    (403, "AccessDeniedException"): "denied",
    (403, "ForbiddenException"): "denied",
}


class Outcome(NamedTuple):
    """`verdict` is `ok`, `invalid`, `denied`, or else the name of the error."""

    verdict: str
    message: str = ""


def outcome_of(call: Callable[..., Any], *arguments: Any, **named: Any) -> Outcome:
    """Of a boto3 call, or of `PlainRest.send`."""
    try:
        reply = call(*arguments, **named)
    except ClientError as refusal:
        status, error = refusal.response["ResponseMetadata"]["HTTPStatusCode"], refusal.response["Error"]
        return Outcome(VERDICTS.get((status, error["Code"]), error["Code"]), error["Message"])
    if isinstance(reply, dict) or reply.ok:
        return Outcome("ok")
    status, name = error_of(reply)
    return Outcome(VERDICTS.get((status, name), name), reply.json()["error"]["message"])


def s3_properties(server: Server) -> dict[str, str]:
    """What PyIceberg must be told when its catalog hands out nothing."""
    return {
        "s3.endpoint": server.url,
        "s3.region": REGION,
        "s3.access-key-id": server.access_key,
        "s3.secret-access-key": server.secret_key,
    }


def write_next_metadata(table: Table, updates: tuple[TableUpdate, ...]) -> CommitTableResponse:
    metadata = update_table_metadata(table.metadata, updates, metadata_location=table.metadata_location)
    location = f"{table.location()}/metadata/00001-{uuid.uuid4()}.metadata.json"
    ToOutputFile.table_metadata(metadata, table.io.new_output(location))
    return CommitTableResponse.model_validate({"metadata": metadata, "metadata-location": location})


class S3TablesCatalog(NoopCatalog):
    """Loads and commits as AWS's library does: it writes the metadata itself, then swaps the pointer."""

    def __init__(self, server: Server, warehouse: Warehouse) -> None:
        super().__init__("s3tables", **s3_properties(server))
        self._api = server.client("s3tables")
        self._warehouse = warehouse

    def load_table(self, identifier: str | Identifier) -> Table:
        return self._load(identifier)[0]

    def commit_table(
        self, table: Table, requirements: tuple[TableRequirement, ...], updates: tuple[TableUpdate, ...]
    ) -> CommitTableResponse:
        current, token = self._load(table.name())
        for requirement in requirements:
            requirement.validate(current.metadata)
        written = write_next_metadata(current, updates)
        self._api.update_table_metadata_location(
            **self._warehouse.address(table.name()[-1]),
            versionToken=token,
            metadataLocation=written.metadata_location,
        )
        return written

    def _load(self, identifier: str | Identifier) -> tuple[Table, str]:
        name = self.table_name_from(identifier)
        pointer = self._api.get_table_metadata_location(**self._warehouse.address(name))
        location = pointer["metadataLocation"]
        io = self._load_file_io(location=location)
        metadata = FromInputFile.table_metadata(io.new_input(location))
        return Table((NAMESPACE, name), metadata, location, io, self), pointer["versionToken"]


class Caller:
    """The root user, unless keys are given. Names are those of tables in the warehouse's namespace."""

    def __init__(self, warehouse: Warehouse, access_key: str = "", secret_key: str = "") -> None:
        self.warehouse = warehouse
        self.server = copy.copy(warehouse.server)
        if access_key:
            self.server.access_key, self.server.secret_key = access_key, secret_key
        self.catalog_id = f"{ACCOUNT}:s3tablescatalog/{warehouse.name}"

    @cached_property
    def s3(self) -> Any:
        return self.server.client("s3")

    @cached_property
    def s3tables(self) -> Any:
        return self.server.client("s3tables")

    @cached_property
    def rest(self) -> PlainRest:
        return PlainRest(self.server, self.warehouse.name)

    @cached_property
    def glue(self) -> Any:
        """Its calls name this warehouse, unless they name another."""

        def name_catalog(params: dict[str, Any], model: Any, **_: Any) -> None:
            if "CatalogId" in model.input_shape.members:
                params.setdefault("CatalogId", self.catalog_id)

        client = self.server.client("glue")
        client.meta.events.register("provide-client-params.glue", name_catalog)
        return client

    def catalog(self, protocol: str) -> Catalog:
        if protocol == "rest":
            return pyiceberg_catalog(self.server, self.warehouse.name)
        if protocol == "s3tables":
            return S3TablesCatalog(self.server, self.warehouse)
        folder = f"s3://{self.warehouse.name}/glue"
        return GlueCatalog("glue", self.glue, warehouse=folder, **s3_properties(self.server))

    def load(self, protocol: str, name: str = "events") -> Table:
        return self.catalog(protocol).load_table((NAMESPACE, name))

    def create(self, protocol: str, name: str = "events") -> Table:
        """A table of `EVENTS`, whose commits go through the protocol."""
        if protocol != "s3tables":
            return self.catalog(protocol).create_table((NAMESPACE, name), EVENTS)
        fields = [{"name": field.name, "type": str(field.field_type)} for field in EVENTS.fields]
        metadata = {"iceberg": {"schema": {"fields": fields}}}
        self.s3tables.create_table(**self.warehouse.address(name), format="ICEBERG", metadata=metadata)
        return self.load(protocol, name)

    def point_at(self, protocol: str, metadata_location: str, name: str = "events") -> Outcome:
        """Makes a metadata file the table's current one. REST's way is to register over the table."""
        if protocol == "rest":
            body = {"name": name, "metadata-location": metadata_location, "overwrite": True}
            return outcome_of(self.rest.send, "POST", f"namespaces/{NAMESPACE}/register", body)
        return self._prepare_swap(protocol, metadata_location, name)()

    def prepare(self, protocol: str, table: Table, request: dict[str, Any]) -> Callable[[], Outcome]:
        """Does all of a commit, given in REST's terms, but the last call."""
        name = table.name()[-1]
        if protocol == "rest":
            return partial(outcome_of, self.rest.send, "POST", f"{TABLES}/{name}", request)
        identifier = {"identifier": {"namespace": [NAMESPACE], "name": name}}
        written = write_next_metadata(table, CommitTableRequest.model_validate(request | identifier).updates)
        return self._prepare_swap(protocol, written.metadata_location, name)

    def commit(self, protocol: str, table: Table, request: dict[str, Any]) -> Outcome:
        return self.prepare(protocol, table, request)()

    def _prepare_swap(self, protocol: str, metadata_location: str, name: str) -> Callable[[], Outcome]:
        if protocol == "s3tables":
            address = self.warehouse.address(name)
            token = self.s3tables.get_table(**address)["versionToken"]
            swap = self.s3tables.update_table_metadata_location
            return partial(
                outcome_of, swap, **address, versionToken=token, metadataLocation=metadata_location
            )
        version = self.glue.get_table(DatabaseName=NAMESPACE, Name=name)["Table"]["VersionId"]
        return partial(
            outcome_of,
            self.glue.update_table,
            DatabaseName=NAMESPACE,
            TableInput=glue_input(name, metadata_location),
            VersionId=version,
        )


def glue_input(name: str, metadata_location: str) -> dict[str, Any]:
    parameters = {"table_type": "ICEBERG", "metadata_location": metadata_location}
    return {"Name": name, "TableType": "EXTERNAL_TABLE", "Parameters": parameters}


def object_at(location: str) -> dict[str, str]:
    """The arguments that name an object in an S3 call."""
    bucket, key = location.removeprefix("s3://").split("/", 1)
    return {"Bucket": bucket, "Key": key}


def vended_client(server: Server, config: dict[str, str]) -> Any:
    return server.client(
        "s3",
        access_key=config["s3.access-key-id"],
        secret_key=config["s3.secret-access-key"],
        session_token=config["s3.session-token"],
    )
