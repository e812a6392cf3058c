"""What disruption asks, and what it is answered. A `Review` and its catalog are all that a replay needs."""

from shared.model.meta import Value
from shared.model.pods import PodShape
from shared.planning.causes import Cause
from shared.planning.planner import PLANNER_VERSION
from shared.planning.problem import NewNode, PodGroup, Problem

MOVES_VERSION = f"moves-5/{PLANNER_VERSION}"  # change it whenever the same inputs could give other moves


class Candidate(Value, frozen=True):
    """A node that may go."""

    node: str
    nodepool: str
    instance_type: str
    capacity_type: str
    usd_per_hour: float
    pods: dict[str, tuple[str, ...]]  # those that would move, by their place in `Review.kinds`: JSON keys are text
    eviction_cost: float  # about one for each pod, and one for the node
    due: bool = True  # if not, it will be shortly, so it counts in the plan but cannot go yet
    leaving: bool = False  # an earlier review meant it to go
    lingering: tuple[PodShape, ...] = ()  # of pods that stay until their successors are Ready
    reluctance: str = ""  # why its evictions count for more than usual, if they do
    hands_over: bool = False  # in a static pool: its drain cannot end until some pod of it has a Ready successor


class Review(Value, frozen=True):
    problem: Problem  # with every node that stays so far, and the pods that need room already
    kinds: tuple[PodGroup, ...]  # without pods
    candidates: tuple[Candidate, ...]
    budgets: dict[str, int]  # how many nodes of each pool may go now
    closed: tuple[str, ...] = ()  # nodes that are about to go, and must be given no pods
    usd_per_eviction: dict[str, float] = {}  # by pool: the saving an hour that makes an eviction worth it
    least_saving: dict[str, float] = {}  # by pool: likewise, for a whole move
    look_at: tuple[str, ...] = ()  # nodes whose turn it is to be tried alone
    spot_to_spot: bool = False
    terminate_first: bool = False  # a node goes without a replacement if limits leave no room for one
    keeps_replicas: bool = False  # static pools' nodes are replaced one for one
    static_terminate_first: bool = False  # and may go before their replacements come, if only that makes room
    whole_budgets: dict[str, int] = {}  # by pool: how many nodes may go once those that are going have gone


class Move(Value, frozen=True):
    targets: tuple[str, ...]
    replacements: tuple[NewNode, ...] = ()


class Verdict(Value, frozen=True):
    moves: tuple[Move, ...] = ()
    leaving: tuple[str, ...] = ()  # nodes that are to follow, once budgets allow
    kept: dict[str, Cause] = {}  # why each node that was tried stays
    slight_savings: dict[str, float] = {}  # by node: what moving its pods would save, where that is too little
