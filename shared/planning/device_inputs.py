"""Reads the cluster's resource claims and slices into what pods ask, and what nodes have left."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from msgspec.structs import replace

from shared.model.cluster import Node
from shared.model.devices import Device, DeviceAsk, DeviceErrorCode, DeviceNeeds, NodeDevices, Selection, device_of
from shared.model.dra import (
    Allocation,
    DeviceClaim,
    DeviceClass,
    ExactRequest,
    ResourceClaim,
    ResourceClaimTemplate,
    ResourceSlice,
    usable_slices,
)
from shared.model.pod_spec import PodResourceClaim
from shared.model.pods import PodRecord, PodShape
from shared.model.view import ClusterView
from shared.planning.problem import Problem

MOST_DEVICES = 32  # that Kubernetes allocates to one claim

_Source = ResourceClaim | ResourceClaimTemplate


class _RefusedError(Exception):
    def __init__(self, message: str, code: DeviceErrorCode = "device_claim") -> None:
        self.error = code, message


def device_needs(view: ClusterView, waiting: Iterable[PodRecord]) -> dict[str, DeviceNeeds]:
    """By pod key, for the pods that have claims. One that is bound counts as about to be replaced."""
    needs: dict[str, DeviceNeeds] = {}
    fresh: dict[str, tuple[str, ...]] = {}  # by pod, its claims that are yet to be allocated
    users: defaultdict[str, list[str]] = defaultdict(list)
    for pod in (each for each in waiting if each.shape.claims_devices):
        try:
            needs[pod.key], fresh[pod.key] = _needs_of(view, pod)
        except _RefusedError as refused:
            needs[pod.key] = DeviceNeeds(error=refused.error)
        for claim in fresh.get(pod.key, ()):
            users[claim].append(pod.key)
    for claim, pods in sorted(users.items()):
        alike = len({fresh[pod] for pod in pods}) == 1
        why = f"the pods that share ResourceClaim {claim} have other claims too, which Joiner cannot plan for"
        for key in pods if len(pods) > 1 else ():
            unsupported = DeviceNeeds(error=("unsupported_device_claim", why))
            needs[key] = replace(needs[key], shared=fresh[key]) if alike else unsupported
    return needs


def with_devices(problem: Problem, view: ClusterView) -> Problem:
    """With the devices that drivers have published, and those that DaemonSets will take."""
    allocated = {
        (each.driver, each.pool, each.device)
        for claim in view.all(ResourceClaim)
        if claim.status.allocation
        for each in claim.status.allocation.devices.results
        if not each.admin_access
    }
    free: defaultdict[str, list[Device]] = defaultdict(list)
    taken: defaultdict[str, list[Device]] = defaultdict(list)
    for spec in usable_slices(view.all(ResourceSlice)):
        for listed in spec.devices:
            pile = taken if (spec.driver, spec.pool.name, listed.name) in allocated else free
            pile[spec.node_name].append(device_of(spec.driver, listed, on_one_node=bool(spec.node_name)))
    nodes = (
        replace(node, devices=NodeDevices(tuple(free[name]), tuple(taken[name]), tuple(_awaited(view, name))))
        if (name := node.name) in free or name in taken
        else node
        for node in problem.nodes
    )
    return replace(
        problem,
        nodes=tuple(nodes),
        daemons=tuple(replace(each, devices=tuple(_template_asks(view, each.shape))) for each in problem.daemons),
        remote_devices=tuple(dict.fromkeys((*free[""], *taken[""]))),
    )


def _needs_of(view: ClusterView, pod: PodRecord) -> tuple[DeviceNeeds, tuple[str, ...]]:
    asks: list[DeviceAsk] = []
    reach, fresh = [], set()
    for entry in pod.shape.device_claims:
        source = _source(view, pod, entry)
        if isinstance(source, ResourceClaimTemplate):
            asks += _asks(view, source, source.spec.spec.devices)
            fresh.add(f"{pod.key}/{entry.name}")
        elif source and (allocation := _lasting_allocation(view, source, pod)):
            reach += [allocation.node_selector] if allocation.node_selector else []
        elif source and source.key not in fresh:
            asks += _asks(view, source, source.spec.devices)
            fresh.add(source.key)
    return DeviceNeeds(tuple(asks), tuple(reach)), tuple(sorted(fresh))


def _source(view: ClusterView, pod: PodRecord, entry: PodResourceClaim) -> _Source | None:
    """None if Kubernetes found that the entry needs no claim. A pod's successor gets a new claim from the template."""
    name = _claim_name(pod, entry)
    if name == "":
        return None
    if name is None and pod.queued:
        raise _RefusedError(f"Kubernetes has yet to create the pod's ResourceClaim for {entry.name}")
    from_template = name is None or (pod.node_name and not entry.resource_claim_name)
    kind: type[_Source] = ResourceClaimTemplate if from_template else ResourceClaim
    key = f"{pod.namespace}/{entry.resource_claim_template_name if from_template else name}"
    found = view.get(ResourceClaimTemplate, key) if from_template else view.get(ResourceClaim, key)
    if found is None or found.deleting:
        raise _RefusedError(f"{kind.KIND} {key} {'is being deleted' if found else 'does not exist'}")
    return found


