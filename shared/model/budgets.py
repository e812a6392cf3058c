"""How many of a pool's nodes its budgets allow to be disrupted at once."""

import math
import re
from collections.abc import Sequence
from datetime import UTC, datetime
from fractions import Fraction

from shared.model.durations import parse_duration
from shared.model.karpenter import Budget
from shared.model.schedules import next_hit

NODES_PATTERN = r"[0-9]+|([0-9]{1,2}|100)%"

_ANY_TIME = datetime(2000, 1, 1, tzinfo=UTC)


def allowed_disruptions(budgets: Sequence[Budget], reason: str, total_nodes: int, now: datetime) -> int:
    """From 0 to `total_nodes`, with disruptions under way not yet taken off.

    A budget that cannot be read might have forbidden anything, so it allows nothing, for any reason.
    """
    try:
        allowances = [(budget.reasons, _allowance(budget, total_nodes, now)) for budget in budgets]
    except ValueError:
        return 0
    return min((nodes for reasons, nodes in allowances if reasons is None or reason in reasons), default=total_nodes)


def budget_errors(budgets: Sequence[Budget]) -> list[str]:
    """Which budgets cannot be read, each as `field path: cause`."""
    errors = []
    for index, budget in enumerate(budgets):
        try:
            _allowance(budget, 0, _ANY_TIME)
        except ValueError as error:
            errors.append(f"spec.disruption.budgets[{index}]: {error}")
    return errors


def _allowance(budget: Budget, total_nodes: int, now: datetime) -> int:
    nodes = min(_node_count(budget.nodes, total_nodes), total_nodes)
    return nodes if _active(budget, now) else total_nodes


def _node_count(nodes: str, total_nodes: int) -> int:
    if not re.fullmatch(NODES_PATTERN, nodes):
        raise ValueError(f"{nodes!r} is neither a number of nodes nor a percentage from 0% to 100%")
    return math.ceil(Fraction(int(nodes[:-1]), 100) * total_nodes) if nodes.endswith("%") else int(nodes)


def _active(budget: Budget, now: datetime) -> bool:
    if budget.schedule is None and budget.duration is None:
        return True
    if budget.schedule is None or budget.duration is None:
        raise ValueError("schedule and duration must be set together")
    hit = next_hit(budget.schedule, after=now.astimezone(UTC) - parse_duration(budget.duration))
    # A day that never comes is a mistake, and a budget in force is the safe reading. Karpenter's is the same.
    return hit is None or hit <= now
