"""The chart, installed by Helm on a control plane of its own, with one pod of each service running."""

import json
from contextlib import closing
from functools import partial

from services.cli.stack import programs
from services.cli.stack.control_plane import ControlPlane
from services.cli.stack.probes import answers_ok
from tests.support.chart import CHART, NAMESPACE, helm
from tests.support.containers import Host, Kubelet
from tests.support.kube import Kube
from tests.support.waiting import eventually

RESTRICTED = {
    "apiVersion": "v1",
    "kind": "Namespace",
    "metadata": {"name": NAMESPACE, "labels": {"pod-security.kubernetes.io/enforce": "restricted"}},
}
AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "rules": [{"level": "Metadata", "userGroups": [f"system:serviceaccounts:{NAMESPACE}"]}],
}


class Release(Host):
    def __init__(self):
        super().__init__(programs.ETCD, programs.KUBERNETES)
        (self.state.path / "audit.json").write_text(json.dumps(AUDIT_POLICY))
        self.plane = ControlPlane(self.supervisor, self.state, self.programs)

    def start_cluster(self):
        self.plane.launch_api_server(
            "--audit-policy-file audit.json --audit-log-path audit.log"
            " --enable-admission-plugins OwnerReferencesPermissionEnforcement"
        )
        self.plane.launch_controllers()
        self.kube = self.cleanup.enter_context(closing(Kube(self.plane.kubeconfig)))
        self.kube.apply(RESTRICTED)

    def install(self, **values):
        self.helm("install", "joiner", CHART, values=values)
        self.plane.wait_until_ready()
        workloads = self.kube.list("Deployment", NAMESPACE) + self.kube.list("StatefulSet", NAMESPACE)
        wanted = sum(each["spec"]["replicas"] for each in workloads)
        eventually(lambda: len(self.kube.list("Pod", NAMESPACE)) == wanted, message="a pod was not admitted")
        pods = self.kube.list("Pod", NAMESPACE)
        stores = [pod for pod in pods if "joiner.sh/role" not in pod["metadata"]["labels"]]
        services = {pod["spec"]["containers"][0]["name"]: pod for pod in pods if pod not in stores}
        self.pod_of = {service: pod["metadata"]["name"] for service, pod in services.items()}
        self.kubelet = kubelet = Kubelet(self, self.kube, self.plane, [*stores, *services.values()])

        for pod in stores:
            self.supervisor.launch(pod["metadata"]["name"], kubelet.command(pod["metadata"]["name"]))
        (migrate,) = services["api"]["spec"]["initContainers"]  # all have the same
        self.supervisor.run("migrate", kubelet.command(self.pod_of["api"], migrate), failure="Could not migrate")
        for name in self.pod_of.values():
            self.supervisor.launch(name, kubelet.command(name))
        self.wait_until_ready()

    def add_pod(self, name, deployment):
        """One more, from a Deployment that is not installed."""
        pod = {"metadata": {"name": name}, "spec": deployment["spec"]["template"]["spec"]}
        pod = self.kube.request("POST", self.kube.path("Pod", None, NAMESPACE), pod, params={"dryRun": "All"})
        self.kubelet.add(pod)
        self.supervisor.launch(name, self.kubelet.command(name))

    def wait_until_ready(self):
        names = [name for name in self.kubelet.pods if name != "joiner-postgres-0"]
        for kind in ("livenessProbe", "readinessProbe"):
            self.supervisor.wait_until_all_ready(
                {
                    self.supervisor.processes[name]: partial(answers_ok, *self.kubelet.probe(name, kind))
                    for name in names
                }
            )

    def helm(self, *words, values=None):
        return helm(*words, values=values, kubeconfig=self.plane.kubeconfig)

    def refusals(self):
        """By Kubernetes or by NATS, whether or not the service minded."""
        calls = [json.loads(line) for line in (self.state.path / "audit.log").read_text().split("\n")[:-1]]
        callers = {each["user"]["username"].rpartition(":joiner-")[2] for each in calls}
        assert "watcher" in callers
        refused = {
            f"{each['user']['username']}: {each['verb']} {each['requestURI']}"
            for each in calls
            if each.get("responseStatus", {}).get("code") == 403
        }
        logs = (each.log_path.read_text() for name, each in self.supervisor.processes.items() if "nats" in name)
        return refused | {line for log in logs for line in log.splitlines() if "Violation" in line}
