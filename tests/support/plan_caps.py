"""The plan checker's rules for a cluster-wide cap, in exact fractions."""

import math
from fractions import Fraction

from tests.support.plan_worlds import offerings
from tests.support.scheduler_filters import meets


def charge_of(instance_type, offering):
    price = math.ceil(round(Fraction(offering.usd_per_hour) * 10**6, 3))
    return {"nodes": 1, "cpu": instance_type.capacity["cpu"], "usdPerHour": price}


def dearest(node, catalog):
    """The most that the cloud could make of a claim, sold-out offerings included."""
    charges = [
        charge_of(instance_type, offering)
        for instance_type, offering in offerings(catalog)
        if meets(node.requirements, {**instance_type.node_labels(offering), **node.claim_labels})
    ]
    return {name: max(each[name] for each in charges) for name in charges[0]}


def check_cap(problem, charges):
    assert not charges or _within(problem.cap, charges), "the plan is over the cap"
    if charges and not problem.cautious and not _is_first_node(problem.cap, charges):
        assert _leaves_room(problem.cap, charges), "the plan leaves no room for a replacement"


def fits_under_cap(problem, bought, charge, first):
    """`first`: the plan buys nothing else, so this could be the node that a small cap must allow."""
    cap, charges = problem.cap, [*bought, charge]
    if cap is None:
        return True
    excused = problem.cautious or (first and _is_first_node(cap, charges))
    return _within(cap, charges) and (excused or _leaves_room(cap, charges))


def _is_first_node(cap, charges):
    return len(charges) == 1 and not cap.staying


def _within(cap, charges):
    return all(
        sum(each.get(name, 0) for each in (cap.staying, cap.leaving, *charges)) <= limit
        for name, limit in cap.limits.items()
    )


def _leaves_room(cap, charges):
    """Once the nodes that are being deleted have gone, a twin of the largest node fits."""
    return all(
        sum(each.get(name, 0) for each in (cap.staying, *charges))
        + max(each.get(name, 0) for each in (cap.largest, *charges))
        <= limit
        for name, limit in cap.limits.items()
    )
