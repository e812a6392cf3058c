"""Fixtures on real servers, which the tests start themselves. They suit plain and async tests alike.

Cheap, for one part at a time:

    database_url    postgresql://... of a new, empty database
    nats_url        nats://... of a server with JetStream and no streams
    control_plane   one per session, with our CRDs and no services; `.kubeconfig` is a Path. Use names of your own
    kube            a `Kube` client for that control plane

A whole stack of one's own, with its own cluster (10-15 s), stopped when the test ends:

    def test_a_pod_gets_a_node(start_stack):
        stack = start_stack(env={"LEASE_DURATION": "3s"})  # also services=[...], catalog=, external_kubelet=
        stack.kube.apply(node_class(), node_pool(), deployment("web", replicas=3))
        eventually(lambda: len(stack.kube.running_pods()) == 3)
        stack.kill("provisioner")
        assert stack.api.get("/api/v1/decisions").json()

See tests/support/: stack.py (kill, freeze, keep down, replicas, wipe NATS, logs), kube.py, manifests.py, and
waiting.py (`eventually`, `consistently`). A failed test shows the ends of its stack's logs.
"""

import os
import uuid
from contextlib import ExitStack, closing, contextmanager

import asyncpg
import pytest

from services.cli.stack import programs
from services.cli.stack.control_plane import ControlPlane
from services.cli.stack.local import install_crds, no_proxy_for_loopback
from services.cli.stack.nats_server import NatsServer
from services.cli.stack.postgres import Postgres
from services.cli.stack.state import StateDir
from services.cli.stack.supervisor import Supervisor

pytest.register_assert_rewrite("tests.support")

from tests.support import aws  # noqa: E402
from tests.support.kube import Kube  # noqa: E402
from tests.support.stack import Stack, in_own_loop  # noqa: E402

STACKS = pytest.StashKey[list[Stack]]()


def pytest_configure():
    """No test may reach a real cluster or cloud, even through a library's defaults."""
    for name in list(os.environ):
        if name.startswith(("AWS_", "KUBERNETES_")):
            del os.environ[name]
    # Unset, these would fall back on files in the home folder.
    for name in ("KUBECONFIG", "AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
        os.environ[name] = os.devnull
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    os.environ.update(no_proxy_for_loopback(os.environ))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed and report.when != "teardown":
        for stack in item.stash.get(STACKS, []):
            report.sections += [(f"end of {name}.log", tail) for name, tail in stack.log_tails().items()]
    return report


@contextmanager
def server_parts(*packages):
    """What a server's constructor takes: a supervisor, a state directory and the programs."""
    with closing(StateDir(None)) as state, closing(Supervisor(state.folder("logs"))) as supervisor:
        yield supervisor, state, programs.locate(packages, supervisor)


@pytest.fixture(scope="session")
def installed_programs():
    """For tests that start `joiner` where it must not download anything."""
    with server_parts(*programs.PACKAGES.values()) as (_, _, paths):
        return paths


@pytest.fixture(scope="session")
def postgres():
    with server_parts(programs.POSTGRES) as parts:
        server = Postgres(*parts)
        server.launch()
        server.wait_until_ready()
        yield server


@pytest.fixture
def database_url(postgres):
    async def execute(statement):
        connection = await asyncpg.connect(postgres.url)
        await connection.execute(statement)
        await connection.close()

    name = f"test_{uuid.uuid4().hex}"
    in_own_loop(execute(f"CREATE DATABASE {name}"))
    yield f"{postgres.url.rpartition('/')[0]}/{name}"
    in_own_loop(execute(f"DROP DATABASE {name} WITH (FORCE)"))


@pytest.fixture
def nats_url():
    """A server per test: it starts in a tenth of a second."""
    with server_parts(programs.NATS) as parts:
        server = NatsServer(*parts)
        server.launch()
        server.wait_until_ready()
        yield server.url


@pytest.fixture(scope="session")
def control_plane():
    with server_parts(programs.ETCD, programs.KUBERNETES) as (supervisor, state, paths):
        plane = ControlPlane(supervisor, state, paths)
        plane.launch_api_server()
        plane.launch_controllers()
        for provider in ("simulated", "aws"):
            install_crds(supervisor, os.environ | {"KUBECONFIG": str(plane.kubeconfig), "CLOUD_PROVIDER": provider})
        plane.wait_until_ready()
        yield plane


@pytest.fixture(scope="session")
def kube(control_plane):
    with closing(Kube(control_plane.kubeconfig)) as client:
        yield client


@pytest.fixture
def start_stack(request):
    """Starts a `Stack`; takes the fields of `StackOptions`, with `env` added to the test's own environment."""
    with ExitStack() as cleanup:

        def start(**options):
            stack = cleanup.enter_context(closing(Stack(**options)))
            request.node.stash.setdefault(STACKS, []).append(stack)
            stack.start()
            return stack

        yield start


@pytest.fixture(scope="session")
def moto():
    with aws.moto_server() as url:
        yield url


@pytest.fixture
def account(moto):
    """See tests/support/aws.py."""
    with closing(aws.Account(moto)) as seeded:
        yield seeded
