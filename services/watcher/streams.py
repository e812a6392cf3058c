"""Makes room for a generation in NATS, and creates or claims its stream, even while a server of the cluster is away."""

import asyncio
import contextlib
from typing import Any

import msgspec
import structlog
from nats.js.api import Placement, StorageType, StreamConfig, StreamState
from nats.js.errors import APIError

from shared.runtime.bus import BUS_ERRORS, Bus
from shared.runtime.facts import Generation

_TIMEOUT_SECONDS = 2  # what is asked during an election is never answered
_NO_SUITABLE_SERVER = 10005

logger = structlog.get_logger()


class _Names(msgspec.Struct):
    streams: list[str] | None = None
    error: dict[str, Any] | None = None


async def open_stream(bus: Bus, generation: Generation, spared: str = "") -> None:
    await _delete_older(bus, generation, spared)
    config = _config(generation.stream, generation)
    # For minutes, NATS goes on placing streams on a server that it has lost. The one that we talk to is alive.
    server, jetstream = bus._server_info["server_name"], bus.jetstream(timeout=_TIMEOUT_SECONDS)
    try:
        await jetstream.add_stream(config.evolve(placement=Placement(tags=[server])))
    except APIError as error:
        if error.err_code != _NO_SUITABLE_SERVER:
            raise
        logger.warning("this NATS server has no tag of its own name, so a lost server may be chosen", server=server)
        await jetstream.add_stream(config)


async def claim_stream(bus: Bus, name: str, generation: Generation) -> StreamState:
    """From now on it takes only this generation's subjects, so what a deposed leader sends lands nowhere."""
    await _delete_older(bus, generation, spared=name)
    # With no placement, it stays on its server. Another would move it.
    return (await bus.jetstream(timeout=_TIMEOUT_SECONDS).update_stream(_config(name, generation))).state


def _config(name: str, generation: Generation) -> StreamConfig:
    return StreamConfig(name=name, subjects=generation.subjects(), storage=StorageType.MEMORY, max_msgs_per_subject=1)


async def _delete_older(bus: Bus, generation: Generation, spared: str) -> None:
    # A full list would wait for streams on a lost server, and then leave them out.
    reply = await bus.request("$JS.API.STREAM.NAMES", timeout=_TIMEOUT_SECONDS)
    names = msgspec.json.decode(reply.data, type=_Names)
    if names.error:  # the old streams would stay, and fill NATS's memory
        APIError.from_error(names.error)
    others = (Generation.of_stream(name) for name in names.streams or () if name != spared)
    await asyncio.gather(*(_delete(bus, other) for other in others if other and other < generation))


async def _delete(bus: Bus, generation: Generation) -> None:
    """The cluster forgets a stream on a lost server too, but nobody answers."""
    with contextlib.suppress(*BUS_ERRORS):
        await bus.jetstream(timeout=_TIMEOUT_SECONDS / 2).delete_stream(generation.stream)
