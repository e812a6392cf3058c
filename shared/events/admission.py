"""Whether a proposal may be committed: a pure function of the view and the fold."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from shared.events import types as ev
from shared.events.fleet import Machine, budget_left, by_pool, fleet, pool_usage, vacancies
from shared.events.state import State
from shared.model.halts import why_halted
from shared.model.karpenter import NodePool
from shared.model.meta import canonical_json, content_hash
from shared.model.policy import format_capped, policy_of
from shared.model.quantities import Resources, format_amount, parse_resources, total
from shared.model.view import ClusterView

RejectionCode = Literal["stale_view", "outdated", "limit", "cap", "budget", "node_going", "node_held"]


@dataclass(frozen=True)
class Rejection:
    code: RejectionCode
    message: str


@dataclass(frozen=True)
class Input:
    """Something that a decision was made from. The log stores it once, by its hash."""

    content: bytes
    digest: str

    @classmethod
    def of(cls, value: object) -> "Input":
        content = canonical_json(value)
        return cls(content, content_hash(content))


@dataclass(frozen=True)
class Proposal:
    """Committed whole, or not at all."""

    events: list[ev.Event]
    based_on: int  # the log position of the snapshot that it was planned from
    inputs: list[Input] = field(default_factory=list)
    charge_of: Callable[[Machine], Resources] | None = None  # prices machines for the cap, from the proposer's catalog


def admit(proposal: Proposal, view: ClusterView, state: State, now: datetime) -> Rejection | None:
    if not view.is_fresh(now):
        return Rejection("stale_view", "the view of the cluster is not fresh")
    if any(event.GATED and not state.is_news(event) for event in proposal.events):
        return Rejection("outdated", "a claim or a decision that it names has moved on")
    machines = {each.name: each for each in fleet(view, state)}
    checks = (
        _check_claims(proposal, view, state, machines),
        _check_cap(proposal, view, machines),
        _check_holds(proposal, machines),
        _check_removals(proposal, view, machines, now),
    )
    return next((rejection for check in checks for rejection in check), None)


def _check_claims(
    proposal: Proposal, view: ClusterView, state: State, machines: dict[str, Machine]
) -> Iterator[Rejection]:
    planned: defaultdict[str, list[ev.ClaimPlanned]] = defaultdict(list)
    for event in proposal.events:
        if isinstance(event, ev.ClaimPlanned):
            planned[event.manifest.pool_name].append(event)
    if planned and state.last_planned_position > proposal.based_on:
        yield Rejection("outdated", "other claims were planned meanwhile, perhaps for the same pods")
    members = by_pool(machines.values())
    for pool_name, events in planned.items():
        pool = view.get(NodePool, pool_name)
        if pool is None or pool.deleting:
            yield Rejection("outdated", f"NodePool {pool_name} is gone")
            continue
        if (replicas := sum(event.replica for event in events)) and replicas > vacancies(pool, members[pool_name]):
            yield Rejection("outdated", f"NodePool {pool_name} would pass its replicas")
        used = pool_usage(pool, members[pool_name])
        added = total(event.expected.ceiling | {"nodes": 1} for event in events)
        for name, limit in parse_resources(pool.spec.limits).items():
            if added.get(name) and used.get(name, 0) + added[name] > limit:
                yield Rejection(
                    "limit", f"NodePool {pool_name} would pass its {name} limit, {format_amount(name, limit)}"
                )


def _check_cap(proposal: Proposal, view: ClusterView, machines: dict[str, Machine]) -> Iterator[Rejection]:
    """Unlike a pool's limits, it counts every node until its claim has gone."""
    limits = policy_of(view).cap.limits
    new = [Machine(each.manifest, None, None, False) for each in proposal.events if isinstance(each, ev.ClaimPlanned)]
    if not (limits and new):
        return
    if proposal.charge_of is None:
        yield Rejection("cap", "the cluster has a cap, and the proposal brings no prices")
        return
    used, added = total(map(proposal.charge_of, machines.values())), total(map(proposal.charge_of, new))
    for name, limit in limits.items():
        if added[name] and used.get(name, 0) + added[name] > limit:
            yield Rejection("cap", f"the cluster would pass its {name} cap, {format_capped(name, limit)}")


def _check_holds(proposal: Proposal, machines: dict[str, Machine]) -> Iterator[Rejection]:
    for event in proposal.events:
        if isinstance(event, ev.ClaimHeld) and (event.claim not in machines or machines[event.claim].going):
            yield Rejection("node_going", f"NodeClaim {event.claim} is being removed")


def _check_removals(
    proposal: Proposal, view: ClusterView, machines: dict[str, Machine], now: datetime
) -> Iterator[Rejection]:
    members = by_pool(machines.values())
    taken: set[str] = set()
    spent: Counter[str] = Counter()
    budgets: dict[tuple[str, str], int] = {}
    for claim, reason in _disruptions(proposal):
        found = machines.get(claim)
        pool = view.get(NodePool, found.claim.pool_name) if found else None
        if found is None or pool is None or found.going or found.rebooting or claim in taken:
            yield Rejection("node_going", f"NodeClaim {claim} is being removed or rebooted already")
            continue
        if found.held(now):
            yield Rejection("node_held", f"pending pods are counting on NodeClaim {claim}")
        if (pool.name, reason) not in budgets:
            budgets[pool.name, reason] = budget_left(view, pool, members[pool.name], reason, now)
        taken.add(claim)
        spent[pool.name] += 1
        if spent[pool.name] > budgets[pool.name, reason]:
            halt = why_halted(view, pool, reason, now)
            yield Rejection("budget", halt or f"NodePool {pool.name} has no {reason} budget left")


def _disruptions(proposal: Proposal) -> Iterator[tuple[str, ev.RemovalReason]]:
    for event in proposal.events:
        if isinstance(event, ev.RemovalDecided):
            yield from ((target.claim, event.reason) for target in event.targets)
        elif isinstance(event, ev.RebootPlanned):
            yield event.claim, "Unhealthy"
