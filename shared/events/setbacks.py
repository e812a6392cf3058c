"""What failed launches and timeouts say about a pool. Pure."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

from shared.events import types as ev
from shared.events.revisions import current_revision
from shared.events.state import Setbacks, State
from shared.model.karpenter import NodeClaim, NodePool
from shared.model.meta import timestamp
from shared.model.view import ClusterView

TROUBLE_TIME = timedelta(minutes=3)
FIRST_BACKOFF, LONGEST_BACKOFF = timedelta(minutes=2), timedelta(minutes=30)
_RENEWAL_TIME = timedelta(minutes=1)  # launches that go on failing are written down this seldom
_TROUBLING_COUNT: dict[ev.SetbackKind, int] = {"join": 1, "launch": 1, "capacity": 2}


@dataclass(frozen=True)
class Standing:
    trouble: str = ""  # why other pools are tried first, if they are
    backoff_until: datetime | None = None  # it launches nothing before then


def standing_of(pool: NodePool, view: ClusterView, state: State, now: datetime) -> Standing:
    revision = current_revision(view, pool)
    for kind, troubling in _TROUBLING_COUNT.items():
        found = state.setbacks.get((revision, kind))
        if found and now < (until := _backoff_end(found)) and until > found.at:
            why = f"its nodes timed out {found.count} times in a row, so it backs off until {timestamp(until)}"
            return Standing(f"{why} ({found.latest.message})", until)
        if found and found.count >= troubling and now < _trouble_end(found):
            return Standing(found.latest.message)
    return Standing()


def launch_failed(
    claim: NodeClaim, kind: ev.SetbackKind, message: str, revision: ev.Revision, state: State, now: datetime
) -> Iterator[ev.Event]:
    found = state.setbacks.get((revision, kind))
    known = found and found.count >= _TROUBLING_COUNT[kind] and now < found.at + _RENEWAL_TIME
    if revision.pool and not known:
        yield ev.PoolSetBack(claim.pool_name, revision, kind, claim.name, message)


def timed_out(claim: NodeClaim, message: str, view: ClusterView, state: State) -> Iterator[ev.Event]:
    """Claims that were under way together count once, and those from before an edit not at all."""
    history, revision = state.claims.get(claim.name), current_revision(view, claim)
    found = state.setbacks.get((revision, "join"))
    if history and revision.pool and history.revision == revision and not (found and history.opened_at <= found.at):
        yield ev.PoolSetBack(claim.pool_name, revision, "join", claim.name, message)


def succeeded(revision: ev.Revision | None, state: State, *kinds: ev.SetbackKind) -> Iterator[ev.Event]:
    for kind in kinds:
        if revision and (found := state.setbacks.get((revision, kind))):
            yield ev.SetbacksEnded(found.latest.nodepool, revision, kind, "success")


def outlived(view: ClusterView, state: State, now: datetime) -> Iterator[ev.Event]:
    """Timeouts are kept however old they are, so that the back-off goes on growing."""
    current = {current_revision(view, pool) for pool in view.all(NodePool)}
    for (revision, kind), found in state.setbacks.items():
        if revision not in current:
            yield ev.SetbacksEnded(found.latest.nodepool, revision, kind, "edit")
        elif kind != "join" and now >= _trouble_end(found):
            yield ev.SetbacksEnded(found.latest.nodepool, revision, kind, "time")


def _backoff_end(found: Setbacks) -> datetime:
    if found.latest.kind != "join" or found.count < 2:
        return found.at
    doublings = min(found.count - 2, 16)
    return found.at + min(LONGEST_BACKOFF, FIRST_BACKOFF * (1 << doublings))


def _trouble_end(found: Setbacks) -> datetime:
    return _backoff_end(found) + TROUBLE_TIME
