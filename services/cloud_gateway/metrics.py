"""Karpenter's metrics of its cloud provider."""

import asyncio
from collections.abc import Iterable, Iterator

from prometheus_client import Counter, Histogram

from services.cloud_gateway.provider import Provider
from shared.model.catalog import Catalog, OfferingKey
from shared.runtime.cloud import CloudError, CloudErrorKind
from shared.runtime.exposition import Gauges, labels

_PREFIX, _LABELS = "karpenter_cloudprovider", ["controller", "method", "provider"]
_METHODS = {"launch": "Create", "terminate": "Delete", "exists": "Get", "list": "List", "market": "GetInstanceTypes"}
_ERROR_NAMES = {"insufficient_capacity": "InsufficientCapacityError", "nodeclass_not_ready": "NodeClassNotReadyError"}
_CATALOG_PATIENCE_SECONDS = 2

_DURATION = Histogram(f"{_PREFIX}_duration_seconds", "Time in calls to the cloud", _LABELS)
_ERRORS = Counter(f"{_PREFIX}_errors_total", "Calls to the cloud that failed", [*_LABELS, "error"])


def duration_of(caller: str, operation: str, provider: Provider) -> Histogram:
    return _DURATION.labels(caller, _METHODS.get(operation, operation), provider.name)


def count_error(caller: str, operation: str, provider: Provider, kind: CloudErrorKind) -> None:
    _ERRORS.labels(caller, _METHODS.get(operation, operation), provider.name, _ERROR_NAMES.get(kind, "")).inc()


async def catalog_gauges(provider: Provider) -> Iterable[Gauges]:
    try:
        async with asyncio.timeout(_CATALOG_PATIENCE_SECONDS):
            catalog, sold_out = await provider.catalog(), set(await provider.sold_out())
    except (CloudError, TimeoutError):  # it has yet to be read
        catalog, sold_out = Catalog(()), set()
    types, name = (
        [(labels(instance_type=each.name), each.capacity) for each in catalog.types],
        f"{_PREFIX}_instance_type",
    )
    available = ((text, int(key not in sold_out)) for text, key, _ in _offerings(catalog))
    prices = ((text, price) for text, _, price in _offerings(catalog))
    return (
        Gauges(f"{name}_cpu_cores", "Its capacity", ((text, size.get("cpu", 0) / 1000) for text, size in types)),
        Gauges(f"{name}_memory_bytes", "Its capacity", ((text, size.get("memory", 0)) for text, size in types)),
        Gauges(f"{name}_offering_available", "0 while it is sold out", available),
        Gauges(f"{name}_offering_price_estimate", "USD an hour", prices),
    )


def _offerings(catalog: Catalog) -> Iterator[tuple[str, OfferingKey, float]]:
    for each in catalog.types:
        prices = {(offer.zone, offer.capacity_type): offer.usd_per_hour for offer in each.offerings}  # one series each
        for (zone, kind), price in prices.items():
            yield labels(instance_type=each.name, capacity_type=kind, zone=zone), (each.name, zone, kind), price
