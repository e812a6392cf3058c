"""What the stages of a claim's start have in common."""

from dataclasses import dataclass, field

from shared.model.karpenter import NodeClaim
from shared.model.meta import Condition, Json


@dataclass(frozen=True)
class Step:
    """How far one stage has come."""

    claim: NodeClaim  # with any metadata that the stage wrote
    condition: Condition
    status: Json = field(default_factory=dict)  # other fields to write with the condition
    retry_after_seconds: float | None = None
    back_off: bool = False

    @property
    def done(self) -> bool:
        return self.condition.status == "True"
