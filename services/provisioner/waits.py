"""What a plan means for each pod that needs room, as far as the log does not say so already. Pure."""

import uuid
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

from shared.capacity.snapshot import Snapshot
from shared.events import types as ev
from shared.events.state import State
from shared.model.pods import PodRecord
from shared.planning.problem import Plan, Refusal


def cause_of(refusals: Sequence[Refusal]) -> str:
    """Leaves out the messages about offerings, whose figures change from pass to pass."""
    return " ".join(f"{each.nodepool}/{each.code if each.removed else each.message}" for each in refusals)


def new_refusals(plan: Plan, snapshot: Snapshot, state: State, decision: str) -> Iterator[ev.PodsWaiting]:
    causes = {note: cause_of(each.refusals) for note, each in state.notes.items()}
    for group in plan.unschedulable:
        cause, pods = cause_of(group.refusals), (snapshot.demand.pods[key] for key in group.pods)
        if news := [pod for pod in pods if not ((wait := state.wait_of(pod)) and causes[wait.noted.note] == cause)]:
            waiting = tuple(ev.WaitingPod(pod.key, pod.uid) for pod in news)
            yield ev.PodsWaiting(str(uuid.uuid4()), "refused", waiting, group.refusals, decision)


def launches(plan: Plan, claim_names: Sequence[str], snapshot: Snapshot, decision: str) -> Iterator[ev.PodsWaiting]:
    homes = ((key, name) for name, node in zip(claim_names, plan.nodes, strict=True) for key in node.pods)
    if waiting := tuple(ev.WaitingPod(key, snapshot.demand.pods[key].uid, name) for key, name in homes):
        yield ev.PodsWaiting(str(uuid.uuid4()), "launching", waiting, decision=decision)


def new_seats(plan: Plan, snapshot: Snapshot, state: State, holdouts: Collection[str]) -> Iterator[ev.PodsWaiting]:
    """Alike pods trade seats from plan to plan, so a seat is news only once the recorded one is out of use."""
    homes = {node: member.name if (member := snapshot.machines.get(node)) else node for node in plan.seated}
    in_use = {*homes.values(), *(each.name for each in snapshot.machines.values() if not each.claim.initialized)}
    in_use -= {each.name for node, each in snapshot.machines.items() if each.doubtful and node not in homes}
    news: defaultdict[ev.WaitCode, list[ev.WaitingPod]] = defaultdict(list)
    for node, keys in plan.seated.items():
        for key in keys:
            pod = snapshot.demand.pods[key]
            code: ev.WaitCode = "scheduler_disagrees" if key in holdouts else "seated"
            wait = state.wait_of(pod)
            if not (wait and wait.pod.home in in_use and code in ("seated", wait.noted.code)):
                news[code].append(ev.WaitingPod(key, pod.uid, homes[node]))
    return (ev.PodsWaiting(str(uuid.uuid4()), code, tuple(pods)) for code, pods in news.items())


def ended(waiting: Mapping[str, PodRecord], state: State) -> list[ev.WaitEnded]:
    """The notes that stand for no waiting pod any more."""
    standing = {wait.noted.note for pod in waiting.values() if (wait := state.wait_of(pod))}
    return [ev.WaitEnded(note) for note in state.notes if note not in standing]
