"""Why a node exists, is of its type, is still here or was removed, and all that happened to its claim."""

from collections.abc import Sequence
from datetime import datetime
from http import HTTPStatus
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Path, Query

from services.api import mentions, schemas, wording
from services.api import why_schemas as why
from services.api.fleet_views import phase_of
from services.api.queries import NAME, PagingByPosition
from services.api.sources import GivenSources, Sources
from services.api.stories import Stories, last, life_at, removal_in
from shared.events import types as ev
from shared.events.fleet import Machine, machine
from shared.events.state import State
from shared.manifests.wording import counted
from shared.model import conditions
from shared.model.buffers import is_virtual
from shared.model.cluster import Node
from shared.model.deleted_pools import awaits_turn
from shared.model.surge import is_surged
from shared.model.view import ClusterView

_MOST_REMOVALS = 50  # in a timeline; each is a read of its own
_NOT_FOUND: dict[int | str, dict[str, Any]] = {404: {"model": schemas.Problem}}

_DUE = {"Drifted": "has drifted", "Expired": "is near its expiry", "Unhealthy": "is unhealthy"}

router = APIRouter()


@router.get("/why/nodes/{name}", responses=_NOT_FOUND)
async def why_node(name: Annotated[str, Path(**NAME)], sources: GivenSources) -> why.NodeWhy:
    """Takes the name of a Node or of a NodeClaim. It may have gone."""
    await sources.fold.catch_up()
    stories, state = Stories(sources.fold.log), sources.fold.state
    claim, life = await _life_of(name, sources, stories)
    opening = life[0].event
    planned = opening if isinstance(opening, ev.ClaimPlanned) else None
    launched, registered = last(life, ev.ClaimLaunched), last(life, ev.ClaimRegistered)
    purchase = launched[0].purchase if launched else planned.expected.purchase if planned else None
    member = None if life[-1].closes else machine(sources.fresh_view(), state, claim)
    origin, removal = await _origin(claim, life[0], stories), removal_in(life)
    if member and not removal and (chosen := state.removals.get(state.removal_of.get(claim, ""))):
        decided = chosen.decided
        removal = why.Removal(
            code=decided.reason.lower(),
            message=decided.message,
            at=chosen.at,
            by="disruption",
            decision=decided.decision,
        )
    kept = kept_of(member, state, sources.now()) if member else None
    phase = (
        "gone" if not member else "leaving" if member.going else "running" if member.claim.initialized else "starting"
    )
    watched = sources.settings.observe and phase == "running"
    fate = "is only observed: see the advice" if watched else _fate(member, life, kept, removal, sources.feed.view)
    what = f", {wording.offer(purchase)}," if purchase else ""
    return why.NodeWhy.model_validate(
        {
            "nodeclaim": claim,
            "node": registered[0].node if registered else (member and member.claim.status.node_name) or None,
            "nodepool": planned.manifest.pool_name if planned else getattr(opening, "nodepool", ""),
            "state": phase,
            "summary": f"{name}{what} {origin.message}, and {fate}.",
            "origin": origin,
            "purchase": purchase,
            "choice": planned.choice if planned else None,
            "kept": kept,
            "removal": removal,
        }
    )


@router.get("/nodeclaims/{name}/timeline", responses=_NOT_FOUND)
async def claim_timeline(
    name: Annotated[str, Path(**NAME)], paging: Annotated[PagingByPosition, Query()], sources: GivenSources
) -> schemas.Page[why.TimelineEntry]:
    """All that the log says of a claim and of the decisions to remove it, oldest first."""
    stories = Stories(sources.fold.log)
    claim, life = await _life_of(name, sources, stories)
    await sources.read_models.catch_up()
    events = list(life)
    for position, stream in await mentions.latest(sources.database, "nodeclaim", claim, _MOST_REMOVALS):
        story = await stories.of(stream) if position > life[0].position else []
        events += story  # the decision that made the claim comes before it
    rest = sorted((each for each in events if each.position > int(paging.cursor or 0)), key=lambda each: each.position)
    return schemas.Page(
        items=[
            why.TimelineEntry(**dict(wording.logged(each)), summary=wording.of_claim_event(each.event))
            for each in rest[: paging.limit]
            if each.event
        ],
        next_cursor=str(rest[paging.limit - 1].position) if len(rest) > paging.limit else None,
    )


