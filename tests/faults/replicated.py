"""The stack as production runs it: two replicas of every service, and three NATS servers."""

import shutil
import subprocess
from contextlib import suppress
from signal import SIGQUIT

import httpx
import psutil

from services.cli.run import SERVICES
from tests.support.nats_cluster import NatsCluster
from tests.support.stack import Stack

LEADERS = [service for service in SERVICES if service != "api"]


def replicas_of(service):
    return [service, f"{service}-2"]


class ReplicatedStack(Stack):
    def __init__(self, **options):
        super().__init__(services=(), **options)
        self._data, self._backup = self.state.folder("postgres") / "data", self.state.path / "backup"

    def start(self):
        super().start()
        self.stop("nats")
        self.nats = NatsCluster(self.supervisor, self.state, self.programs)
        self.nats.launch()
        for service in SERVICES:
            self.launch_service(service)
            self.launch_service(service, name=replicas_of(service)[1])
        self.wait_until_whole()

    def wait_until_whole(self):
        self.nats.wait_until_ready()
        self.wait_for_services(*(self.process(name) for service in SERVICES for name in replicas_of(service)))

    def leads(self, replica):
        with suppress(httpx.TransportError):
            return "joiner_leader 1.0" in self.metrics(replica)
        return False

    def leader_first(self, service):
        first, second = replicas_of(service)
        return (second, first) if self.leads(second) else (first, second)

    def crash_postgres(self):
        """Kills it with all its children, and keeps what is on its disk as the backup. It stays down."""
        self.freeze("postgres")
        children = psutil.Process(self.process("postgres").pid).children()
        for child in children:
            with suppress(psutil.NoSuchProcess):
                child.kill()
        self.kill("postgres", keep_down=True)
        _copy(self._data, self._backup)
        (self._backup / "postmaster.pid").unlink()

    def replace_postgres(self, *, from_backup):
        self.supervisor.stop([self.process("postgres")], SIGQUIT)
        if from_backup:
            _copy(self._backup, self._data)
        else:
            shutil.rmtree(self._data)
        self.postgres.launch()
        self.postgres.wait_until_ready()


def _copy(source, target):
    shutil.rmtree(target, ignore_errors=True)
    subprocess.run(["cp", "-a", source, target], check=True)  # with its owner
