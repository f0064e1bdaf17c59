import shutil
import uuid
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from cluster.nodes import running_cluster
from harness.environment import isolate_this_process
from harness.server import Server
from harness.spark import spark_session
from harness.tools import SHORT_RUN
from harness.warehouse import Warehouse
from wire.policies import policy

pytest.register_assert_rewrite(
    "ingest.model",
    "ingest.target",
    "keyed.points",
    "maintenance.audit",
    "maintenance.model",
    "maintenance.table",
    "pull.judging",
    "safekeeping.contents",
    "spark_maintenance.judging",
)

# With a handful of rows, compiling and re-planning a query take longer than running it.
SMALL_DATA = {
    "spark.driver.extraJavaOptions": " ".join(SHORT_RUN),
    "spark.sql.adaptive.enabled": "false",
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.shuffle.partitions": "1",
}


def pytest_addoption(parser):
    parser.addoption("--cluster", type=int, metavar="NODES", help="make the shared server a cluster's proxy")


def pytest_configure():
    isolate_this_process()


@pytest.fixture(scope="session")
def server(tmp_path_factory, pytestconfig):
    """The server that tests share. A test that stops or configures one takes `new_server`."""
    if nodes := pytestconfig.getoption("cluster"):
        with running_cluster(tmp_path_factory.mktemp("cluster"), nodes) as cluster:
            yield cluster.front
        return
    with Server(tmp_path_factory.mktemp("server")) as shared:
        yield shared


@pytest.fixture(scope="session")
def s3(server):
    return server.client("s3")


@pytest.fixture(scope="session")
def shared_spark(tmp_path_factory):
    """A process can have only one session."""
    with spark_session(tmp_path_factory.mktemp("spark"), SMALL_DATA) as session:
        yield session


@pytest.fixture
def bucket(s3):
    name = f"bucket-{uuid.uuid4().hex[:16]}"
    s3.create_bucket(Bucket=name)
    return name


@pytest.fixture
def new_server(tmp_path_factory, request):
    """Starts `kind(folder, **options)`, by default a `Server`, and stops it at the test's end."""
    folders, earlier_failures = [], request.session.testsfailed

    def start(kind=Server, **options):
        folders.append(tmp_path_factory.mktemp("server"))
        return running.enter_context(kind(folders[-1], **options))

    with ExitStack() as running:
        yield start
    # pytest would keep them until the run ends, and each takes over 64 MiB.
    if request.session.testsfailed == earlier_failures:
        for folder in folders:
            shutil.rmtree(folder / "data", ignore_errors=True)


@pytest.fixture
def add_user(server, tmp_path):
    """Adds a user with these statements. Gives what `user add` prints, and the user's clients."""

    def add(*statements, flags=()):
        name = f"user-{uuid.uuid4().hex[:12]}"
        if statements:
            (tmp_path / name).write_text(policy(*statements))
            flags = [*flags, "--policy", tmp_path / name]
        user = server.cli_json("user", "add", name, *flags)
        keys = {"access_key": user["access_key"], "secret_key": user["secret_key"]}
        return SimpleNamespace(**user, s3=server.client("s3", **keys), sts=server.client("sts", **keys))

    return add


@pytest.fixture
def lake(server):
    return Warehouse(server)


@pytest.fixture
def rest(lake):
    return lake.rest
