"""A plan as JSON, or as a table for people."""

import json
import sys
from collections import defaultdict
from collections.abc import Sequence

from rich.console import Console
from rich.table import Table

from shared.planning.problem import NewNode, Plan

HOURS_PER_MONTH = 730

_PODS_NAMED = 3
_UNFOLDED_WIDTH = 1000  # for output that goes to a file or a pipe


def printable(text: str) -> str:
    """Control characters from the input are shown, not sent to the terminal."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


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
        "solve_seconds": round(solve_seconds, 6),
        "notes": notes,
    }
    print(json.dumps(report, indent=2))


def print_table(plan: Plan, notes: Sequence[str]) -> None:
    width = None if sys.stdout.isatty() else _UNFOLDED_WIDTH
    console = Console(markup=False, emoji=False, highlight=False, width=width)
    if plan.nodes:
        console.print(_node_table(plan.nodes))
        console.print()
        console.print(
            f"{_counted(len(plan.nodes), 'new node')} for {_counted(_pods_on(plan.nodes), 'pod')}: "
            f"${plan.usd_per_hour:,.4f} an hour, ${plan.usd_per_hour * HOURS_PER_MONTH:,.2f} a month.",
            style="bold",
        )
    else:
        console.print("No new nodes.", style="bold")
    if plan.seated:
        seated = sum(map(len, plan.seated.values()))
        console.print(f"Room was found for {_counted(seated, 'pod')} on {_counted(len(plan.seated), 'existing node')}.")

    if plan.unschedulable:
        refused = sum(len(entry.pods) for entry in plan.unschedulable)
        console.print(f"\n{_counted(refused, 'pod')} cannot be placed:", style="bold red")
    for entry in plan.unschedulable:
        more = f" and {len(entry.pods) - _PODS_NAMED:,} more" if len(entry.pods) > _PODS_NAMED else ""
        console.print(printable(f"  {', '.join(entry.pods[:_PODS_NAMED])}{more}"), soft_wrap=True)
        for refusal in entry.refusals:
            console.print(printable(f"    {refusal}"), soft_wrap=True)

    if notes:
        console.print()
    for note in notes:
        console.print(printable(note), style="dim", soft_wrap=True)


def _node_table(nodes: Sequence[NewNode]) -> Table:
    """One row for each offering, the dearest first."""
    alike: defaultdict[tuple[str, ...], list[NewNode]] = defaultdict(list)
    for node in nodes:
        alike[node.nodepool, node.instance_type, node.zone, node.capacity_type].append(node)

    table = Table(box=None, pad_edge=False, padding=(0, 1), collapse_padding=True)
    for heading in ("NODEPOOL", "TYPE", "ZONE", "CAPACITY"):
        table.add_column(heading, overflow="fold")
    for heading in ("NODES", "PODS", "CPU", "MEMORY", "$/HOUR", "$/MONTH"):
        table.add_column(heading, justify="right", no_wrap=True)
    for offering, bought in sorted(alike.items(), key=lambda item: -_usd_per_hour(item[1])):
        table.add_row(
            *map(printable, offering),
            f"{len(bought):,}",
            f"{_pods_on(bought):,}",
            _fill(bought, "cpu"),
            _fill(bought, "memory"),
            f"{_usd_per_hour(bought):,.4f}",
            f"{_usd_per_hour(bought) * HOURS_PER_MONTH:,.2f}",
        )
    return table


def _usd_per_hour(nodes: Sequence[NewNode]) -> float:
    return sum(node.usd_per_hour for node in nodes)


def _pods_on(nodes: Sequence[NewNode]) -> int:
    return sum(len(node.pods) for node in nodes)


def _fill(nodes: Sequence[NewNode], resource: str) -> str:
    requested = sum(node.requests.get(resource, 0) for node in nodes)
    return f"{requested / max(1, sum(node.allocatable[resource] for node in nodes)):.0%}"


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"
