"""The API's lists, for people to read."""

import json
from collections.abc import Iterator

from services.cli.ask.answers import subject
from services.cli.ask.text import Columns, Figure, Heading, Json, moment, percent, section, table, usd
from shared.manifests.wording import counted

_MOST_EVENT_CHARACTERS = 120

_PRICE: Columns = {"$/HOUR": lambda each: usd(each["usd_per_hour"])}
_BLOCKED: Columns = {"BLOCKED $/HOUR": lambda each: usd(each["blocked_usd_per_hour"])}
_IDLE: Columns = {"IDLE": lambda each: usd(each["idle_usd_per_hour"])}
_TIME: Columns = {"TIME": lambda each: moment(each["at"])}
_MACHINE: Columns = {
    "NODEPOOL": "nodepool",
    "TYPE": "instance_type",
    "ZONE": "zone",
    "CAPACITY": "capacity_type",
    **_PRICE,
}


def _pool_notes(pool: Json) -> str:
    # Ready only repeats which of the others fail.
    faults = [each["message"] for each in pool["conditions"] if each["status"] == "False" and each["type"] != "Ready"]
    return "; ".join(
        filter(None, dict.fromkeys([*faults, *pool["mistakes"], pool["trouble"], *pool["halted"].values()]))
    )


NODES: Columns = {
    "NAME": "name",
    "PHASE": "phase",
    **_MACHINE,
    "PODS": "pods",
    "CPU": lambda node: percent(node["cpu_fill"]),
    "MEMORY": lambda node: percent(node["memory_fill"]),
}
PAST_NODES: Columns = {
    "NAME": lambda node: node["node"] or node["claim"],
    **_MACHINE,
    "STARTED": lambda node: moment(node["started_at"]),
    "ENDED": lambda node: moment(node["ended_at"]),
}
NODECLAIMS: Columns = {"NAME": "name", "PHASE": "phase", **_MACHINE, "NODE": "node"}
NODEPOOLS: Columns = {
    "NAME": "name",
    "READY": "ready",
    "WEIGHT": "weight",
    "NODES": "nodes",
    **_PRICE,
    "LIMITS": lambda pool: ", ".join(f"{k} {pool['usage'].get(k, 0)}/{most}" for k, most in pool["limits"].items()),
    "NOTES": _pool_notes,
}
DECISIONS: Columns = {
    "ID": "id",
    **_TIME,
    "STATUS": "status",
    "$/HOUR": lambda each: usd(each["usd_per_hour"], "+"),
    "SUMMARY": "summary",
}
PENDING_PODS: Columns = {"POD": "name", "CAUSE": "code", "SINCE": lambda pod: moment(pod["since"]), "WHY": "summary"}
TIMELINE: Columns = {**_TIME, "EVENT": "type", "BY": "writer", "WHAT": "summary"}


def event(logged: Json) -> list[str]:
    """One line that needs no other to line up with, since a stream has no end to measure."""
    data = json.dumps(logged["data"], ensure_ascii=False, separators=(",", ":"))
    brief = data if len(data) <= _MOST_EVENT_CHARACTERS else data[:_MOST_EVENT_CHARACTERS] + "..."
    return [f"{logged['position']:>7}  {moment(logged['at'])}  {logged['type']:<19}  {logged['stream']}  {brief}"]


def events(page: Json) -> list[str]:
    return [line for each in page["items"] for line in event(each)] or ["No events."]


def cost(now: Json) -> Iterator[str]:
    yield Heading(f"${usd(now['usd_per_hour'])} an hour for {counted(now['nodes'], 'node')}.")
    if floor := now["floor_usd_per_hour"]:
        yield f"The floor, with no waste and no rules, is ${usd(floor)}."
    if now["unpriced_nodes"]:
        yield f"Not counted, for lack of a price: {counted(now['unpriced_nodes'], 'node')}."
    yield from section("By pool", table({"NODEPOOL": "name", "NODES": "nodes", **_PRICE, **_IDLE}, now["pools"], ""))
    rest = [{"name": f"({each})", "usd_per_hour": now[f"{each}_usd_per_hour"]} for each in ("daemon", "idle")]
    if now["nodes"]:
        yield from section("By namespace", table({"NAMESPACE": "name", **_PRICE}, [*now["namespaces"], *rest]))


def cost_history(history: Json) -> Iterator[str]:
    columns: Columns = {
        **_TIME,
        "ON RECORD": lambda point: percent(point["seconds"] / history["step_seconds"]),
        "NODES": lambda point: Figure(f"{point['nodes']:,.1f}"),
        **_PRICE,
        "FLOOR": lambda point: usd(point["floor_usd_per_hour"]),
        **_IDLE,
        f"BY {history['by'].upper()}": lambda point: ", ".join(f"{k} {usd(v)}" for k, v in point["groups"].items()),
    }
    yield from table(columns, history["points"], "No cost is on record for that time.")
    hours = sum(point["seconds"] for point in history["points"]) / 3600
    span = f"from {moment(history['since'])} to {moment(history['until'])}"
    yield from ("", f"${usd(history['usd'])} spent in the {hours:,.2f} hours that are on record {span}.")


def blocked_savings(savings: Json) -> Iterator[str]:
    yield Heading(savings["summary"])
    blockers: Columns = {
        "BLOCKER": lambda each: subject(each["subject"]),
        "CAUSE": "code",
        "NODES": "nodes",
        **_BLOCKED,
    }
    yield from section("By blocker", table(blockers, savings["by_blocker"], ""))
    nodes: Columns = {
        "NODE": "name",
        **_PRICE,
        **_BLOCKED,
        "WHY": lambda node: "; ".join(each["message"] for each in node["blockers"]),
    }
    yield from section("By node", table(nodes, savings["items"], ""))
    yield from ("", savings["estimate"]) if savings["items"] else ()
