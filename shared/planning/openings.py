"""Where a pod's topology rules let it go now, as kube-scheduler's filters judge them."""

from dataclasses import dataclass, field

import numpy as np

from shared.model import names
from shared.planning.board import Board
from shared.planning.columns import Amounts, Indices, Mask, sums_by
from shared.planning.demand import Demand
from shared.planning.topology import Avoid, Need, Spread, TopologyRule


@dataclass(frozen=True)
class Balance:
    """A rule that the pods being placed tighten themselves: no domain may end more than `skew` above the lowest."""

    domain_of: Indices  # by node; domain 0, of the nodes without the label, is not limited
    level: Amounts  # by domain
    counted: Mask  # the domains that can be the lowest
    skew: int
    lowest_is_zero: bool

    def room(self, capacity: Amounts | float) -> Amounts:
        """The most that each domain can take, if none can take more than its capacity."""
        lowest = 0 if self.lowest_is_zero else (self.level + capacity)[self.counted].min(initial=np.inf)
        room = np.maximum(lowest + self.skew - self.level, 0)
        room[0] = np.inf
        return room


@dataclass
class Openings:
    most: Amounts  # by node
    balances: list[Balance] = field(default_factory=list)
    founding: Indices | None = None  # if the next pod starts its group's domain: each node's domain

    def for_one_pod(self) -> Amounts:
        """`most`, on the nodes that the very next pod may use."""
        most = self.most
        for balance in self.balances:
            most = most * (balance.room(0)[balance.domain_of] > 0)
        return most


def openings_for(board: Board, demand: Demand, most: Amounts, *, single_hosts: bool = True) -> Openings:
    """Without `single_hosts`, a node stands for as many hosts as the pods need."""
    openings = Openings(most)
    for rule in demand.topology.rules:
        if single_hosts or rule.key != names.HOSTNAME or isinstance(rule, Need):
            narrow(openings, rule, board, demand)
    return openings


def narrow(openings: Openings, rule: TopologyRule, board: Board, demand: Demand) -> None:
    counts, counts_itself = board.counts(rule.tally), rule.tally in demand.topology.feeds
    if isinstance(rule, Spread):
        _spread(openings, rule, board, demand, counts, counts_itself)
        return
    on_host = rule.key == names.HOSTNAME
    domain_of = np.arange(1, len(board) + 1) if on_host else board.nodes.column(rule.key).codes
    level = sums_by(domain_of, counts, 1)
    level[0] = 0
    occupied = level[domain_of] > 0
    if isinstance(rule, Avoid):
        openings.most = np.where(
            occupied, 0, np.minimum(openings.most, 1) if on_host and counts_itself else openings.most
        )
        if counts_itself and not on_host and rule.cause == "own":  # its inverse would only say the same again
            openings.balances.append(Balance(domain_of, level, level >= 0, 1, lowest_is_zero=True))
    elif counts_itself and not _anyone_counted(board, demand, rule, counts):
        openings.most = np.where(domain_of > 0, openings.most, 0)
        if on_host or openings.founding is None:
            openings.founding = domain_of
    else:
        openings.most = np.where(occupied, openings.most, 0)


def _anyone_counted(board: Board, demand: Demand, rule: Need, counts: Amounts) -> bool:
    keys = (each.key for each in demand.topology.rules if isinstance(each, Need) and each.tally == rule.tally)
    return any(counts[board.nodes.having(key)].any() for key in keys)


def spread_keys(demand: Demand, rule: Spread) -> frozenset[str]:
    """A node counts for one of a pod's spreads only if it has the keys of them all."""
    alike = (each for each in demand.topology.rules if isinstance(each, Spread) and each.soft == rule.soft)
    return frozenset(each.key for each in alike) - {names.HOSTNAME}


def eligible_nodes(board: Board, demand: Demand, rule: Spread) -> Mask:
    """The nodes whose domains and pods a spread counts."""
    nodes, eligible = board.nodes, np.ones(len(board), np.bool_)
    for key in spread_keys(demand, rule):
        eligible &= nodes.having(key)
    if rule.honors_affinity:
        eligible &= nodes.matching(demand.own_rules)
    if rule.honors_taints:
        eligible &= nodes.tolerated(demand.own_rules)
    return eligible


def _spread(
    openings: Openings, rule: Spread, board: Board, demand: Demand, counts: Amounts, counts_itself: bool
) -> None:
    """A domain that a new node could add counts as an empty one. So a node that comes later never breaks the rule."""
    eligible, launchable = eligible_nodes(board, demand, rule), demand.launchable.get(rule.key, frozenset())
    if rule.key == names.HOSTNAME:
        lowest = 0 if launchable or eligible.sum() < max(rule.min_domains, 1) else counts[eligible].min()
        room = np.where(eligible, lowest + rule.max_skew - counts, -1)
        openings.most = np.minimum(openings.most, np.maximum(room, 0)) if counts_itself else openings.most * (room >= 0)
        return

    column = board.nodes.column(rule.key)
    level = sums_by(column.codes, counts * eligible, len(column.values))
    counted = sums_by(column.codes, eligible, len(column.values)) > 0
    present = {column.values[code] for code in np.flatnonzero(counted).tolist()}
    lowest_is_zero = len(present) < rule.min_domains or not launchable <= present
    # A pod that its own rule does not count leaves the skew as it is, so it may go where the skew is at its limit.
    balance = Balance(column.codes, level, counted, rule.max_skew + (not counts_itself), lowest_is_zero)
    if counts_itself:
        openings.balances.append(balance)
    else:
        eligible &= balance.room(0)[column.codes] > 0
    openings.most = np.where(eligible, openings.most, 0)
