"""The cluster-wide cap as the planner spends it. Amounts are in the order of `CAPPED`."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import msgspec
import numpy as np

from shared.model.policy import CAPPED, MICRO
from shared.model.quantities import Resources, peak, total
from shared.model.selectors import Requirement
from shared.planning.columns import Amounts, Columns, Mask, as_matrix
from shared.planning.problem import CapState
from shared.planning.rules import unaliased


def micro_usd(usd: Amounts | float) -> Amounts:
    """Rounded up, but not for the error of a float."""
    return np.asarray(np.ceil(np.round(np.multiply(usd, MICRO), 3)))


def charges_of(columns: Columns) -> Amounts:
    """By offering: what one such node takes from the cap."""
    return np.column_stack([columns.capacity(CAPPED[:2])[columns.type_of], micro_usd(columns.usd_per_hour)])


def most_charged(requirements: Iterable[Requirement], columns: Columns) -> Resources:
    """What a claim takes until its launch: the most of any offering that it allows, sold out or not."""
    most = charges_of(columns)[columns.meeting(map(unaliased, requirements))].max(axis=0, initial=0)
    return dict(zip(CAPPED, map(int, most), strict=True)) | {"nodes": 1}


def with_claims(cap: CapState, claims: Iterable[Iterable[Requirement]], columns: Columns) -> CapState:
    added = [most_charged(each, columns) for each in claims]
    return msgspec.structs.replace(cap, staying=total([cap.staying, *added]), largest=peak([cap.largest, *added]))


@dataclass(frozen=True, eq=False)
class CapRoom:
    """What is left of the cap.

    Scale-up keeps room to replace the largest node, be it one that it buys itself. Nodes that are being deleted will
    give their room back, so they stand in for it meanwhile: their own pods are what it was kept for.
    """

    state: CapState
    charges: Amounts  # by offering
    left: Amounts
    leaving: Amounts
    largest: Amounts
    keeps_room: bool
    first_node: bool = False  # the next node need not leave room, as the cap is too small for two

    @classmethod
    def of(cls, state: CapState, columns: Columns, *, keeps_room: bool) -> "CapRoom":
        limits = np.array([state.limits.get(name, np.inf) for name in CAPPED], np.float64)
        staying, leaving, largest = as_matrix([state.staying, state.leaving, state.largest], CAPPED)
        return cls(state, charges_of(columns), limits - staying - leaving, leaving, largest, keeps_room)

    def _spendable(self, charge: Amounts) -> Amounts:
        """On nodes of this size. `charge` may hold a row for each of many."""
        kept = np.maximum(np.maximum(self.largest, charge) - self.leaving, 0)
        return np.asarray(np.maximum(self.left - kept * (self.keeps_room and not self.first_node), 0))

    def exceeded_by(self, charge: Amounts) -> Mask:
        return charge > self._spendable(charge)

    @cached_property
    def affordable(self) -> Mask:
        """By offering."""
        return np.asarray(~self.exceeded_by(self.charges).any(axis=1))

    def how_many(self, charges: Amounts) -> Amounts:
        """For each row, in fractions of a node."""
        with np.errstate(divide="ignore", invalid="ignore"):
            most = np.fmin.reduce(self._spendable(charges) / charges, axis=1, initial=1 if self.first_node else np.inf)
        return np.asarray(most)

    def after(self, charge: Amounts) -> "CapRoom":
        return replace(self, left=self.left - charge, largest=np.maximum(self.largest, charge), first_node=False)

    def beyond_share(self, charge: Amounts, claims: int) -> Mask:
        """The offerings that one of that many claims must not allow.

        What is left is shared out among them. One share is kept for pods that come meanwhile, and one for the room
        that a larger node would need.
        """
        allowance = charge + np.floor(self._spendable(self.largest) / (claims + 2))
        return np.asarray((self.charges > allowance).any(axis=1))
