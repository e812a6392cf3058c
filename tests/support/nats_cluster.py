"""Three NATS servers as one JetStream cluster."""

import shutil
from signal import SIGKILL

import httpx

from services.cli.stack.process import Command
from services.cli.stack.state import write_private
from services.cli.stack.supervisor import LOOPBACK
from tests.support.waiting import eventually

CONFIG = """
server_name: "{name}"
server_tags: ["{name}"]
listen: "{host}:{client}"
http: "{host}:{monitor}"
authorization {{ user: joiner, password: "{password}", timeout: 10 }}
jetstream {{ store_dir: "." }}
cluster {{
  name: joiner
  listen: "{host}:{route}"
  authorization {{ user: route, password: "{password}", timeout: 10 }}
  routes: [{routes}]
}}
"""


class NatsCluster:
    names = ("nats-1", "nats-2", "nats-3")

    def __init__(self, supervisor, state, programs):
        self._supervisor, self._state, self._program = supervisor, state, programs["nats-server"]
        self._password = state.secret("nats-password")
        self._ports = {
            name: {use: supervisor.reserve_port() for use in ("client", "route", "monitor")} for name in self.names
        }
        self.urls = {name: self._address("joiner", ports["client"]) for name, ports in self._ports.items()}
        self.url = ",".join(self.urls.values())
        self._http = httpx.Client(trust_env=False, timeout=2, verify=False)  # plain HTTP: skips loading the CA bundle

    def launch(self):
        routes = ", ".join(f'"{self._address("route", each["route"])}"' for each in self._ports.values())
        for name, ports in self._ports.items():
            text = CONFIG.format(name=name, host=LOOPBACK, password=self._password, routes=routes, **ports)
            home = self._state.folder(name)
            argv = [self._program, "--config", write_private(home / "nats.conf", text)]
            self._supervisor.launch(name, Command(argv, ports=ports, cwd=home, stop_signal=SIGKILL))

    def wait_until_ready(self):
        eventually(lambda: all(map(self.leader_known_to, self.names)), message="NATS has no leader")

    def leader_known_to(self, name):
        return self._report(name).get("meta_cluster", {}).get("leader")

    def holders(self):
        """The servers that hold a stream."""
        return [name for name in self.names if self._report(name).get("streams")]

    def wipe(self):
        self._supervisor.stop(self._supervisor.processes[name] for name in self.names)
        for name in self.names:
            shutil.rmtree(self._state.folder(name) / "jetstream", ignore_errors=True)
        self.launch()

    def _address(self, user, port):
        return f"nats://{user}:{self._password}@{LOOPBACK}:{port}"

    def _report(self, name):
        try:
            return self._http.get(f"http://{LOOPBACK}:{self._ports[name]['monitor']}/jsz").json()
        except httpx.TransportError:
            return {}
