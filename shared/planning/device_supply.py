"""Turns selections of devices into counted resources, which the planner packs like any other.

Each selection is a resource. Those that can pick the same device form a family, and draw on one more resource: the
fewest free devices that any of them has on the node. So they fit whichever devices kube-scheduler picks, and nothing is
lost on a node whose devices are alike.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from shared.model.devices import Device, DeviceAsk, DeviceErrorCode, Selection
from shared.model.quantities import Resources
from shared.planning.device_inputs import MOST_DEVICES
from shared.planning.device_selectors import verdict

DEVICES = "devices: "  # starts the name of each such resource, which ends with words for a refusal
_WHOLE = 1024  # a claim for all devices takes this much of its family's turns, and any other claim takes one


class DeviceSupply:
    def __init__(self, asks: Iterable[DeviceAsk], devices: Collection[Device]) -> None:
        """`devices` are all that there are, or could be."""
        self._least: dict[Selection, int] = {}
        for ask in sorted(asks, key=lambda ask: (ask.selection, ask.count)):
            self._least.setdefault(ask.selection, ask.count)
        self._picked: dict[Selection, set[Device]] = {}
        self._failures: dict[Selection, dict[Device, str]] = {}
        for selection in self._least:
            verdicts = {device: verdict(selection.expressions, device) for device in devices}
            self._picked[selection] = {device for device, result in verdicts.items() if result is True}
            self._failures[selection] = {device: why for device, why in verdicts.items() if isinstance(why, str)}
        self._names = {each: f"{DEVICES}{index}: {_described(each)}" for index, each in enumerate(self._least)}
        self._families = [family for family in self._overlapping() if len(family) > 1]

    def error(self, selection: Selection) -> tuple[DeviceErrorCode, str] | None:
        """Why nothing could be counted on for it, unless that is just for want of such devices."""
        picked, about = self._picked[selection], f"DeviceClass {selection.device_class}"
        if any(not each.unplannable for each in picked):
            return None
        if picked:
            what = min(each.unplannable for each in picked)
            return "unsupported_device_claim", f"the devices of {about} are {what}, which Joiner cannot plan for"
        if failures := self._failures[selection]:
            return "device_claim", f"no known device of {about} can be selected: {min(failures.values())}"
        return None

    def requests(self, asks: Iterable[DeviceAsk]) -> Resources:
        amounts: Counter[str] = Counter()
        for ask in asks:
            amounts[self._names[ask.selection]] += ask.count
            for family in (each for each in self._families if ask.selection in each):
                shared, turns = self._family_names(family)
                amounts[shared] += 0 if ask.selection.takes_all else ask.count
                if any(each.takes_all for each in family):
                    amounts[turns] += _WHOLE if ask.selection.takes_all else 1
        return dict(+amounts)

    def amounts(self, free: Sequence[Device], taken: Sequence[Device] = ()) -> Resources:
        """Of one node."""
        counts = {each: self._count(each, free, taken) for each in self._least}
        amounts = {self._names[each]: count for each, count in counts.items()}
        for family in self._families:
            shared, turns = self._family_names(family)
            served = (counts[each] for each in family if not each.takes_all and counts[each] >= self._least[each])
            amounts |= {shared: min(served, default=0), turns: _WHOLE}
        return amounts

    def drivers(self, asks: Iterable[DeviceAsk], devices: Sequence[Device]) -> set[str]:
        return {device.driver for ask in asks for device in self._picked[ask.selection].intersection(devices)}

    def _count(self, selection: Selection, free: Sequence[Device], taken: Sequence[Device]) -> int:
        if not self._failures[selection].keys().isdisjoint(free):  # kube-scheduler gives up at the first failure
            return 0
        picked = [each for each in free if each in self._picked[selection]]
        usable = sum(not each.unplannable for each in picked)
        if selection.takes_all:
            return int(0 < usable == len(picked) <= MOST_DEVICES and self._picked[selection].isdisjoint(taken))
        return usable

    def _overlapping(self) -> list[list[Selection]]:
        families: list[list[Selection]] = []
        for selection, picked in self._picked.items():
            joined = [each for each in families if any(not picked.isdisjoint(self._picked[one]) for one in each)]
            families = [each for each in families if each not in joined]
            families.append([*(one for each in joined for one in each), selection])
        return families

    def _family_names(self, family: Sequence[Selection]) -> tuple[str, str]:
        index, about = self._families.index(list(family)), f"DeviceClass {family[0].device_class}"
        return (
            f"{DEVICES}family {index}: of {about} that other claims could take too",
            f"{DEVICES}turns {index}: of {about} beside a claim for all of them",
        )


def _described(selection: Selection) -> str:
    return f"of DeviceClass {selection.device_class} that its claim selects"


def shortage_of(resource: str, asked: int, most: int) -> str:
    known = f"has more than {most} to spare" if most else "is known to have any to spare"
    what = resource.split(": ", 2)[2]
    return f"the pod needs {asked} of the devices {what}, and no instance type that it could use {known}"
