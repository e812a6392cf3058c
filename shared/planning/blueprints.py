"""A pool's new nodes, with every label settled that the catalog does not decide.

A pool may leave a label of its own open (`team In [a, b]`, `team Exists`). Each choice of values that some pod calls
for is one blueprint, so that nothing later has to reason about open labels.
"""

from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from itertools import islice, product

import numpy as np

from shared.model.meta import Labels
from shared.model.selectors import Requirement, all_met, compares
from shared.planning.board import Site
from shared.planning.columns import Amounts, LabelColumn, Mask
from shared.planning.market import Market
from shared.planning.problem import PoolState
from shared.planning.rules import UNNAMED, NodeRules, Term, as_requirements, matchable_labels, unaliased

_MOST_BLUEPRINTS = 512  # for one term of one pod


class Pool:
    """A pool, read against the catalog."""

    def __init__(self, state: PoolState, market: Market) -> None:
        pool, template = state.pool, state.pool.spec.template.spec
        self.state = state
        self.market = market = market.of_pool(pool.name, pool.node_class_ref.name)
        self.name = pool.name
        self.weight = pool.spec.weight or 0
        self.taints = template.taints or ()
        self.allocatable = market.allocatable(state.observed)  # by resource and offering

        catalog_keys = market.columns.keys
        pinned = (each for each in as_requirements(pool.node_labels) if each.key in catalog_keys)
        self.requirements = (*map(unaliased, template.requirements), *pinned)
        self.offerings = market.columns.meeting(self.requirements) & market.columns.launchable
        self.min_values: dict[str, int] = {}
        for each in self.requirements:
            if each.min_values and each.min_values > self.min_values.get(each.key, 1):
                self.min_values[each.key] = each.min_values

        self._fixed = matchable_labels(UNNAMED, pool.node_labels, starting=True)
        self._own = [each for each in self.requirements if each.key not in catalog_keys]
        self._open_keys = sorted({each.key for each in self._own} - self._fixed.keys())
        self._blueprints: dict[tuple[tuple[str, str], ...], Blueprint] = {}
        self._found: dict[tuple[tuple[Term, ...], tuple[str, ...]], list[Blueprint]] = {}

    def unmet(self, term: Term = ()) -> list[Requirement]:
        """The requirements, of the term and the pool, that no choice of the pool's own labels can meet."""
        labels = self._fixed | self._choose(term)
        ours = (each for each in (*term, *self._own) if each.key not in self.market.columns.keys)
        return [each for each in ours if not each.allows(labels.get(each.key))]

    def blueprints_for(self, rules: NodeRules, topology_keys: Collection[str] = ()) -> list["Blueprint"]:
        """One for each term that can be met and, where an open label is a topology key, for each of its values."""
        varied = tuple(key for key in self._open_keys if key in topology_keys)
        if (rules.terms, varied) not in self._found:
            choices = (choice for term in rules.terms if not self.unmet(term) for choice in self._vary(term, varied))
            self._found[rules.terms, varied] = list(dict.fromkeys(map(self._blueprint, choices)))
        return self._found[rules.terms, varied]

    def blueprints_in_use(self, rules: NodeRules) -> list["Blueprint"]:
        """Those for these rules, and all that were asked for before."""
        return list(dict.fromkeys([*self.blueprints_for(rules), *self._blueprints.values()]))

    def _blueprint(self, chosen: Labels) -> "Blueprint":
        key = tuple(sorted(chosen.items()))
        if key not in self._blueprints:
            self._blueprints[key] = Blueprint(self, chosen, self._fixed | chosen)
        return self._blueprints[key]

    def _vary(self, term: Term, keys: Sequence[str]) -> Iterator[Labels]:
        chosen, options = self._choose(term), []
        for key in keys:
            both = [each for each in (*self._own, *term) if each.key == key]
            listed = dict.fromkeys(value for each in both if each.operator == "In" for value in each.values)
            options.append([{key: value} for value in listed if all(each.allows(value) for each in both)] or [{}])
        for labels in islice(product(*options), _MOST_BLUEPRINTS):
            yield chosen | {key: value for label in labels for key, value in label.items()}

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
        self._matching: dict[tuple[Term, ...], Mask] = {}
        self._sites: dict[int, Site] = {}
        self._nothing = np.zeros(len(self._columns), np.bool_)

    def matching(self, rules: NodeRules) -> Mask:
        """The offerings whose nodes would match the selector and node affinity."""
        if rules.terms not in self._matching:
            matching = self._nothing
            for term in rules.terms:
                if all_met((each for each in term if each.key not in self._columns.keys), self._labels):
                    matching = matching | self._columns.meeting(term)
            self._matching[rules.terms] = matching
        return self._matching[rules.terms]

    def selected_by(self, rules: NodeRules) -> Mask:
        """Those that match, and whose daemons suit the pod too."""
        selected = self.matching(rules)
        if rules.beside_daemons:
            selected = selected & self.daemons[sorted(rules.beside_daemons)].any(axis=0)
        if rules.apart_from_daemons:
            selected = selected & ~self.daemons[sorted(rules.apart_from_daemons)].any(axis=0)
        return selected

    @cached_property
    def room(self) -> Amounts:
        """What is left for pods beside the daemons, by resource and offering."""
        room = np.asarray(self.pool.allocatable - self.pool.market.daemon_requests.T @ self.daemons)
        for row in self.pool.market.device_rows:  # a daemon that finds no device stays pending, and bars no other pod
            room[row] = np.maximum(room[row], 0)
        return room

    def holding(self, load: Amounts) -> Mask:
        return np.asarray((self.room >= load[:, None]).all(axis=0))

    def label(self, key: str) -> LabelColumn:
        """By offering."""
        if key in self._columns.keys:
            return self._columns.label(key)
        value = self._labels.get(key)
        return LabelColumn((None, value), np.full(len(self._columns), value is not None, np.intp))

    def site(self, offering: int) -> Site:
        if offering not in self._sites:
            columns, daemons = self._columns, np.flatnonzero(self.daemons[:, offering]).tolist()
            own = columns.types[columns.type_of[offering]].node_labels(columns.offerings[offering])
            feeds = tuple(tally for daemon in daemons for tally in self.pool.market.daemon_feeds[daemon])
            amounts = self.pool.allocatable[:, offering], self.room[:, offering]
            self._sites[offering] = Site({**self._labels, **own}, self.pool.taints, *amounts, feeds)
        return self._sites[offering]

    @cached_property
    def daemons(self) -> Mask:
        """Whether each daemon would run on each offering."""
        daemons = self.pool.market.daemon_rules
        runs = [self._nothing if rules.untolerated(self.pool.taints) else self.matching(rules) for rules in daemons]
        return np.array(runs, np.bool_).reshape(len(daemons), len(self._columns))


def _values_meeting(requirements: Sequence[Requirement]) -> Iterator[str | None]:
    """No label if that will do, else a listed value, else the least whole number that is allowed."""
    named = [value for each in requirements for value in each.values]
    lower_bounds = (value for each in requirements if each.operator in ("Gt", "Gte") for value in each.values)
    least = max([0, *(int(value) for value in lower_bounds if compares("Gte", value, "0"))])
    listed = (value for each in requirements if each.operator == "In" for value in each.values)
    options = (None, *listed, *map(str, range(least, least + len(named) + 1)))
    return (value for value in options if all(each.allows(value) for each in requirements))
