"""The events of the log. They are stored for good: a field may be added with a default, never changed or reused."""

from datetime import datetime

from shared.events.types.advice import *
from shared.events.types.base import *
from shared.events.types.claims import *
from shared.events.types.costs import *
from shared.events.types.decisions import *
from shared.events.types.lessons import *
from shared.events.types.standing import *
from shared.model.meta import Value

FORMAT_VERSION = 1

Event = AdviceEvents | ClaimEvents | CostSampled | DecisionEvents | LessonEvents | StandingEvents


class Recorded(Value, frozen=True):
    position: int  # grows in commit order, with gaps
    stream: str
    version: int  # within its stream
    at: datetime
    writer: str
    closes: bool
    event: Event | None  # None if this release cannot read it
