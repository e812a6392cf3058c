"""Faults on demand. They are annotations, so `kubectl annotate` turns them on and off."""

from dataclasses import dataclass
from datetime import timedelta
from fnmatch import fnmatchcase

from shared.model.catalog import OfferingKey
from shared.model.durations import parse_duration
from shared.model.karpenter import KWOKNodeClass
from shared.model.quantities import Resources, parse_resources
from shared.runtime.cloud import CloudError

# On a KWOKNodeClass:
SOLD_OUT = "joiner.sh/simulate-sold-out"  # patterns of type/zone/capacity-type, with commas
LAUNCH_ERROR = "joiner.sh/simulate-launch-error"
SLOW_LAUNCH = "joiner.sh/simulate-slow-launch"  # how late the answer comes, though the machine is made at once
NEVER_JOIN = "joiner.sh/simulate-never-join"
SLOW_BOOT = "joiner.sh/simulate-slow-boot"  # how long a new Node stays NotReady
SHORTFALL = "joiner.sh/simulate-shortfall"  # what a new Node lacks of the catalog's size: resource=amount, with commas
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
    answer_delay: timedelta
    never_joins: bool
    registration_delay: timedelta
    boot_time: timedelta
    shortfall: Resources

    @classmethod
    def of(cls, node_class: KWOKNodeClass) -> "ClassBehaviour":
        notes = node_class.annotations
        try:
            return cls(
                sold_out_patterns=_items(notes.get(SOLD_OUT, "")),
                launch_error=notes.get(LAUNCH_ERROR, ""),
                answer_delay=parse_duration(notes.get(SLOW_LAUNCH, "0")),
                never_joins=notes.get(NEVER_JOIN) == "true",
                registration_delay=parse_duration(node_class.spec.node_registration_delay or "0"),
                boot_time=parse_duration(notes.get(SLOW_BOOT, "0")),
                shortfall=_amounts(notes.get(SHORTFALL, "")),
            )
        except ValueError as error:
            raise CloudError("failed", f"KWOKNodeClass {node_class.name}: {error}", "InvalidNodeClass") from error

    def is_sold_out(self, offering: OfferingKey) -> bool:
        """Parts that a pattern leaves out match anything."""
        return any(all(map(fnmatchcase, offering, pattern.split("/"))) for pattern in self.sold_out_patterns)


def _items(listed: str) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, listed.split(","))))


def _amounts(listed: str) -> Resources:
    pairs = (item.partition("=") for item in _items(listed))
    try:
        return parse_resources({name: amount for name, _, amount in pairs})
    except ValueError as error:
        raise ValueError(f"{SHORTFALL} takes resource=amount, with commas: {error}") from error
