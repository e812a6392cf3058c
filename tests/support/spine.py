"""The shared runtime, wired in the test's own process."""

import asyncio
import contextlib
from datetime import UTC, datetime, timedelta

import msgspec

from shared.events import types as ev
from shared.events.admission import Proposal
from shared.events.fold import Fold
from shared.events.gate import Gate
from shared.events.log import EventLog
from shared.events.state import State
from shared.model.cluster import Node
from shared.model.karpenter import KWOKNodeClass, NodeClaim, NodePool
from shared.model.view import ClusterView
from shared.runtime.leadership import Lease
from tests.support import manifests

NOW = datetime(2030, 1, 1, tzinfo=UTC)
PURCHASE = ev.Purchase("small", "a", "on-demand", 0.25)
PROVENANCE = ev.Provenance("test-1", {"problem": "abc"})
CLASS_REF = {"group": "karpenter.kwok.sh", "kind": "KWOKNodeClass", "name": "default"}


async def until(check, timeout=30):
    """`eventually`, for what the test's own event loop does."""
    async with asyncio.timeout(timeout):
        while not (result := check()):
            await asyncio.sleep(0.02)
    return result


@contextlib.asynccontextmanager
async def running(*jobs):
    """A job's failure fails the test."""
    tasks = [asyncio.create_task(job) for job in jobs]
    try:
        yield tasks
    finally:
        while pending := [task for task in tasks if task.cancel()]:
            await asyncio.wait(pending, timeout=1)
        for task in tasks:
            if not task.cancelled():
                task.result()


def pool(name="default", **fields):
    manifest = manifests.node_pool(name, **fields)
    manifest["metadata"]["uid"] = name
    return msgspec.convert(manifest, NodePool)


def node_class():
    return msgspec.convert({"metadata": {"name": "default", "uid": "class"}}, KWOKNodeClass)


def edited(found):
    metadata = msgspec.structs.replace(found.metadata, generation=found.metadata.generation + 1)
    return msgspec.structs.replace(found, metadata=metadata)


def claim(name, nodepool="default", status=None, **metadata):
    metadata |= {"name": name, "labels": {"karpenter.sh/nodepool": nodepool}}
    spec = {"nodeClassRef": CLASS_REF, "requirements": []}
    return msgspec.convert({"metadata": metadata, "spec": spec, "status": status or {}}, NodeClaim)


def machine(name, nodepool="default", *, ready=True, deleted_by_hand=False):
    """An initialised claim of 4 CPUs, and its Node."""
    done = [{"type": kind, "status": "True"} for kind in ("Registered", "Initialized")]
    node = {
        "metadata": {"name": name, "uid": name, "deletionTimestamp": NOW if deleted_by_hand else None},
        "spec": {"providerID": name},
        "status": {"capacity": {"cpu": "4"}, "conditions": [{"type": "Ready", "status": str(ready)}]},
    }
    return claim(name, nodepool, {"providerID": name, "conditions": done}, uid=name), msgspec.convert(node, Node)


def fresh_view(*facts):
    view = ClusterView()
    view.replace({(type(fact), fact.uid): fact for fact in facts})
    view.fresh_until = NOW + timedelta(seconds=5)
    return view


def planned(name, nodepool="default"):
    """A claim of 4 CPUs."""
    expected = ev.Expectation(PURCHASE, {}, {"cpu": 4000}, {"cpu": 4000}, {})
    return ev.ClaimPlanned(name, "decision", claim(name, nodepool), expected)


def removal(name, nodepool="default", decision=None):
    target = ev.Target(name, name, name, nodepool, 0.25)
    return ev.RemovalDecided(decision or f"remove-{name}", PROVENANCE, "Empty", "no pod needs it", (target,))


class MemoryLog:
    """A fold without Postgres, on a clock that the test moves."""

    def __init__(self):
        self.state, self.now, self.events = State(), NOW, []

    def record(self, *events):
        for event, version in self.state.news_among(events):
            self.events.append(event)
            self.state.evolve(
                ev.Recorded(len(self.events), event.stream, version + 1, self.now, "test", event.CLOSES, event)
            )

    def count(self, kind):
        return sum(isinstance(event, kind) for event in self.events)


class Leader:
    """One service's lease, fold and gate."""

    @classmethod
    async def of(cls, database, service, view=None):
        self = cls()
        self.lease = Lease(database, service, timedelta(minutes=1))
        await self.lease.acquire()
        self.log = EventLog(database)
        self.fold = Fold(self.log)
        await self.fold.load()
        self.gate = Gate(self.fold, view or fresh_view(), self.lease.writer, lambda: NOW)
        self.record = self.gate.record
        return self

    async def propose(self, *events, inputs=()):
        """From the newest state. Returns the code of the rejection, or None."""
        await self.fold.catch_up()
        rejection = await self.gate.commit(Proposal(list(events), self.fold.state.position, list(inputs)))
        return rejection and rejection.code
