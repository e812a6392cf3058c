"""What the API server's admission does with `priorityClassName`."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from shared.manifests.wording import listed
from shared.manifests.workloads import PodSpec, PriorityClass

_BUILT_IN = {"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}


class Priorities:
    def __init__(self, classes: Sequence[PriorityClass]) -> None:
        by_default = min((each.value for each in classes if each.global_default), default=0)
        self._values = _BUILT_IN | {each.name: each.value for each in classes} | {"": by_default}
        self.unknown: set[str] = set()

    def admitted(self, spec: PodSpec) -> PodSpec:
        if spec.priority:
            return spec
        if spec.priority_class_name not in self._values:
            self.unknown.add(spec.priority_class_name)
        return replace(spec, priority=self._values.get(spec.priority_class_name, 0))

    def notes(self) -> Iterator[str]:
        if self.unknown:
            yield f"Not in the input, so taken to have priority 0: PriorityClass {listed(sorted(self.unknown))}."
