"""Shares each pool's budget among the reasons for removal, so that none starves another."""

from collections import defaultdict
from datetime import datetime, timedelta

from shared.events.types import RemovalReason

_FORGOTTEN_AFTER = timedelta(seconds=30)  # a reason that has stopped asking has nothing left to do


class Turns:
    def __init__(self) -> None:
        # By pool, in the order in which they began to wait: when each last asked.
        self._waiting: defaultdict[str, dict[RemovalReason, datetime]] = defaultdict(dict)

    def share(self, pool: str, reason: RemovalReason, budget: int, now: datetime, *, may_wait: bool = True) -> int:
        """How much of the budget a reason with work to do may use: one node is kept for each that waited longer.

        A reason whose own budget is zero by the user's choice must not wait, or it would hold the others up.
        """
        line = self._waiting[pool] = {
            each: at for each, at in self._waiting[pool].items() if now < at + _FORGOTTEN_AFTER
        }
        ahead = list(line).index(reason) if reason in line else len(line)
        if budget > ahead or not may_wait:
            line.pop(reason, None)
        else:
            line[reason] = now
        return max(0, budget - ahead)
