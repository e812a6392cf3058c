"""The offerings that a claim may leave to the cloud's choice.

A claim lists types, zones and capacity types apart, and the cloud may combine them as it likes. So every combination
that exists has to suit the pods, even one that is sold out just now.
"""

from dataclasses import dataclass, replace

import numpy as np

from shared.planning.blueprints import Blueprint
from shared.planning.columns import Amounts, Columns, Mask
from shared.planning.market import Budget
from shared.planning.rules import NodeRules

MAX_LISTED_TYPES = 600
_MOST_OFFERINGS_TRIED = 128


@dataclass(frozen=True, eq=False)
class Cargo:
    """What the pods of a new node ask of it, and an offering that is known to suit them."""

    blueprint: Blueprint
    offering: int
    load: Amounts
    rules: frozenset[NodeRules]
    pinned: frozenset[str]  # labels that topology rules were planned on, so that the cloud may not vary them


@dataclass(frozen=True)
class Alternatives:
    places: dict[str, Mask]  # for each label that varies within a type, which of its values the claim allows
    offerings: Mask  # those on sale, within `places`, of the types that suit the pods wherever they are launched


def alternatives_for(cargo: Cargo, barred: Mask | None = None) -> Alternatives:
    pool = cargo.blueprint.pool
    market, columns = pool.market, pool.market.columns
    suitable = _suitable(cargo) if barred is None else _suitable(cargo) & ~barred
    unsuitable = pool.offerings & ~suitable
    usable = suitable & market.on_sale

    places = _widest_places(columns, cargo.offering, usable, unsuitable)
    inside = np.logical_and.reduce([allowed[columns.label(key).codes] for key, allowed in places.items()])
    return Alternatives(places, usable & inside & ~columns.types_of(unsuitable & inside)[columns.type_of])


def _suitable(cargo: Cargo) -> Mask:
    blueprint, columns = cargo.blueprint, cargo.blueprint.pool.market.columns
    suitable = blueprint.pool.offerings & blueprint.holding(cargo.load)
    for rules in cargo.rules:
        selected = blueprint.selected_by(rules)
        suitable &= selected if selected[cargo.offering] else blueprint.selected_by(rules.without_needed_daemons)
    for key in cargo.pinned & columns.keys:
        suitable &= columns.label(key).codes == columns.label(key).codes[cargo.offering]
    # A reservation's slots are counted, so only a claim that was given one may draw on it.
    suitable &= np.arange(len(columns)) == cargo.offering if columns.reserved[cargo.offering] else ~columns.reserved
    return suitable


def _widest_places(columns: Columns, offering: int, usable: Mask, unsuitable: Mask) -> dict[str, Mask]:
    """Grows outward from one offering, value by value, for as long as its own type stays suitable throughout."""
    labels = {key: columns.label(key) for key in columns.offering_keys}
    places = {key: np.arange(len(label.values)) == label.codes[offering] for key, label in labels.items()}
    traps = np.flatnonzero(unsuitable & (columns.type_of == columns.type_of[offering])).tolist()
    for key, label in labels.items():
        for code in np.flatnonzero(np.bincount(label.codes[usable])).tolist():
            places[key][code] = True
            if any(all(places[name][each.codes[trap]] for name, each in labels.items()) for trap in traps):
                places[key][code] = False
    return places


def with_enough_types(cargo: Cargo, budget: Budget) -> tuple[Cargo, tuple[int, ...]] | None:
    """The cargo and the types that its claim cannot do without, or None if the pool's `minValues` cannot be met.

    The cargo moves to a dearer offering if its own would narrow the claim too far.
    """
    pool = cargo.blueprint.pool
    columns = pool.market.columns
    if not pool.min_values:
        return cargo, (int(columns.type_of[cargo.offering]),)

    affordable, over_cap = budget.affordable(pool.market, pool.name), np.zeros(len(columns), np.bool_)
    if budget.cap:  # the claim may have to allow such a type wherever the pool does
        over_cap = columns.types_of(pool.offerings & ~budget.cap.affordable)[columns.type_of]
        affordable &= ~over_cap
    usable = _suitable(cargo) & pool.market.on_sale & affordable
    if not _essential_types(cargo, usable):
        return None
    for offering in (cargo.offering, *np.flatnonzero(usable)[:_MOST_OFFERINGS_TRIED].tolist()):
        moved = replace(cargo, offering=offering)
        if over_cap[offering]:
            continue
        if essential := _essential_types(moved, alternatives_for(moved).offerings & affordable):
            return moved, essential
    return None


def _essential_types(cargo: Cargo, offerings: Mask) -> tuple[int, ...]:
    """The cargo's own type, and the cheapest others that bring enough values. Empty if there are too few."""
    pool = cargo.blueprint.pool
    columns = pool.market.columns
    essential = [int(columns.type_of[cargo.offering])]
    for key, wanted in pool.min_values.items():
        label = columns.label(key)
        unseen = np.array([value is not None for value in label.values])
        labelled = int(unseen.sum())
        unseen[label.codes[offerings & np.isin(columns.type_of, essential)]] = False
        while labelled - unseen.sum() < wanted:
            adding = offerings & unseen[label.codes]
            if not adding.any():
                return ()
            essential.append(int(columns.type_of[adding.argmax()]))
            unseen[label.codes[offerings & (columns.type_of == essential[-1])]] = False
    return tuple(essential)
