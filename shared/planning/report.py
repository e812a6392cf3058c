"""A plan as JSON."""

from collections.abc import Sequence

from shared.model.meta import Json
from shared.planning.problem import Plan


def report_of(plan: Plan, notes: Sequence[str], solve_seconds: float, more_fields: Sequence[str] = ()) -> Json:
    fields = ("nodepool", "instance_type", "zone", "capacity_type", "usd_per_hour", "pods", *more_fields)
    refused = [
        {"pod": pod, "reason": reason, "codes": codes}
        for entry in plan.unschedulable
        for reason, codes in [(entry.reason, sorted({refusal.code for refusal in entry.refusals}))]
        for pod in entry.pods
    ]
    return {
        "nodes": [{field: getattr(node, field) for field in fields} for node in plan.nodes],
        "existing_nodes": [{"name": name, "pods": pods} for name, pods in plan.seated.items()],
        "unschedulable": refused,
        "usd_per_hour": plan.usd_per_hour,
        "floor_usd_per_hour": round(plan.floor_usd_per_hour, 6),
        "solve_seconds": round(solve_seconds, 6),
        "notes": notes,
    }
