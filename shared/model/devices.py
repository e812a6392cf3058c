"""Devices, and what pods ask of them, as the planner sees both."""

from typing import Literal

from shared.model.dra import Attribute, ListedDevice
from shared.model.meta import Value
from shared.model.selectors import NodeSelector

DeviceErrorCode = Literal["device_claim", "unsupported_device_claim"]


class Device(Value, frozen=True, cache_hash=True):
    """All that a selector can see of one."""

    driver: str
    attributes: tuple[tuple[str, Attribute], ...] = ()
    capacity: tuple[tuple[str, str], ...] = ()
    shareable: bool = False
    unplannable: str = ""  # what it is, if Joiner cannot count on it


def device_of(driver: str, listed: ListedDevice, *, on_one_node: bool = True) -> Device:
    oddities = {
        "not tied to one node by spec.nodeName": not on_one_node,
        "shared by capacity (allowMultipleAllocations)": listed.allow_multiple_allocations,
        "partitions (consumesCounters)": listed.consumes_counters,
        "tainted": any(each.effect in ("NoSchedule", "NoExecute") for each in listed.taints),
    }
    return Device(
        driver,
        tuple(sorted(listed.attributes.items())),
        tuple((name, str(each.value)) for name, each in sorted(listed.capacity.items())),
        listed.allow_multiple_allocations,
        next((what for what, found in oddities.items() if found), ""),
    )


class Selection(Value, frozen=True, order=True):
    device_class: str
    expressions: tuple[str, ...]  # the class's, then the request's
    takes_all: bool = False


class DeviceAsk(Value, frozen=True):
    selection: Selection
    count: int = 1


class DeviceNeeds(Value, frozen=True):
    """What the resource claims of one pod ask of its node."""

    asks: tuple[DeviceAsk, ...] = ()  # by claims that are yet to be allocated
    reach: tuple[NodeSelector, ...] = ()  # by those that are allocated; all must hold
    shared: tuple[str, ...] = ()  # the claims behind `asks`, if other waiting pods have them too
    error: tuple[DeviceErrorCode, str] | None = None  # why no node would help


class NodeDevices(Value, frozen=True):
    free: tuple[Device, ...] = ()
    taken: tuple[Device, ...] = ()
    awaited: tuple[DeviceAsk, ...] = ()  # by pods that count as being on the node, but have been allocated nothing yet
