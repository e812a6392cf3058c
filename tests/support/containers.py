"""Runs what a container would run, as a process on loopback. Only its paths, ports and addresses are changed."""

import base64
import os
import re
import shutil
import sys
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path
from signal import SIGINT, SIGQUIT

from services.cli.stack import programs
from services.cli.stack.process import Command
from services.cli.stack.state import StateDir
from services.cli.stack.supervisor import LOOPBACK, Supervisor
from tests.support.chart import NAMESPACE, ROOT

KUBERNETES = (*programs.ETCD.programs, *programs.KUBERNETES.programs)
ACCOUNT_FOLDER = "/var/run/secrets/kubernetes.io/serviceaccount"
# The Kubernetes client has that folder's path built in.
SITE_CUSTOMIZE = """
from kubernetes.aio.config import incluster_config
incluster_config.SERVICE_TOKEN_FILENAME = "{0}/token"
incluster_config.SERVICE_CERT_FILENAME = "{0}/ca.crt"
"""


def translate(text, changes):
    """Replaces whole words and whole leading paths, in one pass."""
    words = "|".join(map(re.escape, sorted(changes, key=len, reverse=True)))
    return re.sub(rf"(?<![\w.])({words})(?![\w.-])", lambda found: str(changes[found[1]]), text)


class Host:
    """A machine for such processes. Its files are in a folder that Postgres's user can enter."""

    def __init__(self, *packages):
        self.cleanup = ExitStack()
        self.files = Path(self.cleanup.enter_context(tempfile.TemporaryDirectory(prefix="joiner-")))
        self.files.chmod(0o711)
        self.state = self.cleanup.enter_context(closing(StateDir(None)))
        self.supervisor = self.cleanup.enter_context(closing(Supervisor(self.state.folder("logs"))))
        self.programs = programs.locate([programs.POSTGRES, programs.NATS, *packages], self.supervisor)
        folders = [Path(sys.executable).parent, *(each.resolve().parent for each in self.programs.values()), os.defpath]
        self.path = os.pathsep.join(map(str, dict.fromkeys(folders)))

    def command(self, argv, env, *, postgres_files=None):
        env = {"PATH": self.path, "PYTHONPATH": str(ROOT), "JOINER_CACHE_DIR": str(programs.cache_dir())} | env
        argv = [shutil.which(argv[0], path=self.path), *argv[1:]]
        if not postgres_files:
            return Command(argv, env, cwd=self.files)
        if user := programs.postgres_user():
            for path in [postgres_files, *postgres_files.rglob("*")]:
                os.chown(path, user.pw_uid, user.pw_gid)
        return Command(argv, env, cwd=self.files, user=user, stop_signal=SIGINT, orphan_signal=SIGQUIT)

    def log_tails(self):
        return {
            name: each.log_tail(15)
            for name, each in self.supervisor.processes.items()
            if each.log_path.exists() and name not in KUBERNETES
        }

    def close(self):
        self.cleanup.close()


