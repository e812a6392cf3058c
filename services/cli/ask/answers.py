"""One pod, node, decision or replay, for people to read."""

from collections.abc import Iterator, Mapping, Sequence

from services.cli.ask.text import Columns, Heading, Json, moment, section, table, usd
from shared.manifests.wording import counted, listed

_PURCHASE: Columns = {
    "TYPE": "instance_type",
    "ZONE": "zone",
    "CAPACITY": "capacity_type",
    "$/HOUR": lambda each: usd(each["usd_per_hour"]),
}
_STEPS: Columns = {
    "TIME": lambda step: moment(step["at"]),
    "BY": "by",
    "DECISION": "decision",
    "WHAT": "message",
}


def subject(about: Json) -> str:
    return f"{about['kind']} {about['name']}" + (f" ({about['annotation']})" if about["annotation"] else "")


def _tally(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} by {rule}" for rule, count in counts.items())


def _refusals(refusals: Sequence[Json]) -> Iterator[str]:
    for each in refusals:
        pool = each["nodepool"] and f"NodePool {each['nodepool']}: "
        yield f"{pool}{each['message']} [{each['code']}]"
        if each["removed"]:
            yield f"  Offerings ruled out: {_tally(each['removed'])}"


def _choice(purchase: Json | None, choice: Json | None) -> Iterator[str]:
    offers = [{**purchase, "rank": "chosen"}] if purchase else []
    offers += [{**each, "rank": "runner-up"} for each in choice["runners_up"]] if choice else []
    yield from table({"RANK": "rank", **_PURCHASE}, offers, "")
    if choice and choice["ruled_out"]:
        yield f"Ruled out, of {counted(choice['offerings'], 'offering')}: {_tally(choice['ruled_out'])}"


def _cause(cause: Json | None) -> Iterator[str]:
    if cause:
        yield f"{cause['message']} [{cause['code']}]"
        yield moment(cause["at"]) + (f", decision {cause['decision']}" if cause["decision"] else "")


def pod(why: Json) -> Iterator[str]:
    yield Heading(f"Pod {why['name']}: {why['state']}")
    yield why["summary"]
    yield from section("Refusals", _refusals(why["pending"]["refusals"] if why["pending"] else []))
    yield from section("History", table(_STEPS, why["history"], ""))


def node(why: Json) -> Iterator[str]:
    yield Heading(f"Node {why['node'] or why['nodeclaim']}: {why['state']}")
    yield why["summary"]
    yield f"NodeClaim {why['nodeclaim']}, NodePool {why['nodepool']}"
    origin = {**why["origin"], "message": f"It {why['origin']['message']}"}
    pods = listed(origin["pods"])
    yield from section("Why it was launched", [*_cause(origin), pods and f"For {pods}"])
    yield from section("Why this type", _choice(why["purchase"], why["choice"]))
    blockers = why["kept"]["blockers"] if why["kept"] else []
    yield from section("Why it stays", (f"{each['message']} [{each['code']}]" for each in blockers))
    yield from section("Why it was removed" if why["state"] == "gone" else "Why it is leaving", _cause(why["removal"]))


def decision(made: Json) -> Iterator[str]:
    yield Heading(f"Decision {made['id']}: {made['status']}")
    yield made["summary"]
    yield f"{moment(made['at'])}, planner {made['planner']}, change in $/hour {usd(made['usd_per_hour'], '+')}"
    removed: Columns = {
        "NODE": "node",
        "NODEPOOL": "nodepool",
        "$/HOUR": _PURCHASE["$/HOUR"],
        "PODS TO MOVE": lambda each: listed(each["pods"]),
    }
    yield from section("Removes", table(removed, made["removed"], ""))
    for each in made["nodes"]:
        lines = [each["pods"] and f"For {listed(each['pods'])}", *_choice(each["purchase"], each["choice"])]
        yield from section(f"Launches {each['claim']} in NodePool {each['nodepool']}", lines)
    for each in made["unschedulable"]:
        yield from section(f"Refuses {listed(each['pods'])}", _refusals(each["refusals"]))
    follow_ups = [
        f"{moment(each['at'])}  {each['type']}  {each['data'].get('message', '')}" for each in made["follow_ups"]
    ]
    yield from section("What came of it", follow_ups)


def replay(result: Json) -> Iterator[str]:
    yield Heading(f"Decision {result['decision']} {'matches' if result['matches'] else 'does not match'}")
    yield result["summary"]
    columns = {"WHAT": "what", "RECORDED": "recorded", "REPLAYED": "replayed"}
    yield from section("Differences", table(columns, result["differences"], ""))


def advice(given: Json) -> Iterator[str]:
    def bought(nodes: Sequence[Json]) -> str:
        return listed(
            [f"{each['purchase']['instance_type']} at ${usd(each['purchase']['usd_per_hour'])}" for each in nodes]
        )

    saved, bound = given["usd_per_hour_saved"], "" if given["settled"] else "at least "
    yield Heading(f"Joiner would save {bound}${usd(saved)} an hour." if saved > 0 else "Joiner finds nothing to save.")
    now, launched, settled = (usd(given[f"usd_per_hour_{each}"]) for each in ("now", "after_launches", "settled"))
    yield f"${now} an hour now, ${launched} with nodes for pending pods, ${settled} after all steps."
    if given["unpriced_nodes"]:
        yield f"Not counted, for lack of a price: {counted(given['unpriced_nodes'], 'node')}."
    launches = [{**each, **each["purchase"]} for each in given["launches"]]
    yield from section("Would launch", table({"NODEPOOL": "nodepool", **_PURCHASE, "PODS": "pods"}, launches, ""))
    steps: Columns = {
        "REASON": "reason",
        "NODES": lambda step: listed([each["node"] for each in step["removed"]]),
        "REPLACED BY": lambda step: bought(step["launched"]),
        "WHY": "message",
    }
    yield from section("Would remove", table(steps, given["steps"], ""))
    obstacles: Columns = {"COUNT": "count", "SUCH AS": lambda each: listed(each["examples"]), "WHY": "message"}
    yield from section("Would keep", table(obstacles, given["kept"], ""))
    yield from section("Would leave pending", table(obstacles, given["unschedulable"], ""))
