"""Nodes over one database and one bucket, behind a proxy."""

import os
import secrets
import signal
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Self

from cluster.postgres import Postgres
from cluster.proxy import RoundRobin
from harness.server import Server
from tiers.peers import Minio, running_minio
from tiers.server import toml


class Objects:
    """A prefix in a fresh bucket. With `port`, servers reach it through the proxy that listens there."""

    def __init__(self, store: Minio, port: int | None = None) -> None:
        self.store = store
        self.bucket = store.new_bucket()
        self.url = f"s3://{self.bucket}/lake"
        self._port = port

    def setting(self) -> str:
        """The line for `[storage]` or `[cluster]`."""
        return f"objects = {toml({'url': self.url, 'options': self.store.options(self._port)})}\n"

    def bodies(self) -> set[str]:
        """The keys of the bodies that are stored there now."""
        return {key for key in self.store.sizes(self.bucket) if key.startswith("lake/bodies/")}


@contextmanager
def paused(node: Server) -> Iterator[None]:
    """Freezes a node, as a suspended machine would be."""
    os.kill(node.pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(node.pid, signal.SIGCONT)


class Front(Server):
    """The proxy, as a `Server`. Stopping or starting it does so to every node."""

    def __init__(self, root: Path, nodes: list[Server], port: int) -> None:
        super().__init__(root, env=nodes[0].env)
        self.port, self.url, self.data_dir = port, f"http://127.0.0.1:{port}", nodes[0].data_dir
        self._nodes = nodes

    @property
    def pid(self) -> int:
        return self._nodes[0].pid

    def start(self) -> None:
        """All at once, so that they race to set up the database and the bucket."""
        with ThreadPoolExecutor(len(self._nodes)) as pool:
            list(pool.map(Server.start, self._nodes))

    def stop(self) -> None:
        with ExitStack() as stopping:
            for node in self._nodes:
                stopping.callback(node.stop)

    def kill(self) -> None:
        for node in self._nodes:
            node.kill()

    def log_text(self) -> str:
        return "\n".join(node.log_text() for node in self._nodes)


class Cluster:
    """`config` and `env` are given to every node. `store_port` is that of a proxy of the object store."""

    def __init__(
        self,
        folder: Path,
        postgres: Postgres,
        object_store: Minio,
        nodes: int = 3,
        config: str = "",
        *,
        env: dict[str, str] | None = None,
        store_port: int | None = None,
        objects: Objects | None = None,
    ) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.postgres = postgres
        self.database = postgres.new_database()
        self.objects = objects or Objects(object_store, store_port)
        self.master_key_file = folder / "master.key"
        self.master_key_file.write_text(secrets.token_hex(32))
        self.config = (
            f'master_key_file = "{self.master_key_file}"\n{config}\n'
            f'[cluster]\nmetadata = "{self.database}"\n{self.objects.setting()}'
        )
        keys = {
            "NUNATAK_ACCESS_KEY": secrets.token_hex(10).upper(),
            "NUNATAK_SECRET_KEY": secrets.token_hex(20),
        }
        self.env = keys | (env or {})
        self.nodes = [Server(folder / f"node-{n}", env=self.env, config=self.config) for n in range(nodes)]
        self.proxy = RoundRobin([node.port for node in self.nodes])
        self.front = Front(folder / "front", self.nodes, self.proxy.port)
        self._running = ExitStack()

    def __enter__(self) -> Self:
        with ExitStack() as running:
            running.enter_context(self.proxy)
            running.callback(self.front.stop)
            self.front.start()
            self._running = running.pop_all()
        return self

    def __exit__(self, *_exception: object) -> None:
        self._running.close()


@contextmanager
def running_back_ends(folder: Path) -> Iterator[tuple[Postgres, Minio]]:
    (folder / "minio").mkdir(parents=True)
    with Postgres(folder) as postgres, running_minio(folder / "minio") as minio:
        yield postgres, minio


@contextmanager
def running_cluster(folder: Path, nodes: int, config: str = "") -> Iterator[Cluster]:
    """With a PostgreSQL and a MinIO of its own."""
    with running_back_ends(folder) as back_ends, Cluster(folder, *back_ends, nodes, config) as cluster:
        yield cluster
