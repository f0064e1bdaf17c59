"""Namespaces and tables as subjects."""

from collections.abc import Hashable
from random import Random

from catalog_bench.table_files import SCHEMA
from crashes import snapshots
from crashes.client import Client, json_of
from crashes.objects import digest
from crashes.subject import ABSENT, Subject
from wire.messages import Response

PROPERTY = "padding"


class Namespace(Subject):
    """Has one property, which is in the catalog's own row and is replaced by each change."""

    def __init__(self, name: str, sizes: range) -> None:
        super().__init__(name)
        self._sizes = sizes

    def read(self, client: Client) -> tuple[Hashable, Response]:
        reply = client.rest("GET", f"namespaces/{self.name}")
        if reply.status == 404:
            return ABSENT, reply
        return digest(json_of(reply)["properties"][PROPERTY].encode()), reply

    def change(self, client: Client, random: Random) -> None:
        text = random.randbytes(random.choice(self._sizes) // 2).hex()
        if self.value is ABSENT:
            path, request = "namespaces", {"namespace": [self.name], "properties": {PROPERTY: text}}
        else:
            path, request = f"namespaces/{self.name}/properties", {"updates": {PROPERTY: text}}
        self.attempt(digest(text.encode()), lambda: client.rest("POST", path, request))


class Table(Subject):
    """Gets the rows 0, 1, 2 and so on, one a commit. Its value is their number, if each is there once."""

    def __init__(self, namespace: str, name: str) -> None:
        super().__init__(f"namespaces/{namespace}/tables/{name}")
        self.compactions: set[int] = set()

    def read(self, client: Client) -> tuple[Hashable, Response]:
        reply = client.rest("GET", self.name)
        while reply.status != 404:
            loaded = json_of(reply)
            try:
                snapshots.require_every_file(client, loaded["metadata"])
                head = snapshots.head_of(loaded["metadata"])
                rows = snapshots.rows_of(client, head) if head else []
                return len(rows) if rows == list(range(len(rows))) else tuple(rows), reply
            except snapshots.MissingFile:
                # Expiry may have taken the snapshot since the load.
                reply = client.rest("GET", self.name)
                if json_of(reply)["metadata-location"] == loaded["metadata-location"]:
                    raise
        return ABSENT, reply

    def change(self, client: Client, random: Random) -> None:
        if not isinstance(rows := self.value, int):
            tables, _, name = self.name.rpartition("/")
            self.attempt(0, lambda: client.rest("POST", tables, {"name": name, "schema": SCHEMA}))
            return
        metadata = json_of(client.rest("GET", self.name))["metadata"]
        history = metadata.get("snapshots", [])
        self.compactions |= {s["snapshot-id"] for s in history if s["summary"]["operation"] == "replace"}
        commit = snapshots.append(client, metadata, random.getrandbits(63), rows)
        self.attempt(rows + 1, lambda: client.rest("POST", f"{self.name}?snapshots=refs", commit))


class Renamed(Subject):
    """A table that moves between two namespaces. Half a rename would leave it in both, or in neither."""

    def __init__(self, name: str, namespaces: tuple[str, str]) -> None:
        super().__init__(name)
        self._namespaces = namespaces

    def read(self, client: Client) -> tuple[Hashable, Response]:
        replies = [client.rest("GET", f"namespaces/{each}/tables/{self.name}") for each in self._namespaces]
        places = zip(self._namespaces, replies, strict=True)
        found = [place for place, reply in places if reply.status != 404 and json_of(reply)]
        return " and ".join(found) or ABSENT, replies[-1]

    def change(self, client: Client, random: Random) -> None:
        here, there = self._namespaces if self.value == self._namespaces[0] else self._namespaces[::-1]
        request: dict[str, object]
        if self.value is ABSENT:
            path, request = f"namespaces/{there}/tables", {"name": self.name, "schema": SCHEMA}
        else:
            ends = {"source": here, "destination": there}
            path = "tables/rename"
            request = {end: {"namespace": [place], "name": self.name} for end, place in ends.items()}
        self.attempt(there, lambda: client.rest("POST", path, request))
