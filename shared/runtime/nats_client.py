"""nats-py's client, made to leave a server that has stopped reading."""

from typing import Any

from nats.aio.client import Client
from nats.aio.transport import TcpTransport

_FLUSH_SECONDS = 5  # without one, a publisher that waits for room in the buffer is never woken after a reconnection


class _Client(Client):
    async def _attempt_reconnect(self) -> None:
        # It closes the old connection gracefully, which waits for ever if that still has bytes to send.
        if isinstance(self._transport, TcpTransport) and self._transport._io_writer:
            self._transport._io_writer.transport.abort()
        await super()._attempt_reconnect()


async def connect(servers: list[str], **options: Any) -> Client:
    client = _Client()
    await client.connect(servers, flush_timeout=_FLUSH_SECONDS, **options)
    return client
