"""Whether a pool's nodes manage to join, judged by its last four attempts."""

from collections import deque

from shared.model import conditions
from shared.model.karpenter import NodePool
from shared.model.meta import Condition

_WINDOW = 4
_UNHEALTHY_FAILURES = 2
_TYPE = conditions.NODE_REGISTRATION_HEALTHY


class RegistrationHealth:
    def __init__(self, pool: NodePool) -> None:
        """Picks up from the pool's status, as after a restart."""
        stored = pool.status.condition(_TYPE)
        self.condition: Condition = stored or conditions.unknown(_TYPE)
        self._generations = (stored.observed_generation if stored else 0, pool.status.node_class_observed_generation)
        known = {"True": [True], "False": [False] * _UNHEALTHY_FAILURES}.get(self.condition.status, [])
        self._successes = deque(known, maxlen=_WINDOW)

    def observe_generations(self, pool_generation: int, class_generation: int) -> None:
        """An edit of the pool or of its class may have mended, or broken, the launches."""
        if (pool_generation, class_generation) != self._generations:
            self._generations = (pool_generation, class_generation)
            self._successes.clear()
            self.condition = conditions.unknown(_TYPE)

    def note(self, failure: tuple[str, str] | None) -> None:
        """`failure` is a reason and a message, or None for a node that registered."""
        self._successes.append(failure is None)
        unhealthy = self._successes.count(False) >= _UNHEALTHY_FAILURES
        if failure and unhealthy:
            self.condition = conditions.false(_TYPE, *failure)
        elif not failure and not unhealthy:
            self.condition = conditions.true(_TYPE)
