"""The connection to NATS."""

import contextlib
from collections.abc import AsyncIterator

import nats
import structlog
from nats.aio.client import Client
from prometheus_client import Counter

from shared.runtime import nats_client

Bus = Client
# What a call on the bus raises when NATS or the other side is away.
BUS_ERRORS = (nats.errors.Error, TimeoutError, OSError)

logger = structlog.get_logger()
_TROUBLES = Counter("joiner_bus_errors_total", "Lost connections, failed reconnections and dropped messages")


@contextlib.asynccontextmanager
async def connect_bus(url: str, service: str) -> AsyncIterator[Bus]:
    """`url` may list several servers, with commas. It waits for the first connection, and reconnects for ever."""

    async def report(error: Exception) -> None:
        _TROUBLES.inc()
        logger.warning("trouble with NATS", error=str(error) or type(error).__name__)

    bus = await nats_client.connect(
        url.split(","),
        name=service,
        error_cb=report,
        max_reconnect_attempts=-1,
        reconnect_time_wait=1,
        ping_interval=2,  # a frozen server is left within 8 s
        max_outstanding_pings=3,
    )
    try:
        yield bus
    finally:
        with contextlib.suppress(*BUS_ERRORS):
            await bus.close()
