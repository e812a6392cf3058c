"""A small kube-scheduler. It ignores tolerations, and topology rules are about a pod's own app."""

from collections import Counter
from functools import cache

from shared.model.quantities import parse_resources
from tests.simulation.objects import (
    annotations_of,
    app_of,
    is_active,
    is_daemon,
    is_true,
    key_of,
    labels_of,
    name_of,
    node_of,
    taints_of,
)

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
UNWANTED = "simulation/unwanted"  # a pod with this annotation is refused by a rule that Joiner does not know
BOUND = {"conditions": [{"type": "PodScheduled", "status": "True"}]}
REFUSED = {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}


def schedule(server, random):
    waiting = [pod for pod in server.all("pods") if not node_of(pod)]
    random.shuffle(waiting)
    for pod in sorted(waiting, key=lambda pod: not is_daemon(pod)):
        placed = [each for each in server.all("pods") if node_of(each) and each["status"]["phase"] != "Succeeded"]
        nodes = {name_of(node): node for node in server.all("nodes")}
        scores = {name: score for name in nodes if (score := _score(pod, name, nodes, placed))}
        if scores and UNWANTED not in annotations_of(pod):
            best = max(scores, key=lambda name: (scores[name], random.random()))
            server.patch("pods", key_of(pod), {"spec": {"nodeName": best}, "status": BOUND})
        else:
            server.patch("pods", key_of(pod), {"status": REFUSED})


def is_open(node):
    return is_true(node, "Ready") and all(each["effect"] == "PreferNoSchedule" for each in taints_of(node))


def pin_to(node_name):
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node_name]}]}
    return {"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term]}}}}


def pinned_to(pod):
    affinity = pod["spec"].get("affinity", {}).get("nodeAffinity")
    return affinity and affinity[REQUIRED]["nodeSelectorTerms"][0]["matchFields"][0]["values"][0]


def _score(pod, name, nodes, placed):
    """None if it cannot go there. Otherwise untainted nodes come first, and then the emptiest."""
    spec, node = pod["spec"], nodes[name]
    selected = [each for each in nodes if spec.get("nodeSelector", {}).items() <= labels_of(nodes[each]).items()]
    if not (is_open(node) and name in selected and pinned_to(pod) in (None, name)):
        return None
    residents = [each for each in placed if node_of(each) == name]
    if "podAntiAffinity" in spec.get("affinity", {}) and app_of(pod) in map(app_of, residents):
        return None
    for spread in spec.get("topologySpreadConstraints", ()):
        domain_of = {each: labels_of(nodes[each])[spread["topologyKey"]] for each in selected}
        peers = Counter(domain_of[node_of(each)] for each in placed if app_of(each) == app_of(pod) and is_active(each))
        if peers[domain_of[name]] + 1 - min(peers[each] for each in domain_of.values()) > spread["maxSkew"]:
            return None
    shares = [
        sum(_amount(kind, each["spec"]["containers"][0]["resources"]["requests"][kind]) for each in (pod, *residents))
        / _amount(kind, node["status"]["allocatable"][kind])
        for kind in ("cpu", "memory")
    ]
    return (-len(taints_of(node)), -sum(shares)) if max(shares) <= 1 else None


@cache
def _amount(kind, quantity):
    return parse_resources({kind: quantity})[kind]
