"""The fold of the log's open streams: all the state that the services share."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime

from shared.events import types as ev
from shared.model.karpenter import NodeClaim
from shared.model.pods import PodRecord
from shared.model.quantities import Resources


@dataclass(frozen=True, slots=True)
class Reboot:
    decided: ev.RebootPlanned
    at: datetime  # of its latest step
    issued: ev.RebootIssued | None = None


@dataclass(frozen=True, slots=True)
class PastReboot:
    at: datetime
    succeeded: bool


@dataclass(slots=True)
class ClaimHistory:
    name: str
    nodepool: str
    opened_at: datetime
    uid: str = ""  # empty until the NodeClaim is known to have been created
    decision: str = ""  # empty if it was adopted
    manifest: NodeClaim | None = None  # stands in for the NodeClaim while the view lags
    expected: ev.Expectation | None = None
    purchase: ev.Purchase | None = None
    revision: ev.Revision | None = None  # at its launch
    replaces: bool = False  # see ClaimPlanned
    doubtful: bool = False  # see LaunchDoubted; it ends with the launch
    held_until: datetime | None = None
    deletion: ev.ClaimDeleting | None = None
    awaited: tuple[str, ...] | None = None  # see RoomPlanned
    room_for: frozenset[str] = frozenset()  # likewise
    failure: ev.RemovalFailed | None = None  # the latest
    failed_at: datetime | None = None
    kept: ev.ClaimKept | None = None  # the latest
    kept_at: datetime | None = None
    times_kept: int = 0
    reboot: Reboot | None = None  # while one is under way
    reboots: tuple[PastReboot, ...] = ()


@dataclass(slots=True)
class Removal:
    decided: ev.RemovalDecided
    at: datetime
    started_at: datetime | None = None


@dataclass(frozen=True, slots=True)
class Setbacks:
    """Those of one kind, in a row."""

    count: int
    latest: ev.PoolSetBack
    at: datetime


@dataclass(frozen=True, slots=True)
class Wait:
    noted: ev.PodsWaiting
    pod: ev.WaitingPod
    at: datetime


@dataclass(slots=True)
class OpenStream:
    version: int = 0
    seen: set[type] = field(default_factory=set)


def _may_follow(event: ev.Event, seen: set[type] | None) -> bool:
    """`seen` holds the types in the event's stream, or is None if that is not open."""
    if seen is None:
        return event.OPENS
    return event.REPEATS or not (event.OPENS or type(event) in seen)


def _seen_after(event: ev.Event | None, seen: set[type]) -> set[type]:
    return (seen - {ev.ClaimDeleting} if isinstance(event, ev.ClaimSpared) else seen) | {type(event)}


