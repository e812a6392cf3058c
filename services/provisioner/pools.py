"""Pools that are not worth planning with yet."""

from datetime import datetime, timedelta

from shared.capacity.pools import is_unchecked
from shared.events.revisions import revision_of
from shared.model.view import ClusterView

_CHECK_PATIENCE = timedelta(seconds=3)


class PoolChecks:
    """A pool that was just edited is checked within moments. To plan before then would hand its pods to another."""

    def __init__(self, view: ClusterView) -> None:
        self._view = view
        self._waiting_since: datetime | None = None
        self._given_up: set[str] = set()

    def worth_waiting_for(self, now: datetime) -> bool:
        pools = (pool for pool in self._view.own_pools() if not pool.deleting)
        unchecked = set(map(revision_of, filter(is_unchecked, pools)))
        self._waiting_since = self._waiting_since or now
        if unchecked - self._given_up and now < self._waiting_since + _CHECK_PATIENCE:
            return True
        self._waiting_since, self._given_up = None, unchecked
        return False
