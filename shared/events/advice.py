"""Finds the advice that stands."""

from datetime import datetime

from shared.events import types as ev
from shared.events.fold import Fold


async def standing_advice(fold: Fold) -> tuple[ev.AdviceGiven, datetime] | None:
    await fold.catch_up()
    for stream in [each for each in fold.state.streams if each.startswith(ev.ADVICE_STREAMS)]:
        for recorded in await fold.log.read_stream(stream):
            if isinstance(recorded.event, ev.AdviceGiven):
                return recorded.event, recorded.at
    return None