@dataclass
class State:
    position: int = 0
    last_planned_position: int = 0
    streams: dict[str, OpenStream] = field(default_factory=dict)
    claims: dict[str, ClaimHistory] = field(default_factory=dict)
    removals: dict[str, Removal] = field(default_factory=dict)  # by decision
    removal_of: dict[str, str] = field(default_factory=dict)  # claim -> decision
    replacement_of: dict[str, str] = field(default_factory=dict)  # likewise, for the claims that they launch
    setbacks: dict[tuple[ev.Revision, ev.SetbackKind], Setbacks] = field(default_factory=dict)
    sizes: dict[str, dict[str, Resources]] = field(default_factory=dict)  # by class revision and instance type
    notes: dict[str, ev.PodsWaiting] = field(default_factory=dict)
    waits: dict[str, Wait] = field(default_factory=dict)  # the latest, by pod key
    restraints: dict[str, ev.PoolRestrained] = field(default_factory=dict)  # by pool

    def wait_of(self, pod: PodRecord) -> Wait | None:
        wait = self.waits.get(pod.key)
        return wait if wait and wait.pod.uid == pod.uid else None

    def is_news(self, event: ev.Event) -> bool:
        """False for an event that came twice, or after its stream was closed."""
        stream = self.streams.get(event.stream)
        return _may_follow(event, stream.seen if stream else None)

    def news_among(self, events: Iterable[ev.Event]) -> list[tuple[ev.Event, int]]:
        """The events that are news when appended in order, each with its stream's present version."""
        news = []
        seen_after: dict[str, set[type] | None] = {}
        for event in events:
            stream = self.streams.get(event.stream)
            seen = seen_after.get(event.stream, stream.seen if stream else None)
            if _may_follow(event, seen):
                news.append((event, stream.version if stream else 0))
                seen_after[event.stream] = None if event.CLOSES else _seen_after(event, seen or set())
        return news

    def evolve(self, recorded: ev.Recorded) -> None:
        self.position = recorded.position
        stream = self.streams.setdefault(recorded.stream, OpenStream())
        stream.version = recorded.version
        stream.seen = _seen_after(recorded.event, stream.seen)
        if isinstance(recorded.event, ev.ClaimEvent):
            self._evolve_claim(recorded.event, recorded)
        elif isinstance(recorded.event, ev.DecisionEvent):
            self._evolve_removal(recorded.event, recorded.at)
        elif isinstance(recorded.event, ev.WaitEvent | ev.RestraintEvent):
            self._evolve_standing(recorded.event, recorded.at)
        else:
            self._evolve_lessons(recorded.event, recorded.at)
        if recorded.closes:
            del self.streams[recorded.stream]

    def _evolve_claim(self, event: ev.ClaimEvent, recorded: ev.Recorded) -> None:
        name, history = event.claim, self.claims.get(event.claim)
        match event:
            case ev.ClaimPlanned(decision=decision, manifest=manifest, expected=expected):
                self.claims[name] = ClaimHistory(
                    name, manifest.pool_name, recorded.at, "", decision, manifest, expected, replaces=event.replaces
                )
                self.last_planned_position = recorded.position
            case ev.ClaimAdopted(uid=uid, nodepool=nodepool):
                self.claims[name] = ClaimHistory(name, nodepool, recorded.at, uid)
            case ev.ClaimCreated(uid=uid) | ev.LaunchRequested(uid=uid) if history:
                history.uid = uid
            case ev.LaunchDoubted() if history:
                history.doubtful = history.purchase is None
            case ev.ClaimLaunched(purchase=purchase, revision=revision) if history:
                history.purchase, history.revision, history.doubtful = purchase, revision, False
            case ev.ClaimHeld(until=until) if history:
                history.held_until = until
            case ev.HoldReleased() if history:
                history.held_until = None
            case ev.ClaimKept() if history:
                history.kept, history.kept_at, history.times_kept = event, recorded.at, history.times_kept + 1
            case ev.ClaimDeleting() if history:
                history.deletion = event
            case ev.ClaimSpared() if history:
                history.deletion = None
            case ev.RoomPlanned(awaited=awaited, pods=pods) if history:
                history.awaited, history.room_for = awaited, frozenset(pods)
            case ev.RemovalFailed() if history:
                history.failure, history.failed_at = event, recorded.at
            case ev.RebootPlanned() if history:
                history.reboot = Reboot(event, recorded.at)
            case ev.RebootIssued() if history and history.reboot:
                history.reboot = Reboot(history.reboot.decided, recorded.at, event)
            case ev.RebootEnded(outcome=outcome) if history and history.reboot:
                history.reboot = None
                history.reboots += (PastReboot(recorded.at, outcome == "succeeded"),)
            case ev.ClaimClosed() if history:
                del self.claims[name]

    def _evolve_standing(self, event: ev.WaitEvent | ev.RestraintEvent, at: datetime) -> None:
        match event:
            case ev.PodsWaiting(pods=pods):
                self.notes[event.note] = event
                self.waits.update((pod.key, Wait(event, pod, at)) for pod in pods)
            case ev.WaitEnded() if noted := self.notes.pop(event.note, None):
                for pod in noted.pods:
                    if pod.key in self.waits and self.waits[pod.key].noted is noted:
                        del self.waits[pod.key]
            case ev.PoolRestrained():
                self.restraints[event.nodepool] = event
            case ev.RestraintsLifted():
                self.restraints.pop(event.nodepool, None)

    def _evolve_lessons(self, event: ev.Event | None, at: datetime) -> None:
        match event:
            case ev.PoolSetBack(revision=revision, kind=kind):
                before = self.setbacks.get((revision, kind))
                self.setbacks[revision, kind] = Setbacks(before.count + 1 if before else 1, event, at)
            case ev.SetbacksEnded(revision=revision, kind=kind):
                self.setbacks.pop((revision, kind), None)
            case ev.SizeLearned(class_revision=revision, instance_type=instance_type, allocatable=allocatable):
                self.sizes.setdefault(revision, {})[instance_type] = allocatable
            case ev.SizesForgotten(class_revision=revision):
                self.sizes.pop(revision, None)

    def _evolve_removal(self, event: ev.DecisionEvent, at: datetime) -> None:
        removal = self.removals.get(event.decision)
        match event:
            case ev.RemovalDecided(targets=targets):
                self.removals[event.decision] = Removal(event, at)
                self.removal_of.update((target.claim, event.decision) for target in targets)
                self.replacement_of.update((each.claim, event.decision) for each in event.replacements)
            case ev.RemovalStarted() if removal:
                removal.started_at = at
            case ev.RemovalEnded() if removal:
                del self.removals[event.decision]
                for target in removal.decided.targets:
                    self.removal_of.pop(target.claim, None)
                for each in removal.decided.replacements:
                    self.replacement_of.pop(each.claim, None)
