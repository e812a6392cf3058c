"""A plan as JSON."""

import json
from collections.abc import Sequence

from shared.planning.problem import Plan


def print_json(plan: Plan, notes: Sequence[str], solve_seconds: float) -> None:
    fields = ("nodepool", "instance_type", "zone", "capacity_type", "usd_per_hour", "pods")
    refused = [
        {"pod": pod, "reason": reason, "codes": codes}
        for entry in plan.unschedulable
        for reason, codes in [(entry.reason, sorted({refusal.code for refusal in entry.refusals}))]
        for pod in entry.pods
    ]
    report = {
        "nodes": [{field: getattr(node, field) for field in fields} for node in plan.nodes],
        "existing_nodes": [{"name": name, "pods": pods} for name, pods in plan.seated.items()],
        "unschedulable": refused,
        "usd_per_hour": plan.usd_per_hour,
        "floor_usd_per_hour": round(plan.floor_usd_per_hour, 6),
        "solve_seconds": round(solve_seconds, 6),
        "notes": notes,
    }
    print(json.dumps(report, indent=2))
