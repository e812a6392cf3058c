"""Sorts waiting pods into lots, each of which gets a fleet of its own."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from shared.model import names
from shared.planning.candidates import Candidates
from shared.planning.columns import Indices, Mask
from shared.planning.demand import Demand
from shared.planning.sizing import Caution, Lot, Sizing
from shared.planning.topology import Need

_MERGE_PREMIUM = 1.03  # kube-scheduler mixes the lots anyway, wherever their rules let it
_ESTIMATE = Caution(0.5)
_MERGE_TRIES = 8
_FIRST_EXTENDED_RESOURCE = 3


def lots_of(demands: Sequence[Demand], candidates: Candidates, waiting: Mask) -> Iterator[Lot]:
    """The most constrained come first, so that the others can use what those leave free.

    It is lazy: each lot holds the pods that still wait when it is asked for.
    """

    def lot(columns: Sequence[int], most_nodes: float = np.inf) -> Lot:
        left = sorted(each for each in columns if demands[each].pods)
        counts = np.array([len(demands[each].pods) for each in left], np.float64)
        return Lot([demands[each] for each in left], np.array(left, np.intp), counts, most_nodes)

    def cost(columns: Sequence[int]) -> float:
        if not (merged := lot(columns)).demands:
            return 0
        design = Sizing(merged, candidates, rows_for(merged, candidates)).design(_ESTIMATE)
        return float(candidates.cost[design].sum()) if design else np.inf

    columns = np.flatnonzero(waiting).tolist()
    for members, hosts in _host_mates(demands, columns):
        if (mates := lot(members, hosts)).demands:
            yield mates
        columns = [each for each in columns if each not in members]

    classes: defaultdict[bytes, list[int]] = defaultdict(list)
    for each in columns:
        devices = demands[each].vector[_FIRST_EXTENDED_RESOURCE:] > 0
        classes[candidates.selected[:, each].tobytes() + devices.tobytes()].append(each)
    queue = [part for members in classes.values() for part in _outliers_apart(lot(members), candidates)]
    queue.sort(key=lambda members: int(candidates.takes[:, members].all(axis=1).sum()))
    while queue:
        members = queue.pop(0)
        for other in queue[-_MERGE_TRIES:] if lot(members).demands else ():
            if cost(members + other) <= (cost(members) + cost(other)) * _MERGE_PREMIUM < np.inf:
                members += other
                queue.remove(other)
        if (merged := lot(members)).demands:
            yield merged


def rows_for(lot: Lot, candidates: Candidates) -> Indices:
    """The candidates that every pod of the lot allows."""
    return np.flatnonzero(candidates.selected[:, lot.columns].all(axis=1))


def _outliers_apart(lot: Lot, candidates: Candidates) -> Iterator[list[int]]:
    """One huge pod must not decide the type for a thousand small ones."""
    rows, columns = rows_for(lot, candidates), lot.columns
    while len(columns) > 1:
        part = Lot(*_members(lot, columns))
        need = part.counts @ np.array([each.vector for each in part.demands])
        useful = rows[candidates.takes[rows][:, columns].any(axis=1)]
        with np.errstate(divide="ignore", invalid="ignore"):
            nodes = np.fmax.reduce(need / candidates.room[useful], axis=1, initial=1)
        cost = nodes * candidates.cost[useful]
        thrifty = useful[cost <= cost.min() * _MERGE_PREMIUM]
        taken = candidates.takes[thrifty][:, columns]
        ordinary = taken[taken.sum(axis=1).argmax()]
        yield columns[ordinary].tolist()
        columns = columns[~ordinary]
    if len(columns):
        yield columns.tolist()


def _members(lot: Lot, columns: Indices) -> tuple[list[Demand], Indices, np.ndarray]:
    places = np.searchsorted(lot.columns, columns)
    return [lot.demands[each] for each in places.tolist()], columns, lot.counts[places]


def _host_mates(demands: Sequence[Demand], columns: Sequence[int]) -> Iterator[tuple[list[int], float]]:
    """Pods that must share a host with waiting pods, together with those, and how many hosts they can use."""
    followers: defaultdict[int, list[int]] = defaultdict(list)
    for each in columns:
        for rule in demands[each].topology.rules:
            if isinstance(rule, Need) and rule.key == names.HOSTNAME and not demands[each].rules.beside_daemons:
                followers[rule.tally].append(each)
    groups: list[tuple[set[int], float]] = []
    for tally, following in followers.items():
        targets = [each for each in columns if tally in demands[each].topology.feeds]
        hosts = float(sum(len(demands[each].pods) for each in targets if each not in following) or 1)
        members = {*following, *targets}
        for other in [group for group in groups if group[0] & members]:  # a chain of such pods is one group
            groups.remove(other)
            members, hosts = members | other[0], min(hosts, other[1])
        groups.append((members, hosts))
    return ((sorted(members), hosts) for members, hosts in groups)
