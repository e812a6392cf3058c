"""Waits until a registered Node can really run pods."""

from collections.abc import Collection

from services.nodeclaim_lifecycle.steps import Step
from shared.model import conditions, names
from shared.model.cluster import Node
from shared.model.dra import ResourceSlice, usable_slices
from shared.model.karpenter import NodeClaim
from shared.model.meta import Condition, Json
from shared.model.quantities import parse_resources
from shared.model.taints import is_ephemeral
from shared.runtime.context import Context
from shared.runtime.patches import metadata_patch


async def initialize(context: Context, claim: NodeClaim, dra: bool = False) -> Step:
    slices = context.view.all(ResourceSlice) if dra else None

    def label_if_usable(live: Node) -> Json:
        usable = initialized_condition(claim, live, slices).status == "True"
        return metadata_patch(live, {names.INITIALIZED: "true"}) if usable else {}

    # If the view lags, the edit finds out, and the live Node is judged instead.
    seen = context.view.node_of(claim)
    node = await context.effects.edit(seen, label_if_usable) if seen else None
    condition, before = initialized_condition(claim, node, slices), claim.status.condition(conditions.INITIALIZED)
    if node and condition.status == "True":
        return Step(claim, condition, ahead=consistency_condition(claim, node))
    view_lags = node and not node.registered
    return Step(claim, before if before and view_lags else condition)


def initialized_condition(
    claim: NodeClaim, node: Node | None, slices: Collection[ResourceSlice] | None = None
) -> Condition:
    """Without `slices`, device drivers are not waited for."""

    def waiting(reason: str, message: str) -> Condition:
        return conditions.unknown(conditions.INITIALIZED, reason, message)

    # A Node that the view shows without the label is older than its registration, and lacks its startup taints.
    if node is None or not node.registered:
        return waiting("NodeNotFound", "the Node has not registered")
    if not node.ready:
        return waiting("NodeNotReady", "the Node is not Ready")
    if left := [str(taint) for taint in node.spec.taints if taint.among(claim.spec.startup_taints or ())]:
        return waiting("StartupTaintsExist", f"startup taints are left: {', '.join(left)}")
    if left := [str(taint) for taint in node.spec.taints if is_ephemeral(taint)]:
        return waiting("KnownEphemeralTaintsExist", f"taints of a starting node are left: {', '.join(left)}")
    offered, asked = parse_resources(node.status.allocatable), parse_resources(claim.spec.resources.requests)
    if missing := sorted(name for name, amount in asked.items() if amount and not offered.get(name)):
        return waiting("ResourceNotRegistered", f"the Node does not offer {', '.join(missing)} yet")
    if slices is not None and (silent := _silent_drivers(claim, node, slices)):
        return waiting("DRADriverPoolsNotPublished", f"no devices are published yet by {', '.join(silent)}")
    if names.OPENS_WITH in node.annotations:
        return waiting("NotOpenYet", "the Node waits for its daemons, or for the others that were bought with it")
    return conditions.true(conditions.INITIALIZED)


def _silent_drivers(claim: NodeClaim, node: Node, slices: Collection[ResourceSlice]) -> list[str]:
    asked = {each.strip() for each in claim.annotations.get(names.REQUESTED_DRA_DRIVERS, "").split(",")} - {""}
    own = (each for each in slices if each.spec.node_name == node.name)
    return sorted(asked and asked - {each.driver for each in usable_slices(own)})


def consistency_condition(claim: NodeClaim, node: Node) -> Condition:
    """Whether the Node has at least 90% of the capacity that the cloud promised, of what the claim asks for."""
    promised, actual = parse_resources(claim.status.capacity), parse_resources(node.status.capacity)
    asked = parse_resources(claim.spec.resources.requests)
    if short := sorted(
        name for name, amount in asked.items() if amount and actual.get(name, 0) < 0.9 * promised.get(name, 0)
    ):
        message = f"the Node has under 90% of the expected {', '.join(short)}"
        return conditions.false(conditions.CONSISTENT_STATE_FOUND, "ConsistencyCheckFailed", message)
    return conditions.true(conditions.CONSISTENT_STATE_FOUND)