class Kubelet:
    """Runs the chart's Pods as the API server holds them: their commands, variables, volumes and tokens."""

    def __init__(self, host, kube, plane, pods):
        self._host, self._kube, self._plane = host, kube, plane
        self.pods, self.ports = {}, {}
        for pod in pods:
            self.add(pod)
        self._links = {"KUBERNETES_SERVICE_HOST": LOOPBACK, "KUBERNETES_SERVICE_PORT": str(plane.port)}
        for service in kube.list("Service", NAMESPACE):
            self._link(service)

    def add(self, pod):
        name, reserve = pod["metadata"]["name"], self._host.supervisor.reserve_port
        self.pods[name], self.ports[name] = pod, {each["containerPort"]: reserve() for each in _container(pod)["ports"]}

    def command(self, name, container=None):
        pod, root = self.pods[name], self._host.files / name
        container = container or _container(pod)
        changes = {str(port): ours for port, ours in self.ports[name].items()}
        changes |= {"0.0.0.0": LOOPBACK, "--listen_addresses=*": f"--listen_addresses={LOOPBACK}"}
        changes |= {each["mountPath"]: f"{root}{each['mountPath']}" for each in container["volumeMounts"]}
        changes["port: 4222"] = f"host: {LOOPBACK}\nport: {changes.get('4222')}"
        changes["port: 6222"] = f"host: {LOOPBACK}\nport: {changes.get('6222')}"
        volumes = {each["name"]: each for each in pod["spec"]["volumes"]}
        for mount in container["volumeMounts"]:
            folder = Path(changes[mount["mountPath"]])
            folder.mkdir(parents=True, exist_ok=True)
            for file, text in self._files(pod, volumes[mount["name"]], changes).items():
                (folder / file).write_text(text)
                (folder / file).chmod(0o600)

        env = dict(self._links) if pod["spec"]["enableServiceLinks"] else {}

        def expand(text):
            return re.sub(r"\$\((\w+)\)", lambda found: env[found[1]], translate(text, changes))

        for source in container.get("envFrom", ()):
            env |= self.secret(source["secretRef"]["name"])
        for each in container["env"]:
            source = each.get("valueFrom")
            env[each["name"]] = self._value(name, source) if source else expand(each.get("value", ""))
        argv = [expand(word) for word in container["command"] + container.get("args", [])]
        if ACCOUNT_FOLDER in changes and argv[1] == "run":
            (root / "sitecustomize.py").write_text(SITE_CUSTOMIZE.format(changes[ACCOUNT_FOLDER]))
            env |= {"PYTHONPATH": f"{ROOT}{os.pathsep}{root}", "AWS_EC2_METADATA_DISABLED": "true"}
        return self._host.command(argv, env, postgres_files=root if container["name"] == "postgres" else None)

    def probe(self, name, kind):
        """The port and path of an HTTP probe."""
        container = _container(self.pods[name])
        asked = container[kind]["httpGet"]
        return self.ports[name][_port_named(container, asked["port"])], asked["path"]

    def secret(self, name):
        data = self._kube.get("Secret", name, NAMESPACE)["data"]
        return {key: base64.b64decode(value).decode() for key, value in data.items()}

    def _link(self, service):
        """A Service leads to the first pod that it selects."""
        spec, prefix = service["spec"], service["metadata"]["name"].upper().replace("-", "_")
        name = next(
            name for name, pod in self.pods.items() if spec["selector"].items() <= pod["metadata"]["labels"].items()
        )
        (offered,) = spec["ports"]
        port = self.ports[name][_port_named(_container(self.pods[name]), offered["targetPort"])]
        if spec["clusterIP"] != "None":
            self._links[f"{prefix}_SERVICE_HOST"], self._links[f"{prefix}_SERVICE_PORT"] = LOOPBACK, str(port)
            self._links[f"{prefix}_PORT_{offered['port']}_TCP"] = f"tcp://{LOOPBACK}:{port}"

    def _value(self, name, source):
        if reference := source.get("secretKeyRef"):
            return self.secret(reference["name"])[reference["key"]]
        return {"metadata.name": name, "status.podIP": LOOPBACK}[source["fieldRef"]["fieldPath"]]

    def _files(self, pod, volume, changes):
        files = {}
        for source in volume.get("projected", {}).get("sources", [volume]):
            if "serviceAccountToken" in source:
                path = self._kube.path("ServiceAccount", pod["spec"]["serviceAccountName"], NAMESPACE)
                token = self._kube.request("POST", f"{path}/token", {})["status"]["token"]
                return {"token": token, "ca.crt": self._plane.ca_file.read_text()}
            if secret := source.get("secret"):
                data = self.secret(secret.get("name") or secret["secretName"])
                files |= {each["path"]: data[each["key"]] for each in secret["items"]} if "items" in secret else data
            elif config := source.get("configMap"):
                data = self._kube.get("ConfigMap", config["name"], NAMESPACE)["data"]
                files |= {file: translate(text, changes) for file, text in data.items()}
        return files


def _container(pod):
    return pod["spec"]["containers"][0]


def _port_named(container, name):
    return next(each["containerPort"] for each in container["ports"] if each["name"] == name)
