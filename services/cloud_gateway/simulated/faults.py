"""Faults on demand. They are annotations, so `kubectl annotate` turns them on and off."""

from dataclasses import dataclass
from datetime import timedelta
from fnmatch import fnmatchcase

from shared.model.catalog import OfferingKey
from shared.model.durations import parse_duration
from shared.model.karpenter import KWOKNodeClass
from shared.runtime.cloud import CloudError

# On a KWOKNodeClass:
SOLD_OUT = "joiner.sh/simulate-sold-out"  # patterns of type/zone/capacity-type, with commas
LAUNCH_ERROR = "joiner.sh/simulate-launch-error"
NEVER_JOIN = "joiner.sh/simulate-never-join"
SLOW_BOOT = "joiner.sh/simulate-slow-boot"  # how long a new Node stays NotReady
PENDING_HOOK = "joiner.sh/simulate-pending-hook"
# On a Node:
INTERRUPTION = "joiner.sh/simulate-interruption"  # the notice that it gets
POWER_LOSS = "joiner.sh/simulate-power-loss"
# On a Pod:
SLOW_STOP = "joiner.sh/simulate-slow-stop"  # it takes its whole grace period to end


@dataclass(frozen=True)
class ClassBehaviour:
    sold_out_patterns: tuple[str, ...]
    launch_error: str
    never_joins: bool
    registration_delay: timedelta
    boot_time: timedelta

    @classmethod
    def of(cls, node_class: KWOKNodeClass) -> "ClassBehaviour":
        notes = node_class.annotations
        try:
            return cls(
                sold_out_patterns=tuple(filter(None, map(str.strip, notes.get(SOLD_OUT, "").split(",")))),
                launch_error=notes.get(LAUNCH_ERROR, ""),
                never_joins=notes.get(NEVER_JOIN) == "true",
                registration_delay=parse_duration(node_class.spec.node_registration_delay or "0"),
                boot_time=parse_duration(notes.get(SLOW_BOOT, "0")),
            )
        except ValueError as error:
            raise CloudError("failed", f"KWOKNodeClass {node_class.name}: {error}", "InvalidNodeClass") from error

    def is_sold_out(self, offering: OfferingKey) -> bool:
        """Parts that a pattern leaves out match anything."""
        return any(all(map(fnmatchcase, offering, pattern.split("/"))) for pattern in self.sold_out_patterns)
