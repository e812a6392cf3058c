"""A NATS server with JetStream."""

from collections.abc import Mapping
from pathlib import Path

from services.cli.stack.probes import accepts_connections
from services.cli.stack.process import Command
from services.cli.stack.state import StateDir, write_private
from services.cli.stack.supervisor import LOOPBACK, Supervisor

USER = "joiner"
CONFIG = """
listen: "{host}:{port}"
authorization {{ user: "{user}", password: "{password}", timeout: 10 }}
jetstream {{ store_dir: "." }}
"""


class NatsServer:
    def __init__(self, supervisor: Supervisor, state: StateDir, programs: Mapping[str, Path]) -> None:
        self._supervisor, self._program = supervisor, programs["nats-server"]
        self._home = state.folder("nats")
        self._password = state.secret("nats-password")
        self.store = self._home / "jetstream"
        self.port = supervisor.reserve_port()
        self.url = f"nats://{USER}:{self._password}@{LOOPBACK}:{self.port}"

    def launch(self) -> None:
        text = CONFIG.format(host=LOOPBACK, port=self.port, user=USER, password=self._password)
        config = write_private(self._home / "nats.conf", text)
        command = Command([self._program, "--config", config], ports={"client": self.port}, cwd=self._home)
        self._supervisor.launch("nats", command)

    def wait_until_ready(self) -> None:
        """It opens its port only once JetStream is up."""
        self._supervisor.wait_until_ready(self._supervisor.processes["nats"], lambda: accepts_connections(self.port))
