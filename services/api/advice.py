"""What Joiner would do and save, in observe mode."""

from datetime import datetime
from http import HTTPStatus

import msgspec
from fastapi import APIRouter, HTTPException
from pydantic import Field

from services.api.schemas import Problem, Purchase, Schema
from services.api.sources import GivenSources
from shared.events.advice import standing_advice
from shared.events.types import AdviceGiven, RemovalReason

router = APIRouter()


class AdvisedNode(Schema):
    node: str = Field(description="`new/1` and so on for one that does not exist. A later step may remove it again.")
    nodepool: str
    purchase: Purchase
    pods: int


class AdvisedStep(Schema):
    reason: RemovalReason
    message: str
    removed: list[AdvisedNode]
    launched: list[AdvisedNode]


class Obstacle(Schema):
    message: str
    count: int = Field(description="How many nodes or pods it holds for.")
    examples: list[str] = Field(description="Up to 10 of their names.")
    usd_per_hour: float = Field(description="What those nodes cost. 0 for pods.")


class Advice(Schema):
    since: datetime = Field(description="When the advice last changed.")
    usd_per_hour_now: float = Field(description="Of the launched claims that are not being deleted.")
    usd_per_hour_after_launches: float = Field(description="With nodes for the pods that are pending.")
    usd_per_hour_settled: float = Field(description="After all the steps.")
    usd_per_hour_saved: float = Field(description="By the steps: the difference between the last two.")
    settled: bool = Field(description="False if the dry run was cut short, so that more may be saved.")
    launches: list[AdvisedNode] = Field(description="For the pods that are pending.")
    unschedulable: list[Obstacle] = Field(description="Why the other pending pods would get no node.")
    steps: list[AdvisedStep] = Field(description="Removals and replacements, in order.")
    kept: list[Obstacle] = Field(description="Why the other nodes stay: the 100 dearest causes.")
    unpriced_nodes: int = Field(description="Those that the catalog lacks. They are in none of the sums.")


class Mode(Schema):
    observe: bool = Field(description="True if Joiner only watches and advises.")


@router.get("/mode")
async def get_mode(sources: GivenSources) -> Mode:
    """Whether Joiner acts or only observes."""
    return Mode(observe=sources.settings.observe)


@router.get("/advice", responses={404: {"model": Problem}})
async def get_advice(sources: GivenSources) -> Advice:
    """In observe mode: the nodes that Joiner would launch, remove or replace, what that saves, and what stays."""
    if not sources.settings.observe:
        raise HTTPException(HTTPStatus.NOT_FOUND, "there is advice only in observe mode")
    sources.fresh_view()
    if not (standing := await standing_advice(sources.fold)):
        raise HTTPException(HTTPStatus.SERVICE_UNAVAILABLE, "there is no advice yet: is disruption running?")
    vouched_until = await sources.fold.log.vouched_until(AdviceGiven)
    if not vouched_until or vouched_until < sources.now():
        raise HTTPException(HTTPStatus.SERVICE_UNAVAILABLE, "the advice is out of date: is disruption running?")
    advice, since = standing[0].advice, standing[1]
    saved = round(advice.usd_per_hour_after_launches - advice.usd_per_hour_settled, 6)
    return Advice.model_validate(msgspec.structs.asdict(advice) | {"since": since, "usd_per_hour_saved": saved})
