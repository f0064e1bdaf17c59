"""The PostgreSQL and the MinIO that all parts share, and servers on top of them."""

from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp

from bench.endpoint import Endpoint
from bench.instance import BUCKET
from cluster.nodes import Cluster
from cluster.postgres import Postgres
from harness.server import Server
from tiers.peers import Minio


@dataclass(frozen=True)
class Ground:
    folder: Path
    postgres: Postgres
    minio: Minio

    def cluster(self, nodes: int, config: str = "", store_port: int | None = None) -> Cluster:
        return Cluster(self._new_folder(), self.postgres, self.minio, nodes, config, store_port=store_port)

    def single(self, config: str = "") -> Server:
        return Server(self._new_folder(), config=config)

    def _new_folder(self) -> Path:
        return Path(mkdtemp(dir=self.folder))


def ready_for_load(server: Server | Minio) -> Endpoint:
    """Creates the bucket that the load generator uses."""
    endpoint = Endpoint(server.port, keys=(server.access_key, server.secret_key))
    endpoint.put(f"/{BUCKET}")
    return endpoint
