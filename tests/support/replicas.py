"""Workloads whose new pods stay unscheduled until a test lets them through."""

from tests.support.kube import condition
from tests.support.manifests import deployment
from tests.support.scenarios import deleting
from tests.support.waiting import eventually

HASH = "pod-template-hash"


def add_node(site, suffix="", **claim):
    """One that the site's `App`s may use. Returns the Node's name."""
    site.add_class()
    site.add_claim(suffix, labels={"site": site.name}, **claim)
    return site.reaches("Ready", "True", suffix=suffix)["status"]["nodeName"]


def is_surged(pod):
    return HASH not in pod["metadata"]["labels"]


class App:
    def __init__(self, site, suffix, replicas=1, *, kind="Deployment", namespace="default", spec=None, **template):
        self.kube, self.name, self.namespace = site.kube, f"{site.name}-{suffix}", namespace
        template |= {"nodeSelector": {"site": site.name}, "schedulingGates": [{"name": "example.com/test"}]}
        manifest = deployment(self.name, replicas, namespace=namespace, cpu="10m", memory="10Mi", **template)
        self.kube.apply(manifest | {"kind": kind, "spec": manifest["spec"] | (spec or {})})
        self.originals = set()

    def pods(self):
        return [each for each in self.kube.list("Pod", self.namespace, f"app={self.name}") if not deleting(each)]

    def gated(self):
        return [each["metadata"]["name"] for each in self.pods() if each["spec"].get("schedulingGates")]

    def admit(self, count=1):
        """Lets the next pods through, and waits until they are Ready."""
        for _ in range(count):
            name = eventually(self.gated)[0]
            self.kube.patch("Pod", name, {"spec": {"schedulingGates": None}}, self.namespace)
            eventually(lambda name=name: condition(self.kube.get("Pod", name, self.namespace), "Ready") == "True")
        return self

    def start(self, count=1):
        """The pods that run from now on are its originals."""
        self.originals = {each["metadata"]["uid"] for each in self.admit(count).pods() if each["spec"].get("nodeName")}
        return self

    def left(self):
        """The originals that have not been evicted."""
        return [each for each in self.pods() if each["metadata"]["uid"] in self.originals]

    def surged(self):
        """Waits until one original is left, and is out of its ReplicaSet."""

        def check():
            left = self.left()
            assert [is_surged(each) and len(each["metadata"]["ownerReferences"]) for each in left] == [1], left
            return left[0]

        return eventually(check, message=f"{self.name} was not surged")
