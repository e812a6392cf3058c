"""Finds the PodDisruptionBudgets of a pod without trying them all."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

from shared.model.cluster import PodDisruptionBudget
from shared.model.pods import PodRecord
from shared.model.view import ClusterView
from shared.planning.pod_selectors import PodSelector, SelectorIndex, selector_in


class PdbIndex:
    """For one look at the cluster."""

    def __init__(self, view: ClusterView) -> None:
        self._view = view
        self._of_shape: dict[str, list[PodDisruptionBudget]] = {}

    def covering(self, pod: PodRecord) -> Sequence[PodDisruptionBudget]:
        if (found := self._of_shape.get(pod.shape.fingerprint)) is None:
            budgets, index = self._indexed
            found = self._of_shape[pod.shape.fingerprint] = [
                pdb for each in index.matching(pod.shape) for pdb in budgets[each]
            ]
        return found

    @cached_property
    def _indexed(self) -> tuple[dict[PodSelector, list[PodDisruptionBudget]], SelectorIndex]:
        budgets = defaultdict(list)
        for each in self._view.all(PodDisruptionBudget):
            if each.spec.selector is not None:
                budgets[selector_in(each.metadata.namespace, each.spec.selector)].append(each)
        return budgets, SelectorIndex(budgets)
