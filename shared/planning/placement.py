"""Puts pods on a board's nodes. Every pod of a plan gets its place here, so this is where the rules hold."""

import math
from collections.abc import Callable, Iterable, Mapping
from enum import Enum, auto

import numpy as np

from shared.planning.board import Board
from shared.planning.columns import Amounts, Indices, sums_by
from shared.planning.demand import Demand
from shared.planning.openings import Balance, Openings, openings_for
from shared.planning.topology import Spread

Assignment = dict[Demand, Amounts]  # pods by node

_TYPICAL_ZONES = 3


class Style(Enum):
    FIRST_FIT = auto()  # the first node that has room
    EVEN = auto()  # the emptiest node
    SCHEDULER = auto()  # as kube-scheduler's default scores would: the emptiest, with the fewest of the same workload


def place_all(
    board: Board,
    wanted: Iterable[tuple[Demand, int]],
    put: Callable[[Board, Demand, int], Amounts],
) -> Assignment:
    """Goes round again while that helps, since one pod can open a place for another."""
    assignment: Assignment = {}
    waiting = list(wanted)
    while waiting:
        blocked, unblocked = [], False
        for demand, count in waiting:
            pods = put(board, demand, count)
            if placed := int(pods.sum()):
                assignment[demand] = assignment[demand] + pods if demand in assignment else pods
                unblocked |= bool(demand.topology.feeds)
            if placed < count and demand.topology.rules:
                blocked.append((demand, count - placed))
        waiting = blocked if unblocked else []
    return assignment


def unplaced(wanted: Mapping[Demand, int], assignment: Assignment) -> list[int]:
    return [count - int(assignment[each].sum()) if each in assignment else count for each, count in wanted.items()]


def place(
    board: Board, demand: Demand, count: int, style: Style, allowed: Amounts | None = None, *, single_hosts: bool = True
) -> Amounts:
    """Places as many as it can, up to `count` in all and `allowed` on each node. Returns how many went on each."""
    placed = np.zeros(len(board))
    while count > 0:
        most = board.fitting(demand)
        if allowed is not None:
            most = np.minimum(most, allowed - placed)
        if not most.any():
            break
        pods = _choose(board, demand, openings_for(board, demand, most, single_hosts=single_hosts), count, style)
        if not (chosen := int(pods.sum())):
            break
        board.put(demand, pods)
        placed += pods
        count -= chosen
    return placed


def _choose(board: Board, demand: Demand, openings: Openings, count: int, style: Style) -> Amounts:
    most, balances = np.minimum(openings.most, count), openings.balances
    if openings.founding is not None or len(balances) > 1:  # each pod changes what the next may do
        most, balances, count = _next_single(openings, style), [], 1
    nodes = np.flatnonzero(most)
    if not len(nodes):
        return most
    nodes, offered = (nodes, most[nodes]) if style is Style.FIRST_FIT else _by_score(board, demand, most, count, style)
    if balances:
        domains = balances[0].domain_of[nodes]
        taken = _first_in_each(domains, offered, _quotas(balances[0], domains, offered, count))
    else:
        taken = np.clip(count - (np.cumsum(offered) - offered), 0, offered)
    return sums_by(nodes, taken, len(board))


def _next_single(openings: Openings, style: Style) -> Amounts:
    most = openings.for_one_pod()
    if most.any() and openings.balances:
        crowding = np.sum([each.level[each.domain_of] for each in openings.balances], axis=0)
        most = most * (crowding == crowding[most > 0].min())
    if most.any() and openings.founding is not None and style is Style.EVEN:  # the rest of its group has to follow
        most = most * (openings.founding == sums_by(openings.founding, most).argmax())
    return np.minimum(most, 1)


def _by_score(board: Board, demand: Demand, most: Amounts, count: int, style: Style) -> tuple[Indices, Amounts]:
    """The next few places on each node, best first.

    kube-scheduler's least-allocated and balanced scores add up to the larger of the node's CPU and memory shares.
    """
    nodes = np.flatnonzero(most)
    depth = np.minimum(most[nodes], min(count, 3 * count // len(nodes) + 2)).astype(np.intp)
    places = np.repeat(nodes, depth)
    nth = _running_counts(depth) + 1
    allocatable = board.allocatable[:2, places]
    used = allocatable - board.free[:2, places] + demand.vector[:2, None] * nth
    fullness = (used / np.maximum(allocatable, 1)).max(axis=0)
    if style is Style.SCHEDULER and not any(isinstance(rule, Spread) for rule in demand.topology.rules):
        fullness += nth * _default_spread_weight(count, len(nodes))
    return places[np.argsort(fullness, kind="stable")], np.ones(len(places))


def _default_spread_weight(pods: int, nodes: int) -> float:
    """How much fuller one more pod of the same workload makes a node look, halfway through placing them."""
    by_host, by_zone = math.log(nodes + 2), math.log(_TYPICAL_ZONES + 2)
    return 2 * by_host / (6 + pods / 2 * (by_host / nodes + by_zone / _TYPICAL_ZONES))


def _quotas(balance: Balance, domains: Indices, offered: Amounts, count: int) -> Amounts:
    """How many pods each domain gets: the lowest is always served next, and among equals the one offered first."""
    capacity = sums_by(domains, offered, len(balance.level))
    room = np.minimum(np.minimum(balance.room(capacity), capacity), count)
    if room.sum() <= count:
        return room
    first_offer = np.full(len(room), len(domains))
    np.minimum.at(first_offer, domains, np.arange(len(domains)))
    depth = room.astype(np.intp)
    turns = np.repeat(np.arange(len(room)), depth)
    order = np.lexsort((first_offer[turns], balance.level[turns] + _running_counts(depth)))
    return sums_by(turns[order[:count]], np.ones(count), len(room))


def _first_in_each(domains: Indices, offered: Amounts, quotas: Amounts) -> Amounts:
    """Takes each domain's offers in order, until its quota is met."""
    order = np.argsort(domains, kind="stable")
    totals = sums_by(domains, offered, len(quotas))
    before = np.empty(len(offered))
    before[order] = np.cumsum(offered[order]) - offered[order] - (np.cumsum(totals) - totals)[domains[order]]
    return np.asarray(np.clip(quotas[domains] - before, 0, offered))


def _running_counts(lengths: Indices) -> Indices:
    """[2, 3] gives [0, 1, 0, 1, 2]."""
    ends = np.cumsum(lengths)
    return np.asarray(np.arange(ends[-1]) - np.repeat(ends - lengths, lengths))
