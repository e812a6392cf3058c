"""`/healthz`, `/readyz` and `/metrics`."""

from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager

from aiohttp import web

from shared.runtime.exposition import serve_metrics
from shared.runtime.settings import Settings, StartupError


class Readiness:
    """Named checks, all of which must pass."""

    def __init__(self) -> None:
        self.checks: dict[str, Callable[[], bool]] = {}

    def failing(self) -> list[str]:
        return [name for name, check in self.checks.items() if not check()]


@asynccontextmanager
async def serve_probes(settings: Settings, readiness: Readiness) -> AsyncIterator[None]:
    async def healthz(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def readyz(_: web.Request) -> web.Response:
        if failing := readiness.failing():
            return web.Response(status=503, text=f"waiting for: {', '.join(failing)}\n")
        return web.Response(text="ok\n")

    app = web.Application()
    app.add_routes([web.get("/healthz", healthz), web.get("/readyz", readyz), web.get("/metrics", serve_metrics)])
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    async with AsyncExitStack() as stack:
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        for port in {settings.health_probe_port, settings.metrics_port}:
            try:
                await web.TCPSite(runner, settings.bind_address, port).start()
            except OSError as error:
                raise StartupError(f"cannot listen on {settings.bind_address}:{port}: {error}") from error
        yield