def _claim_name(pod: PodRecord, entry: PodResourceClaim) -> str | None:
    return entry.resource_claim_name or (pod.generated_claims or {}).get(entry.name)


def _lasting_allocation(view: ClusterView, claim: ResourceClaim, pod: PodRecord) -> Allocation | None:
    """None also if it is about to be given up, as all that hold it are leaving."""
    allocation, holders = claim.status.allocation, claim.status.reserved_for
    if allocation is None or not holders:
        return allocation
    for holder in holders:
        held_by = view.get(PodRecord, f"{pod.namespace}/{holder.name}")
        if holder.resource != "pods":
            return allocation
        if holder.uid == pod.uid:
            if not pod.node_name and (not allocation.node_name or view.get(Node, allocation.node_name)):
                return allocation  # it is being bound
        elif held_by and held_by.uid == holder.uid and held_by.active:
            return allocation
    return None


def _asks(view: ClusterView, source: _Source, claim: DeviceClaim) -> list[DeviceAsk]:
    if feature := next(_unsupported(claim), None):
        message = f"{source.KIND} {source.key} uses {feature}, which Joiner cannot plan for"
        raise _RefusedError(message, "unsupported_device_claim")
    asks = [_ask(view, each.exactly) for each in claim.requests if each.exactly]
    if sum(each.count for each in asks) > MOST_DEVICES:
        raise _RefusedError(f"{source.KIND} {source.key} asks for more than the {MOST_DEVICES} devices of one claim")
    return asks


def _unsupported(claim: DeviceClaim) -> Iterator[str]:
    for constraint in claim.constraints:
        yield f"the constraint {'matchAttribute' if constraint.match_attribute else 'distinctAttribute'}"
    for request in claim.requests:
        if (exact := request.exactly) is None:
            yield "firstAvailable"
        elif exact.admin_access:
            yield "adminAccess"
        elif exact.capacity is not None:
            yield "capacity requests"
        elif exact.allocation_mode not in ("ExactCount", "All"):
            yield f"the allocationMode {exact.allocation_mode}"


def _ask(view: ClusterView, request: ExactRequest) -> DeviceAsk:
    if (device_class := view.get(DeviceClass, request.device_class_name)) is None:
        raise _RefusedError(f"DeviceClass {request.device_class_name} does not exist")
    expressions = tuple(each.cel.expression for each in (*device_class.spec.selectors, *request.selectors))
    takes_all = request.allocation_mode == "All"
    return DeviceAsk(Selection(device_class.name, expressions, takes_all), 1 if takes_all else request.count)


def _likely_asks(view: ClusterView, claim: DeviceClaim) -> Iterator[DeviceAsk]:
    """For pods that come whether or not Joiner can plan for their claims."""
    for request in claim.requests:
        for exact in [request.exactly] if request.exactly else request.first_available[:1]:
            if not exact.admin_access and view.get(DeviceClass, exact.device_class_name):
                yield _ask(view, exact)


def _template_asks(view: ClusterView, shape: PodShape) -> Iterator[DeviceAsk]:
    for entry in shape.device_claims:
        key = f"{shape.namespace}/{entry.resource_claim_template_name}"
        if template := view.get(ResourceClaimTemplate, key):
            yield from _likely_asks(view, template.spec.spec.devices)


def _awaited(view: ClusterView, node: str) -> Iterator[DeviceAsk]:
    """A pod's binding may be seen before its allocation, and a sandbox binds pods without allocating anything."""
    pods: Collection[PodRecord] = [pod for pod in view.pods_on(node) if pod.shape.claims_devices and pod.active]
    keys = {f"{pod.namespace}/{_claim_name(pod, entry)}" for pod in pods for entry in pod.shape.device_claims}
    for claim in filter(None, (view.get(ResourceClaim, key) for key in sorted(keys))):
        if not claim.status.allocation or claim.status.allocation.node_name not in ("", node):
            yield from _likely_asks(view, claim.spec.devices)
    for pod in pods:
        if not pod.generated_claims:
            yield from _template_asks(view, pod.shape)
