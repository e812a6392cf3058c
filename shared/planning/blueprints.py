"""A pool's new nodes, with every label settled that the catalog does not decide.

A pool may leave a label of its own open (`team In [a, b]`, `team Exists`). Each choice of values that some pod calls
for is one blueprint, so that nothing later has to reason about open labels.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from shared.model.meta import Labels
from shared.model.selectors import Requirement, all_met, compares
from shared.planning.columns import Amounts, Mask
from shared.planning.market import Market
from shared.planning.problem import PoolState
from shared.planning.rules import NodeRules, Term, as_requirements, matchable_labels, unaliased

_UNNAMED = "(a new node)"  # no selector can list this, just as none can list the name that the node will get


class Pool:
    """A pool, read against the catalog."""

    def __init__(self, state: PoolState, market: Market) -> None:
        pool, template = state.pool, state.pool.spec.template.spec
        self.state = state
        self.market = market
        self.name = pool.name
        self.weight = pool.spec.weight or 0
        self.taints = template.taints or ()
        self.headroom = market.headroom(state)  # shrinks as nodes are planned

        catalog_keys = market.columns.keys
        pinned = (each for each in as_requirements(pool.node_labels) if each.key in catalog_keys)
        self.requirements = (*map(unaliased, template.requirements), *pinned)
        self.offerings = market.columns.meeting(self.requirements)
        self.min_values: dict[str, int] = {}
        for each in self.requirements:
            if each.min_values and each.min_values > self.min_values.get(each.key, 1):
                self.min_values[each.key] = each.min_values

        self._fixed = matchable_labels(_UNNAMED, pool.node_labels, starting=True)
        self._own = [each for each in self.requirements if each.key not in catalog_keys]
        self._open_keys = sorted({each.key for each in self._own} - self._fixed.keys())
        self._blueprints: dict[tuple[tuple[str, str], ...], Blueprint] = {}

    def unmet(self, term: Term = ()) -> list[Requirement]:
        """The requirements, of the term and the pool, that no choice of the pool's own labels can meet."""
        labels = self._fixed | self._choose(term)
        ours = (each for each in (*term, *self._own) if each.key not in self.market.columns.keys)
        return [each for each in ours if not each.allows(labels.get(each.key))]

    def blueprints_for(self, rules: NodeRules) -> list["Blueprint"]:
        found = []
        for chosen in (self._choose(term) for term in rules.terms if not self.unmet(term)):
            key = tuple(chosen.items())
            if key not in self._blueprints:
                self._blueprints[key] = Blueprint(self, chosen, self._fixed | chosen)
            found.append(self._blueprints[key])
        return found

    def _choose(self, term: Term) -> Labels:
        """Where the term cannot be met, the pool's own choice stands, so that `unmet` blames the term."""
        chosen = {}
        for key in self._open_keys:
            own = [each for each in self._own if each.key == key]
            both = own + [each for each in term if each.key == key]
            value = next(_values_meeting(both), next(_values_meeting(own), None))
            if value is not None:
                chosen[key] = value
        return chosen


class Blueprint:
    def __init__(self, pool: Pool, chosen_labels: Labels, labels: Labels) -> None:
        self.pool = pool
        self.chosen_labels = chosen_labels
        self._labels = labels
        self._columns = pool.market.columns
        self._selected: dict[tuple[Term, ...], Mask] = {}
        self._nothing = np.zeros(len(self._columns), np.bool_)

    def selected_by(self, rules: NodeRules) -> Mask:
        """The offerings whose nodes would match the selector and node affinity."""
        if rules.terms not in self._selected:
            selected = self._nothing
            for term in rules.terms:
                if all_met((each for each in term if each.key not in self._columns.keys), self._labels):
                    selected = selected | self._columns.meeting(term)
            self._selected[rules.terms] = selected
        return self._selected[rules.terms]

    @cached_property
    def room(self) -> Amounts:
        """What is left for pods beside the daemons, by resource and offering."""
        market = self.pool.market
        room = market.allocatable.copy()
        for rules, requests in zip(market.daemon_rules, market.daemon_requests, strict=True):
            if not rules.untolerated(self.pool.taints):
                room -= requests[:, None] * self.selected_by(rules)
        return room

    def holding(self, load: Amounts) -> Mask:
        return np.asarray((self.room >= load[:, None]).all(axis=0))


def _values_meeting(requirements: Sequence[Requirement]) -> Iterator[str | None]:
    """No label if that will do, else a listed value, else the least whole number that is allowed."""
    named = [value for each in requirements for value in each.values]
    lower_bounds = (value for each in requirements if each.operator in ("Gt", "Gte") for value in each.values)
    least = max([0, *(int(value) for value in lower_bounds if compares("Gte", value, "0"))])
    listed = (value for each in requirements if each.operator == "In" for value in each.values)
    options = (None, *listed, *map(str, range(least, least + len(named) + 1)))
    return (value for value in options if all(each.allows(value) for each in requirements))
