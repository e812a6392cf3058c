"""Who is in charge: Karpenter or Joiner."""

from fastapi import APIRouter
from pydantic import BaseModel, Field

from services.api.sources import GivenSources
from shared.model.halts import is_paused
from shared.model.karpenter import NodePool
from shared.model.takeover import TAKEN_OVER_AT

router = APIRouter()


class Takeover(BaseModel):
    waiting_for_karpenter: bool = Field(description="Joiner does nothing until Karpenter's lease lapses")
    karpenter_leases: dict[str, str] = Field(description="The holder of each live lease, by its namespace/name")
    pools_to_resume: list[str] = Field(description="Those that were taken over, and are paused")
    view_is_fresh: bool = Field(description="If not, the rest may be out of date")


@router.get("/takeover")
async def takeover(sources: GivenSources) -> Takeover:
    """Whether Joiner waits for Karpenter, and which of its pools are still to be released."""
    feed = sources.feed
    holders, pools = feed.karpenter.holders(), feed.view.all(NodePool)
    return Takeover(
        waiting_for_karpenter=bool(holders) and not sources.settings.observe,
        karpenter_leases=holders,
        pools_to_resume=sorted(each.name for each in pools if TAKEN_OVER_AT in each.annotations and is_paused(each)),
        view_is_fresh=feed.is_fresh(),
    )
