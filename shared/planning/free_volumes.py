"""PersistentVolumes that were made in advance, for the claims of a class that has no provisioner."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from shared.model.meta import canonical_json
from shared.model.quantities import Quantities, parse_quantity
from shared.model.selectors import NodeSelector, NodeSelectorTerm, Requirement
from shared.model.storage import PersistentVolume, PersistentVolumeClaim

Reach = tuple[NodeSelector, ...]  # all must hold


@dataclass
class _Stock:
    reach: Reach
    size: int
    takers: set[str] = field(default_factory=set)


class FreeVolumes:
    """kube-scheduler picks the volume along with the node, so a claim reaches wherever any suitable one does."""

    def __init__(self, volumes: Iterable[PersistentVolume]) -> None:
        self._by_claim: defaultdict[str, list[PersistentVolume]] = defaultdict(list)  # "" for the unclaimed
        for each in volumes:
            if not each.deleting:
                held = each.spec.claim_ref
                self._by_claim[f"{held.namespace}/{held.name}" if held else ""].append(each)
        self._stocks: dict[tuple[str, bytes], _Stock] = {}  # by what claims ask for

    def take(self, claim: PersistentVolumeClaim) -> Reach | None:
        """None if no volume suits it, or alike claims have taken them all. Raises `ValueError` for a bad size."""
        if kept := [each for each in self._by_claim.get(claim.key, ()) if _holds(each, claim)]:
            return _reach_of_any(kept)
        asked = (claim.class_name, canonical_json(claim.spec))
        if asked not in self._stocks:
            suitable = [each for each in self._by_claim[""] if _holds(each, claim) and _matches(each, claim)]
            self._stocks[asked] = _Stock(_reach_of_any(suitable), len(suitable))
        stock = self._stocks[asked]
        if len(stock.takers) < stock.size:
            stock.takers.add(claim.key)
        return stock.reach if claim.key in stock.takers else None


def _holds(volume: PersistentVolume, claim: PersistentVolumeClaim) -> bool:
    alike = (volume.class_name, volume.spec.volume_mode) == (claim.class_name, claim.spec.volume_mode)
    return alike and _bytes(volume.spec.capacity) >= _bytes(claim.spec.resources.requests)


def _matches(volume: PersistentVolume, claim: PersistentVolumeClaim) -> bool:
    return claim.spec.selector.matches(volume.labels) and set(claim.spec.access_modes) <= set(volume.spec.access_modes)


def _bytes(quantities: Quantities) -> int:
    return parse_quantity(quantities.get("storage", 0))


def _reach_of_any(volumes: Sequence[PersistentVolume]) -> Reach:
    """Terms that only list values of one key are joined, so that thousands of local disks make one term."""
    listed: defaultdict[str, set[str]] = defaultdict(set)
    others: set[NodeSelectorTerm] = set()
    for volume in volumes:
        if (place := volume.spec.node_affinity.required) is None:
            return ()
        for term in place.node_selector_terms:
            match term:
                case NodeSelectorTerm((Requirement(key, "In", values),), ()):
                    listed[key].update(values)
                case _:
                    others.add(term)
    joined = (NodeSelectorTerm((Requirement(key, "In", tuple(sorted(values))),)) for key, values in listed.items())
    return (NodeSelector(tuple(sorted((*joined, *others), key=canonical_json))),)
