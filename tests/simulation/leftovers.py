"""What must be true once the cluster has come to rest."""

from tests.simulation.objects import (
    annotations_of,
    controller_of,
    is_active,
    is_daemon,
    is_deleting,
    is_serving,
    is_true,
    key_of,
    labels_of,
    name_of,
    node_of,
    pool_of,
    taints_of,
    uid_of,
)
from tests.simulation.story import REVISION


def leftovers(world, rules):
    """Yields whatever is amiss."""
    server = world.server
    pods = list(filter(is_active, server.all("pods")))
    for pod in pods:
        if not is_serving(pod):
            yield f"pod {key_of(pod)} does not run"
        if not controller_of(pod) or any(key.startswith("joiner.sh/") for key in annotations_of(pod)):
            yield f"pod {key_of(pod)} is left surged"
    for node in server.all("nodes"):
        if taints_of(node) or is_deleting(node):
            yield f"node {name_of(node)} is left deleting or tainted: {taints_of(node)}"
        if all(is_daemon(pod) for pod in pods if node_of(pod) == name_of(node)):
            yield f"node {name_of(node)} is left empty"
    claims = server.all("nodeclaims")
    for claim in claims:
        template = server.get("nodepools", pool_of(claim))["spec"]["template"]
        wanted = labels_of(template).get(REVISION), template["spec"]["expireAfter"]
        used = sum(_cpu_of(each) for each in claims if pool_of(each) == pool_of(claim))
        replaceable = used + _cpu_of(claim) <= rules[pool_of(claim)].cpu_limit  # its replacement has to come first
        if replaceable and (labels_of(claim).get(REVISION), claim["spec"]["expireAfter"]) != wanted:
            yield f"claim {name_of(claim)} is left drifted"
        if is_deleting(claim) or is_true(claim, "DisruptionReason") or not is_true(claim, "Ready"):
            yield f"claim {name_of(claim)} is left half way"
    machines = world.cloud.store.all()
    if {each.claim_uid for each in machines} != set(map(uid_of, claims)):
        yield "instances and claims differ"
    if {each.node_name for each in machines} != set(map(name_of, server.all("nodes"))):
        yield "instances and nodes differ"
    expected = {f"claim/{name_of(claim)}" for claim in claims}
    for stream in world.postgres.open_streams:
        if stream.startswith(("claim/", "decision/")) and stream not in expected:
            yield f"stream {stream} is left open"


def _cpu_of(claim):
    return int(labels_of(claim).get("cores", 0))
