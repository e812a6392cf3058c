"""A plan as a table for people."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import typer

from shared.manifests.wording import counted, listed, printable
from shared.model.meta import Json
from shared.planning.problem import NewNode, Plan, Unschedulable, by_relevance

HOURS_PER_MONTH = 730

_MOST_ROWS = 25
_MOST_REFUSALS = 20
_PLACE = ("NODEPOOL", "TYPE", "ZONE", "CAPACITY")
_REPLICA_NUMBER = re.compile(r"-[0-9]+$")

Row = list[str]


def print_table(plan: Plan, notes: Sequence[str], *, wide: bool) -> None:
    """`wide` gives each node a row of its own, and leaves nothing out."""
    if plan.nodes:
        heading, *rows = _aligned(_rows(plan.nodes, wide))
        _say(heading, bold=True)
        for row in (*rows, ""):
            _say(row)
    _print_totals(plan, wide)
    if plan.unschedulable:
        _print_refusals(plan.unschedulable, wide)
    for line in ("", *notes) if notes else ():
        _say(line, dim=True)


def print_change(report: Json, *, wide: bool) -> None:
    """What a live plan says of the nodes that are there."""
    _say("")
    for key, fate in (("drifted", "drift and be replaced"), ("emptied", "be left empty")):
        if nodes := [each["node"] or each["claim"] for each in report[key]]:
            _say(f"{counted(len(nodes), 'node')} would {fate}: {', '.join(nodes) if wide else listed(nodes)}.")
    now, change = report["usd_per_hour_now"], report["usd_per_hour_change"]
    _say(f"The cluster would go from ${now:,.4f} to ${now + change:,.4f} an hour ({change:+,.4f}).", bold=True)


def _say(line: str, *, bold: bool | None = None, dim: bool | None = None, color: str | None = None) -> None:
    typer.secho(printable(line), bold=bold, dim=dim, fg=color)


def _print_totals(plan: Plan, wide: bool) -> None:
    cost, floor = plan.usd_per_hour, plan.floor_usd_per_hour
    if plan.nodes:
        bought = f"{counted(len(plan.nodes), 'new node')} for {counted(_pods_on(plan.nodes), 'pod')}"
        _say(f"{bought}: ${cost:,.4f} an hour, ${cost * HOURS_PER_MONTH:,.2f} a month.", bold=True)
    else:
        _say("No new nodes.", bold=True)
    if 0 < floor <= cost and _pods_on(plan.nodes):
        _say(f"That is {cost / floor - 1:,.1%} over the floor of ${floor:,.4f}: the cost with no waste and no rules.")
    if plan.seated:
        seated = sum(map(len, plan.seated.values()))
        _say(f"Room was found for {counted(seated, 'pod')} on {counted(len(plan.seated), 'existing node')}.")
    for name, pods in plan.seated.items() if wide else ():
        _say(f"  {name}: {', '.join(_by_workload(pods))}")


def _print_refusals(entries: Sequence[Unschedulable], wide: bool) -> None:
    ranked = sorted(entries, key=lambda entry: -len(entry.pods))
    shown = ranked if wide else ranked[:_MOST_REFUSALS]
    _say("")
    _say(f"{counted(sum(len(entry.pods) for entry in entries), 'pod')} cannot be placed:", bold=True, color="red")
    for entry in shown:
        workloads = _by_workload(entry.pods)
        _say(f"  {', '.join(workloads) if wide else listed(workloads)}")
        for refusal in by_relevance(entry.refusals):
            _say(f"    {refusal}")
    if rest := sum(len(entry.pods) for entry in ranked[len(shown) :]):
        _say(f"  and {rest:,} more, for other reasons; -o wide lists them all")


def _by_workload(pods: Sequence[str]) -> list[str]:
    """Pods whose names differ only in their number are named once, the most numerous first."""
    stem_of = {pod: _REPLICA_NUMBER.sub("-*", pod) for pod in pods}
    sole = {stem: pod for pod, stem in stem_of.items()}
    return [f"{stem} ({n:,})" if n > 1 else sole[stem] for stem, n in Counter(stem_of.values()).most_common()]


def _rows(nodes: Sequence[NewNode], wide: bool) -> Iterator[tuple[Row, Row, str]]:
    """Each has its text, its figures and a remark. The dearest come first."""
    devices = sorted({name for node in nodes for name, amount in node.requests.items() if amount and "/" in name})
    resources = ["cpu", "memory", *devices]
    figures = partial(_figures, resources=resources)
    filled = [name.rpartition("/")[2].upper() for name in resources]
    yield list(_PLACE), ["NODES", "PODS", *filled, "$/HOUR", "$/MONTH"], "HOLDS" if wide else ""

    alike: defaultdict[tuple[str, ...], list[NewNode]] = defaultdict(list)
    for node in nodes:
        alike[_place(node)].append(node)
    ranked = sorted(alike.values(), key=lambda bought: (-_usd_per_hour(bought), _place(bought[0])))
    if wide:
        for node in (node for bought in ranked for node in bought):
            yield list(_place(node)), figures([node]), ", ".join(_by_workload(node.pods))
    else:
        shown = ranked if len(ranked) <= _MOST_ROWS else ranked[: _MOST_ROWS - 1]
        for bought in shown:
            yield list(_place(bought[0])), figures(bought), ""
        if rest := ranked[len(shown) :]:
            yield ["", f"{len(rest):,} more", "", ""], figures([node for bought in rest for node in bought]), ""
    if len(nodes if wide else ranked) > 1:
        yield ["total", "", "", ""], figures(nodes), ""


def _aligned(rows: Iterable[tuple[Row, Row, str]]) -> list[str]:
    texts, figures, remarks = zip(*rows, strict=True)
    left = [[each.ljust(width) for each in column] for column, width in _columns(texts)]
    right = [[each.rjust(width) for each in column] for column, width in _columns(figures)]
    return ["  ".join(cells).rstrip() for cells in zip(*left, *right, remarks, strict=True)]


def _columns(rows: Sequence[Row]) -> Iterator[tuple[Sequence[str], int]]:
    return ((column, max(map(len, column))) for column in zip(*rows, strict=True))


def _place(node: NewNode) -> tuple[str, ...]:
    return node.nodepool, node.instance_type, node.zone, node.capacity_type


def _figures(nodes: Sequence[NewNode], resources: Sequence[str]) -> Row:
    cost, fills = _usd_per_hour(nodes), (_fill(nodes, each) for each in resources)
    return [f"{len(nodes):,}", f"{_pods_on(nodes):,}", *fills, f"{cost:,.4f}", f"{cost * HOURS_PER_MONTH:,.2f}"]


def _usd_per_hour(nodes: Sequence[NewNode]) -> float:
    return sum(node.usd_per_hour for node in nodes)


def _pods_on(nodes: Sequence[NewNode]) -> int:
    return sum(len(node.pods) for node in nodes)


def _fill(nodes: Sequence[NewNode], resource: str) -> str:
    room = sum(node.allocatable.get(resource, 0) for node in nodes)
    return f"{sum(node.requests.get(resource, 0) for node in nodes) / room:.0%}" if room else "-"
