"""PodDisruptionBudgets, as Kubernetes counts them. Amounts are whole numbers here."""

from shared.runtime.kube import KubeError
from tests.simulation.objects import controller_of, is_active, is_serving, selects


def covering(server, pod):
    return [each for each in server.all("poddisruptionbudgets") if selects(each["spec"]["selector"], pod)]


def status_of(server, budget):
    spec = budget["spec"]
    pods = [pod for pod in server.all("pods") if selects(spec["selector"], pod)]
    if "minAvailable" in spec:
        expected, desired = len(pods), spec["minAvailable"]
    else:
        owners = {(owner["kind"], owner["name"]) for owner in map(controller_of, pods) if owner}
        expected = sum(server.get(f"{kind.lower()}s", f"default/{name}")["spec"]["replicas"] for kind, name in owners)
        desired = max(0, expected - spec["maxUnavailable"])
    healthy = sum(map(is_serving, pods))
    return {
        "observedGeneration": budget["metadata"]["generation"],
        "expectedPods": expected,
        "desiredHealthy": desired,
        "currentHealthy": healthy,
        "disruptionsAllowed": max(0, healthy - desired) if expected else 0,
    }


def refusal(server, pod):
    """What the Eviction API answers, unless it lets the pod go."""
    for budget in covering(server, pod) if is_active(pod) and pod["status"]["phase"] != "Pending" else ():
        status = status_of(server, budget)
        spare = not is_serving(pod) and status["currentHealthy"] >= status["desiredHealthy"] > 0
        if not (status["disruptionsAllowed"] or spare):
            return KubeError(429, "Cannot evict pod as it would violate the pod's disruption budget.")
    return None
