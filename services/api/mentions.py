"""The read model that finds events by the pods, nodes and pools that they name. Their detail stays in the log."""

from collections.abc import Iterator, Sequence
from typing import Literal

import sqlalchemy as sa

from services.api.read_models import Projection
from shared.events import types as ev
from shared.events.database import Database

# The first three are named by decisions. A `step` is a turn in a pod's life, and a `node` leads to its claim.
Topic = Literal["nodepool", "nodeclaim", "pod", "step", "node"]

MENTIONS = sa.table("mentions", *map(sa.column, ("topic", "name", "stream")), sa.column("position", sa.BigInteger))
_ROWS_AT_ONCE = 20_000  # a page of events may name a million pods, and a statement has ten seconds
_INSERT = sa.text(
    """INSERT INTO mentions (topic, name, position, stream) SELECT * FROM unnest(
        CAST(:topics AS text[]), CAST(:names AS text[]), CAST(:positions AS bigint[]), CAST(:streams AS text[])
    ) ON CONFLICT DO NOTHING"""
)
_LATEST = sa.text(
    "SELECT position, stream FROM mentions WHERE topic = :topic AND name = :name ORDER BY position DESC LIMIT :most"
)


async def latest(database: Database, topic: Topic, name: str, most: int) -> list[tuple[int, str]]:
    """The position and stream of each, newest first."""
    rows = await database.execute(_LATEST, topic=topic, name=name, most=most)
    return [(each.position, each.stream) for each in rows]


def named_by(event: ev.Event | None) -> Iterator[tuple[Topic, str]]:
    match event:
        case ev.ProvisioningDecided(nodes=nodes, unschedulable=unschedulable):
            yield from _of_new_nodes(nodes)
            yield from (("pod", pod) for node in nodes for pod in node.pods)
            for group in unschedulable:
                yield from (("pod", pod) for pod in group.pods)
                yield from (("nodepool", each.nodepool) for each in group.refusals if each.nodepool)
        case ev.RemovalDecided(targets=targets, replacements=replacements):
            for each in targets:
                yield from (("nodepool", each.nodepool), ("nodeclaim", each.claim))
                for pod in each.pods:
                    yield from (("pod", pod), ("step", pod))
            yield from _of_new_nodes(replacements)
        case ev.PodsWaiting(pods=pods):
            yield from (("step", each.key) for each in pods)
        case ev.PodEvicted(pod=pod):
            yield "step", pod
        case ev.ClaimRegistered(node=node):
            yield "node", node


def _of_new_nodes(nodes: Sequence[ev.ChosenNode]) -> Iterator[tuple[Topic, str]]:
    for each in nodes:
        yield from (("nodepool", each.nodepool), ("nodeclaim", each.claim))


async def _project(database: Database, page: Sequence[ev.Recorded]) -> None:
    # In one order, or two replicas could deadlock.
    rows = [(*named, each.position, each.stream) for each in page for named in sorted(set(named_by(each.event)))]
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        topics, names, positions, streams = map(list, zip(*rows[start : start + _ROWS_AT_ONCE], strict=True))
        await database.execute(_INSERT, topics=topics, names=names, positions=positions, streams=streams)


PROJECTION = Projection(("mentions",), _project)
