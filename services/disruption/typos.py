"""Warns of a `do-not-disrupt` that is mistyped. It protects all the same, perhaps for longer than was meant."""

from datetime import timedelta

from shared.model import names
from shared.model.cluster import Node
from shared.model.karpenter import NodeClaim
from shared.model.pods import PodRecord
from shared.model.view import ClusterView, Fact
from shared.runtime.effects import Effects
from shared.runtime.kube_events import Notice

_QUIET_TIME = timedelta(hours=1)


def warn_of_typos(view: ClusterView, effects: Effects) -> None:
    def check(fact: Fact) -> None:
        value, is_pod = (fact.annotations or {}).get(names.DO_NOT_DISRUPT, "false"), isinstance(fact, PodRecord)
        if value in ("true", "false") or (isinstance(fact, PodRecord) and fact.protected_for):
            return
        valid = '"true", "false" or a positive duration' if is_pod else '"true" or "false"'
        message = f'{names.DO_NOT_DISRUPT} is {value[:64]!r}, not {valid}, so it counts as "true"'
        effects.notify(fact, Notice("InvalidDoNotDisruptAnnotation", message, warning=True, quiet_for=_QUIET_TIME))

    for kind in (PodRecord, Node, NodeClaim):
        view.observe(kind, check)
