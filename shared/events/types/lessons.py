"""What launches have taught about pools and classes."""

from typing import ClassVar, Literal

from shared.events.types.base import BaseEvent, Revision
from shared.model.quantities import Resources

# The launch failed; it failed for a shortage that the sold-out list does not show; the node timed out.
SetbackKind = Literal["launch", "capacity", "join"]


class SetbackEvent(BaseEvent, frozen=True):
    nodepool: str
    revision: Revision
    kind: SetbackKind

    @property
    def stream(self) -> str:
        return f"setbacks/{self.kind}/{self.revision.pool}/{self.revision.node_class}"


class PoolSetBack(SetbackEvent, frozen=True):
    OPENS: ClassVar[bool] = True
    REPEATS: ClassVar[bool] = True

    claim: str
    message: str


class SetbacksEnded(SetbackEvent, frozen=True):
    CLOSES: ClassVar[bool] = True

    cause: Literal["success", "edit", "time"]


class SizeEvent(BaseEvent, frozen=True):
    class_revision: str

    @property
    def stream(self) -> str:
        return f"sizes/{self.class_revision}"


class SizeLearned(SizeEvent, frozen=True):
    """The least that Nodes of this type and class have had."""

    OPENS: ClassVar[bool] = True
    REPEATS: ClassVar[bool] = True

    instance_type: str
    allocatable: Resources


class SizesForgotten(SizeEvent, frozen=True):
    """The class has changed or gone."""

    CLOSES: ClassVar[bool] = True


LessonEvents = PoolSetBack | SetbacksEnded | SizeLearned | SizesForgotten