def kept_of(member: Machine, state: State, now: datetime) -> why.Kept | None:
    """The node's own causes, then its pool's."""
    history = member.history
    if not (history and history.kept and history.kept_at) or member.going != (history.kept.reason == "Draining"):
        return None
    reason, restrained = history.kept.reason, state.restraints.get(member.claim.pool_name)
    of_pool = restrained.causes.get(reason, ()) if restrained and reason != "Draining" else ()
    causes = (each for each in (*history.kept.causes, *of_pool) if not each.until or now < each.until)
    return why.Kept(reason=reason, since=history.kept_at, blockers=list(map(why.Blocker.model_validate, causes)))


async def _life_of(name: str, sources: Sources, stories: Stories) -> tuple[str, list[ev.Recorded]]:
    """A Node that is here now comes before a claim of its name, and that before a Node that once had the name."""
    node = sources.feed.view.get(Node, name)
    owner = sources.feed.view.claim_of(node) if node else None
    if node and not owner and name not in sources.fold.state.claims:
        raise HTTPException(HTTPStatus.NOT_FOUND, f"Node {name} has no NodeClaim, so Joiner leaves it alone")
    life = life_at(await stories.of(ev.ClaimEvent(owner.name if owner else name).stream))
    if not (life or owner):
        await sources.read_models.catch_up()
        for position, stream in await mentions.latest(sources.database, "node", name, 1):
            life = life_at(await stories.of(stream), position)
    if not life:
        raise HTTPException(HTTPStatus.NOT_FOUND, f"the log has no record of a Node or NodeClaim named {name}")
    return life[0].stream.partition("/")[2], life


async def _origin(claim: str, opening: ev.Recorded, stories: Stories) -> why.Origin:
    if not isinstance(planned := opening.event, ev.ClaimPlanned):
        return why.Origin(code="adopted", message="was made outside Joiner's log and adopted", at=opening.at)
    if planned.replica:
        message = "was launched to bring its pool up to its replicas"
        return why.Origin(code="replicas", message=message, at=opening.at, decision=planned.decision)
    decided, pods = (
        await stories.decided(planned.decision),
        counted(sum(planned.expected.promised.values()), "pod"),
    )
    origin = why.Origin(
        code="replacement" if planned.replaces else "pending_pods",
        message=f"was launched for {pods} that {'had to move' if planned.replaces else 'needed room'}",
        at=opening.at,
        decision=planned.decision,
    )
    if (promised := planned.expected.promised) and all(map(is_virtual, promised)) and not planned.replaces:
        origin.code, origin.message = "capacity_buffer", f"was launched to keep room for {pods} of a CapacityBuffer"
    nodes = decided.nodes if isinstance(decided, ev.ProvisioningDecided) else ()
    if isinstance(decided, ev.RemovalDecided):
        nodes, origin.replaces = decided.replacements, [each.node for each in decided.targets]
        origin.message = f"was launched to replace {counted(len(decided.targets), 'node')} ({decided.reason})"
    origin.pods = [pod for each in nodes if each.claim == claim for pod in each.pods]
    return origin


def _drain_wait(member: Machine, blocker: str, view: ClusterView) -> str:
    """Termination's own waits are not in the log, but show on the objects."""
    if awaits_turn(member.claim, view):
        return "it waits for its turn, as a deleted NodePool's nodes leave at the pace of its last budget"
    pods = view.pods_on(member.node.name) if member.node else ()
    surged = min((pod.key for pod in pods if pod.active and is_surged(pod)), default="")
    if surged and not blocker:
        return f"pod {surged} is its Deployment's last ready one, and waits for a successor"
    draining = member.claim.status.condition(conditions.DRAINED)
    return blocker or (draining.message if draining else "")


def _fate(
    member: Machine | None,
    life: Sequence[ev.Recorded],
    kept: why.Kept | None,
    removal: why.Removal | None,
    view: ClusterView,
) -> str:
    cause = f" ({removal.code}: {removal.message})" if removal else ""
    blocker = kept.blockers[0].message if kept and kept.blockers else ""
    if not member:
        return f"was removed{cause}"
    if member.going:
        blocker = _drain_wait(member, blocker, view)
        return f"is being removed{cause}{blocker and f', but {blocker}'}"
    if not member.claim.initialized:
        failure = None if member.launched else last(life, ev.LaunchFailed)
        return f"is in phase {phase_of(member)}" + (f", after a failed launch: {failure[0].message}" if failure else "")
    return ("is NotReady; it " if member.down else "") + _why_still_here(kept, blocker)


def _why_still_here(kept: why.Kept | None, blocker: str) -> str:
    if not kept:
        return "has yet to be reviewed for removal"
    due = _DUE.get(kept.reason, "")
    if blocker:
        return f"{due and f'{due}, but '}is still here because {blocker}"
    return f"{due and f'{due}; '}nothing blocks its removal, but it waits for its turn"
