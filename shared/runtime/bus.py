"""The connection to NATS."""

import contextlib
import re
import ssl
from collections.abc import AsyncIterator
from typing import Any

import nats
import structlog
from nats.aio.client import Client
from prometheus_client import Counter

from shared.runtime import nats_client
from shared.runtime.settings import BusAccess, StartupError

Bus = Client
# What a call on the bus raises when NATS or the other side is away.
BUS_ERRORS = (nats.errors.Error, TimeoutError, OSError)

logger = structlog.get_logger()
_TROUBLES = Counter("joiner_bus_errors_total", "Lost connections, failed reconnections and dropped messages")


def connect_options(url: str, service: str, access: BusAccess) -> dict[str, Any]:
    try:
        tls = ssl.create_default_context(cafile=access.nats_ca_file) if access.nats_ca_file else None
    except OSError as error:
        raise StartupError(f"NATS_CA_FILE holds no certificate that can be read: {error}") from error
    try:
        password = access.nats_password_file.read_text().strip() if access.nats_password_file else None
    except (OSError, UnicodeError) as error:
        raise StartupError(f"cannot read NATS_PASSWORD_FILE: {type(error).__name__}") from error
    if (password is None) != (access.nats_user is None):
        raise StartupError("NATS_USER and NATS_PASSWORD_FILE go together")
    return {
        # The kubelet gives a Service's address as tcp://.
        "servers": [re.sub("^tcp://", "nats://", each.strip()) for each in url.split(",")],
        "name": service,
        "user": access.nats_user,
        "password": password,
        "tls": tls,
        "tls_hostname": access.nats_tls_server_name,
        "inbox_prefix": f"_INBOX.{service}",  # so that NATS can keep one service from another's replies
    }


@contextlib.asynccontextmanager
async def connect_bus(url: str, service: str) -> AsyncIterator[Bus]:
    """`url` may list several servers, with commas. It waits for the first connection, and reconnects for ever."""

    async def report(error: Exception) -> None:
        _TROUBLES.inc()
        logger.warning("trouble with NATS", error=str(error) or type(error).__name__)

    bus = await nats_client.connect(
        **connect_options(url, service, BusAccess()),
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
