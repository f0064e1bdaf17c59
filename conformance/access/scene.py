"""Something of the root user's for every route to act on."""

from harness.protocols import ACCOUNT, TABLES
from harness.server import Server
from harness.warehouse import EVENTS, NAMESPACE, Warehouse
from wire.policies import allow, policy

BUCKET = "files"
KEY = "secret"
USER = "ann"
VIEW = {
    "name": "recent",
    "schema": EVENTS.model_dump(),
    "properties": {},
    "view-version": {
        "version-id": 1,
        "schema-id": 0,
        "timestamp-ms": 1_700_000_000_000,
        "summary": {},
        "default-namespace": [NAMESPACE],
        "representations": [{"type": "sql", "sql": "select 1", "dialect": "spark"}],
    },
}
READ_ONLY = policy(allow(["s3:Get*", "s3:List*", "s3tables:Get*", "s3tables:List*"]))


class Scene:
    def __init__(self, server: Server) -> None:
        self.server, self.lake = server, Warehouse(server)
        lake, s3 = self.lake, self.lake.s3
        s3.create_bucket(Bucket=BUCKET, ObjectLockEnabledForBucket=True)
        table = lake.create_table()
        for name in ("other", "dropped"):
            lake.create_table(name)
        lake.s3tables.delete_table(**lake.address("dropped"))
        self.view_file = lake.rest.post(f"namespaces/{NAMESPACE}/views", VIEW)["metadata-location"]
        self.metadata_file = table.metadata_location
        described = lake.s3tables.get_table(**lake.address())
        self.table_arn, self.version_token = described["tableARN"], described["versionToken"]
        self.glue_id = f"{ACCOUNT}:s3tablescatalog/{lake.name}"
        self.user = server.cli_json("user", "add", USER)
        self.objects = []
        """The arguments that name an object and an upload: in a plain bucket, and in the table's folder."""
        for bucket, key in ((BUCKET, KEY), (lake.name, lake.key_of(f"{table.location()}/data/{KEY}"))):
            s3.put_object(Bucket=bucket, Key=key, Body=b"secret")
            names = {"Bucket": bucket, "Key": key}
            names["UploadId"] = s3.create_multipart_upload(**names)["UploadId"]
            s3.upload_part(**names, PartNumber=1, Body=b"part")
            self.objects.append(names)

    def vended_keys(self, table: str) -> tuple[str, ...]:
        config = self.lake.rest.get(f"{TABLES}/{table}")["config"]
        return tuple(config[f"s3.{part}"] for part in ("access-key-id", "secret-access-key", "session-token"))
