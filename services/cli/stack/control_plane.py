"""A real Kubernetes control plane with no kubelet: etcd, API server, scheduler and controller manager."""

import base64
import json
import ssl
from collections.abc import Mapping
from pathlib import Path
from signal import SIGKILL, SIGTERM

from services.cli.stack.errors import StackError
from services.cli.stack.probes import accepts_connections, answers_ok
from services.cli.stack.process import Command, Process
from services.cli.stack.state import StateDir, write_private
from services.cli.stack.supervisor import LOOPBACK, Supervisor

CONTEXT = "joiner-local"
CONTROLLER_FLAGS = (
    "--kubeconfig kubeconfig --secure-port 0 --leader-elect=false --kube-api-qps 500 --kube-api-burst 500"
)


class ControlPlane:
    def __init__(
        self, supervisor: Supervisor, state: StateDir, programs: Mapping[str, Path], port: int | None = None
    ) -> None:
        self._supervisor, self._state, self._programs = supervisor, state, programs
        self.kubeconfig = state.kubeconfig
        self.ca_file = state.folder("credentials") / "ca.crt"
        self.token = state.secret("kubernetes-token")
        self.port = port or supervisor.reserve_port()
        self.url = f"https://{LOOPBACK}:{self.port}"
        self._etcd_port = supervisor.reserve_port()
        self.etcd_url = f"https://{LOOPBACK}:{self._etcd_port}"

    def launch_api_server(self, more_flags: str = "") -> None:
        self._write_credentials()
        peer_port = self._supervisor.reserve_port()
        peer = f"https://{LOOPBACK}:{peer_port}"
        etcd = self._launch(
            "etcd",
            f"""--data-dir etcd --unsafe-no-fsync --enable-grpc-gateway=false
            --listen-client-urls {self.etcd_url} --advertise-client-urls {self.etcd_url}
            --listen-peer-urls {peer} --initial-advertise-peer-urls {peer} --initial-cluster default={peer}
            --client-cert-auth --trusted-ca-file credentials/ca.crt
            --cert-file credentials/server.crt --key-file credentials/server.key
            --peer-client-cert-auth --peer-trusted-ca-file credentials/ca.crt
            --peer-cert-file credentials/server.crt --peer-key-file credentials/server.key""",
            client=self._etcd_port,
            peer=peer_port,
        )
        self._supervisor.wait_until_ready(etcd, lambda: accepts_connections(self._etcd_port))
        self._launch(
            "kube-apiserver",
            f"""--etcd-servers {self.etcd_url} --etcd-cafile credentials/ca.crt
            --etcd-certfile credentials/server.crt --etcd-keyfile credentials/server.key
            --bind-address {LOOPBACK} --advertise-address {LOOPBACK} --secure-port {self.port}
            --tls-cert-file credentials/server.crt --tls-private-key-file credentials/server.key
            --token-auth-file credentials/tokens.csv --authorization-mode RBAC --allow-privileged
            --service-account-key-file credentials/service-account.key
            --service-account-signing-key-file credentials/service-account.key
            --service-account-issuer https://kubernetes.default.svc
            --endpoint-reconciler-type none --service-cluster-ip-range 10.96.0.0/16 {more_flags}""",
            https=self.port,
        )

    def launch_scheduler(self, flags: str = CONTROLLER_FLAGS) -> None:
        """Waits for the API server first."""
        self._wait_for("kube-apiserver", "/readyz")
        self._launch("kube-scheduler", flags)

    def launch_controllers(self) -> None:
        self.launch_scheduler()
        # Simulated kubelets fall silent while cloud-gateway is down, and an external one may send no heartbeat.
        self._launch("kube-controller-manager", f"{CONTROLLER_FLAGS} --node-monitor-grace-period 24h")

    def wait_until_ready(self) -> None:
        """Pods are refused until their namespace has its default ServiceAccount."""
        self._wait_for("kube-controller-manager", "/api/v1/namespaces/default/serviceaccounts/default")
        scheduler = self._supervisor.processes["kube-scheduler"]
        self._supervisor.wait_until_ready(scheduler, lambda: scheduler.pid is not None)

    def _wait_for(self, program: str, path: str) -> None:
        tls = ssl.create_default_context(cafile=self.ca_file)
        self._supervisor.wait_until_ready(
            self._supervisor.processes[program], lambda: answers_ok(self.port, path, tls=tls, token=self.token)
        )

    def _launch(self, program: str, flags: str, **ports: int) -> Process:
        # Only etcd has anything to save, and the API server would wait a minute for open watches.
        stop_signal = SIGTERM if program == "etcd" else SIGKILL
        argv = [str(self._programs[program]), *flags.split()]
        return self._supervisor.launch(
            program, Command(argv, ports=ports, cwd=self._state.path, stop_signal=stop_signal)
        )

    def _write_credentials(self) -> None:
        if self.kubeconfig.exists() and CONTEXT.encode() not in self.kubeconfig.read_bytes():
            raise StackError(f"{self.kubeconfig} is another cluster's. Choose another --state-dir.")
        if not self.ca_file.exists():
            from services.cli.stack import pki  # heavy, and needed only once

            pki.generate(self.ca_file.parent)
        write_private(self.ca_file.with_name("tokens.csv"), f"{self.token},admin,admin,system:masters\n")
        authority = base64.b64encode(self.ca_file.read_bytes()).decode()
        kubeconfig = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": CONTEXT,
            "clusters": [{"name": CONTEXT, "cluster": {"server": self.url, "certificate-authority-data": authority}}],
            "users": [{"name": CONTEXT, "user": {"token": self.token}}],
            "contexts": [{"name": CONTEXT, "context": {"cluster": CONTEXT, "user": CONTEXT}}],
        }
        write_private(self.kubeconfig, json.dumps(kubeconfig, indent=2) + "\n")
