"""A real kube-scheduler that is offered one pod at a time, and may put it only on the node that the plan chose.

An extender holds the pod there, after every built-in filter has seen every node. A node selector would not do: it
would change the pod's spread domains.
"""

import json
import queue
import threading
from contextlib import ExitStack, closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

from services.cli.stack.control_plane import ControlPlane
from services.cli.stack.supervisor import LOOPBACK
from tests.support.kube import Kube

HELD_TO = "test.joiner.sh/held-to"
PATIENCE_S = 60

# Each of these needs a controller manager, or a class object for what a pod's spec states outright.
_NO_ADMISSION = "ServiceAccount,TaintNodesByCondition,StorageObjectInUseProtection,Priority,RuntimeClass"


class Scheduler:
    def __init__(self, kube, verdicts):
        self.kube, self._verdicts = kube, verdicts

    def create(self, manifest):
        path = self.kube.path(manifest["kind"], namespace=manifest["metadata"].get("namespace"))
        return self.kube.request("POST", path, manifest)

    def offer(self, pod, node):
        """Returns the scheduler's objection and withdraws the pod, or returns None: the pod is then being bound."""
        meta = self.create(pod | {"metadata": pod["metadata"] | {"annotations": {HELD_TO: node}}})["metadata"]
        uid = None
        while uid != meta["uid"]:
            uid, objection = self._verdicts.get(timeout=PATIENCE_S)
        if objection:
            self.kube.delete("Pod", meta["name"], meta["namespace"], grace_seconds=0)
        return objection


@contextmanager
def running_scheduler(supervisor, state, programs):
    verdicts = queue.SimpleQueue()  # of a pod's UID and the objection to it, if any
    with ExitStack() as cleanup:
        extender = cleanup.enter_context(ThreadingHTTPServer((LOOPBACK, 0), _Extender))
        extender.verdicts = verdicts
        threading.Thread(target=extender.serve_forever, daemon=True).start()
        cleanup.callback(extender.shutdown)

        plane = ControlPlane(supervisor, state, programs)
        (state.path / "scheduler.json").write_text(json.dumps(_configuration(plane, extender.server_port)))
        plane.launch_api_server(f"--disable-admission-plugins {_NO_ADMISSION} --delete-collection-workers 4")
        plane.launch_scheduler("--config scheduler.json --secure-port 0")

        kube = cleanup.enter_context(closing(Kube(plane.kubeconfig)))
        threading.Thread(target=_report_objections, args=(Kube(plane.kubeconfig), verdicts), daemon=True).start()
        yield Scheduler(kube, verdicts)


def _configuration(plane, extender_port):
    extender = {"urlPrefix": f"http://{LOOPBACK}:{extender_port}", "filterVerb": "filter", "nodeCacheCapable": True}
    return {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"kubeconfig": str(plane.kubeconfig), "qps": 1000, "burst": 1000},
        "leaderElection": {"leaderElect": False},
        "percentageOfNodesToScore": 100,
        "profiles": [{"plugins": {"multiPoint": {"disabled": [{"name": "DefaultPreemption"}]}}}],
        "extenders": [extender | {"httpTimeout": f"{PATIENCE_S}s"}],
    }


class _Extender(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        meta = asked["Pod"]["metadata"]
        held = [name for name in asked["NodeNames"] if name == meta["annotations"][HELD_TO]]
        others = {name: "node(s) would do, but are not the planned one" for name in asked["NodeNames"] if not held}
        answer = json.dumps({"NodeNames": held, "FailedAndUnresolvableNodes": others}).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)
        if held:  # the scheduler counts the pod as being there before it looks at another
            self.server.verdicts.put((meta["uid"], None))

    def log_message(self, *_):
        pass


def _report_objections(kube, verdicts):
    """Until the API server stops."""
    with closing(kube), suppress(httpx.TransportError):
        while True:
            path = kube.path("Pod")
            since = kube.request("GET", path)["metadata"]["resourceVersion"]
            params = {"watch": "true", "resourceVersion": since, "fieldSelector": "spec.nodeName="}
            with kube.http.stream("GET", path, params=params, timeout=None) as events:
                for event in map(json.loads, events.iter_lines()):
                    for each in event["object"]["status"].get("conditions", ()) if event["type"] == "MODIFIED" else ():
                        verdicts.put((event["object"]["metadata"]["uid"], each["message"]))
