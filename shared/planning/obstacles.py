"""Says which topology rule keeps a pod off the nodes that could be launched for it."""

import numpy as np

from shared.model import names
from shared.planning.blueprints import Blueprint
from shared.planning.board import Board
from shared.planning.causes import RefusalCode
from shared.planning.columns import Mask
from shared.planning.demand import Demand
from shared.planning.openings import Openings, narrow
from shared.planning.topology import Avoid, Need, TopologyRule


def obstacle(demand: Demand, blueprint: Blueprint, offerings: Mask, board: Board) -> tuple[RefusalCode, str] | None:
    """The code and message of the first rule that leaves none of these offerings, if one does."""
    if not demand.topology.rules:
        return None
    rows = np.flatnonzero(offerings)
    domains = np.array([rows * 0, *(blueprint.label(key).codes[rows] for key in sorted(demand.keys))])
    examples = rows[np.unique(domains, axis=1, return_index=True)[1]].tolist()
    trial = board.extended([blueprint.site(each) for each in examples])
    openings = Openings((np.arange(len(trial)) >= len(board)).astype(np.float64))
    for rule in demand.topology.rules:
        if not isinstance(rule, Avoid) and not trial.nodes.having(rule.key)[len(board) :].any():
            return "topology_key", f"the pod's rules are about the label {rule.key}, which its new nodes would not have"
        narrow(openings, rule, trial, demand)
        if not openings.for_one_pod().any():
            return _describe(rule, trial)
    return None


def _describe(rule: TopologyRule, board: Board) -> tuple[RefusalCode, str]:
    where = "node" if rule.key == names.HOSTNAME else rule.key
    if isinstance(rule, Need):
        if board.counts(rule.tally).any():
            return "pod_affinity", f"the pod must share a {where} with certain pods, and no new node would"
        return "pod_affinity", f"the pod must share a {where} with certain pods, and none of them has a node"
    if not isinstance(rule, Avoid):
        fewer = f", or while there are fewer than {rule.min_domains} domains" if rule.min_domains > 1 else ""
        message = f"wherever it could launch, the pod would pass its maxSkew of {rule.max_skew} over {rule.key}{fewer}"
        return "topology_spread", message
    if rule.cause == "port":
        return "host_port", f"a DaemonSet takes host port {rule.detail} on every node that the pod could use"
    whose = "the pod's anti-affinity" if rule.cause == "own" else "other pods' anti-affinity"
    return "pod_anti_affinity", f"{whose} rules out every {where} that it could launch"
