"""What manifests would do to the live cluster. It blocks, so call it off the event loop."""

import math
import time
from collections.abc import Callable, Collection, Iterable

import msgspec
from msgspec.structs import replace

from services.api.edits import Edit
from shared.capacity.charges import Charges
from shared.capacity.outdated import DriftCheck
from shared.capacity.sandbox import Sandbox
from shared.events.fleet import Machine
from shared.manifests.documents import Document, InputError, parse
from shared.manifests.objects import Objects, decode_objects
from shared.manifests.wording import counted, printable
from shared.model import names
from shared.model.calm import consolidate_after
from shared.model.karpenter import NodePool
from shared.model.meta import Json
from shared.planning.problem import Plan
from shared.planning.report import report_of

_MOST_ALIASED_VALUES = 200_000
_SOURCE = "the body"


def read_manifests(body: bytes) -> Objects:
    objects = decode_objects(Document(_SOURCE, each, True) for each in parse(_SOURCE, body, _MOST_ALIASED_VALUES))
    try:
        msgspec.json.encode(list(objects.by_identity.values()))
    except UnicodeError:
        raise InputError(f"{_SOURCE}: a string has half of a surrogate pair") from None
    return objects


def what_if(body: bytes, build: Callable[[], Sandbox]) -> Json:
    """Whatever would happen without the manifests is left out of the change in cost."""
    objects, sandbox = read_manifests(body), build()
    edit, charges, started = Edit(sandbox, objects), Charges(sandbox.market.catalog), time.perf_counter()
    running = [each for each in sandbox.machines() if each.launched and not each.deleting]
    baseline, drifted_before = sandbox.plan(), _drifted(sandbox)
    empty_before = {each.name for each in _emptied(sandbox, baseline)}

    edit.apply()
    drifted = [found for name, found in _drifted(sandbox).items() if name not in drifted_before]
    leaving = [_leaving(each, charges, cause) for each, cause in drifted]
    for each, _ in drifted:
        sandbox.remove(each)
    plan = sandbox.plan()
    emptied = [
        _leaving(each, charges, "no pod would need it")
        for each in _emptied(sandbox, plan)
        if each.name not in empty_before
    ]

    notes = edit.notes
    if baseline.nodes:
        notes.append(
            f"Pods that are pending already need {counted(len(baseline.nodes), 'node')} for "
            f"${baseline.usd_per_hour:,.4f} an hour. They are in the plan, but not in the change in cost."
        )
    if stuck := {pod for group in baseline.unschedulable for pod in group.pods} - edit.added.keys():
        plan = _without_refusals_of(stuck, plan)
        notes.append(f"No pool takes {counted(len(stuck), 'waiting pod')} now. They show only if this places them.")
    if unpriced := sum(charges.price(each) is None for each in running):
        notes.append(f"Not in the catalog, so left out of the sums: {counted(unpriced, 'node')}.")
    freed = _total(each["usd_per_hour"] for each in (*leaving, *emptied))
    report = report_of(plan, list(map(printable, notes)), time.perf_counter() - started, ("requests", "allocatable"))
    return report | {
        "drifted": leaving,
        "emptied": emptied,
        "usd_per_hour_now": _total(map(charges.price, running)),
        "usd_per_hour_change": _total((plan.usd_per_hour, -baseline.usd_per_hour, -freed)),
    }


def _drifted(sandbox: Sandbox) -> dict[str, tuple[Machine, str]]:
    check = DriftCheck(sandbox.view, sandbox.market.catalog, sandbox.now)
    return {
        each.name: (each, cause.message)
        for each in sandbox.machines()
        if not each.going
        and (pool := sandbox.view.get(NodePool, each.claim.pool_name))
        and (cause := check.of(each, pool))
    }


def _emptied(sandbox: Sandbox, plan: Plan) -> list[Machine]:
    return [
        each
        for each in sandbox.machines()
        if each.node
        and not (each.going or each.node.name in plan.seated)
        and not each.vetoing(names.DO_NOT_DISRUPT)
        and (pool := sandbox.view.get(NodePool, each.claim.pool_name))
        and consolidate_after(pool) is not None
        and not any(pod.reschedulable for pod in sandbox.view.pods_on(each.node.name))
    ]


def _leaving(member: Machine, charges: Charges, message: str) -> Json:
    claim = member.claim
    where = {"claim": claim.name, "node": claim.status.node_name or None, "nodepool": claim.pool_name}
    return {**where, "usd_per_hour": charges.price(member), "message": message}


def _without_refusals_of(pods: Collection[str], plan: Plan) -> Plan:
    groups = (replace(each, pods=tuple(pod for pod in each.pods if pod not in pods)) for each in plan.unschedulable)
    return replace(plan, unschedulable=tuple(each for each in groups if each.pods))


def _total(prices: Iterable[float | None]) -> float:
    return round(math.fsum(filter(None, prices)), 6) + 0.0  # never -0.0
