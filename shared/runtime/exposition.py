"""`/metrics`. Gauges of the cluster's state are worked out during a scrape, and streamed in small pieces.

prometheus-client builds a whole reply at once: at 150,000 pods, that would hold the event loop for seconds.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from itertools import islice
from typing import NamedTuple

import structlog
from aiohttp import web
from prometheus_client import disable_created_metrics, generate_latest

Row = tuple[str, float]  # from `labels`, and the value


class Gauges(NamedTuple):
    """Other work runs between rows, so they must come from a copy of whatever it may change."""

    name: str
    meaning: str
    rows: Iterable[Row]


Source = Callable[[], Awaitable[Iterable[Gauges]]]

DURATION_BUCKETS = (  # Karpenter's
    *(0.005, 0.01, 0.025, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5, 0.6, 0.7, 0.8, 0.9, 1, 1.25, 1.5),
    *(1.75, 2, 2.5, 3, 3.5, 4, 4.5, 5, 6, 7, 8, 9, 10, 15, 20, 25, 30, 40, 50, 60, 120, 150, 300, 450, 600),
)
_ROWS_PER_PIECE = 200

logger = structlog.get_logger()
_sources: list[Source] = []
disable_created_metrics()  # type: ignore[no-untyped-call]


def labels(**values: str) -> str:
    """Leaves out the empty ones, which to Prometheus are the same as absent. Results can be put end to end."""
    return "".join([f'{name}="{_escaped(value)}",' for name, value in values.items() if value])


def _escaped(value: str) -> str:
    return value.replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n")


def flag(value: object) -> str:
    return "true" if value else "false"


async def expose(source: Source) -> None:
    """For as long as it runs. Only a leader runs it, so each series has one origin."""
    _sources.append(source)
    try:
        await asyncio.Event().wait()
    finally:
        _sources.remove(source)


async def pieces(source: Source) -> AsyncIterator[str]:
    try:
        for name, meaning, rows in await source():
            yield f"# HELP {name} {meaning}\n# TYPE {name} gauge\n"
            lines = (f"{name}{{{text[:-1]}}} {value}\n" if text else f"{name} {value}\n" for text, value in rows)
            while piece := "".join(islice(lines, _ROWS_PER_PIECE)):
                yield piece
                await asyncio.sleep(0)
    except Exception:  # the other sources still count
        logger.exception("some metrics were left out of a scrape")


async def serve_metrics(request: web.Request) -> web.StreamResponse:
    reply = web.StreamResponse(headers={"Content-Type": "text/plain; version=0.0.4; charset=utf-8"})
    reply.enable_compression()
    with contextlib.suppress(ConnectionError):  # the scraper gave up
        await reply.prepare(request)
        if request.method == "GET":
            await reply.write(generate_latest())
            for source in list(_sources):
                async for piece in pieces(source):
                    await reply.write(piece.encode())
    return reply
