"""Karpenter's metrics of its cloud provider."""

import asyncio
from collections.abc import Iterable, Iterator

from prometheus_client import Counter, Histogram

from services.cloud_gateway.provider import Provider
from shared.model.catalog import Catalog, OfferingKey
from shared.runtime.cloud import CloudError, CloudErrorKind
from shared.runtime.exposition import DURATION_BUCKETS, Gauges, labels

_PREFIX, _LABELS = "karpenter_cloudprovider", ["controller", "method", "provider"]
_METHODS = {"launch": "Create", "terminate": "Delete", "exists": "Get", "list": "List", "market": "GetInstanceTypes"}
_ERROR_NAMES = {"insufficient_capacity": "InsufficientCapacityError", "nodeclass_not_ready": "NodeClassNotReadyError"}
_CATALOG_PATIENCE_SECONDS = 2

_DURATION = Histogram(f"{_PREFIX}_duration_seconds", "Time in calls to the cloud", _LABELS)
_ERRORS = Counter(f"{_PREFIX}_errors_total", "Calls to the cloud that failed", [*_LABELS, "error"])

# Only AWS moves these.
MESSAGES_RECEIVED = Counter("karpenter_interruption_received_messages_total", "From the queue", ["message_type"])
MESSAGES_DELETED = Counter("karpenter_interruption_deleted_messages_total", "Messages that were handled and deleted")
MESSAGE_DELAY = Histogram(
    "karpenter_interruption_message_queue_duration_seconds", "From an event until it was read", buckets=DURATION_BUCKETS
)
LAUNCH_FAILURES = Counter(
    f"{_PREFIX}_instance_launch_failures_total", "By EC2's error code", ["zone", "zone_id", "capacity_type", "reason"]
)
TERMINATION_FAILURES = Counter(f"{_PREFIX}_instance_termination_failures_total", "That EC2 refused", ["zone"])
UNHEALTHY_STATUSES = Counter(
    "karpenter_interruption_instance_status_unhealthy_total", "Instances that a status check reported", ["category"]
)
BATCH_TIME = Histogram(
    f"{_PREFIX}_batcher_batch_time_seconds", "How long a batch was open", ["batcher"], buckets=DURATION_BUCKETS
)
BATCH_SIZE = Histogram(
    f"{_PREFIX}_batcher_batch_size", "Requests in a batch", ["batcher"], buckets=(1, 2, 5, 10, 25, 50, 100, 200, 500)
)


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
