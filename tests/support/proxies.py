"""Loopback proxies that put faults between a client and a server that the test started."""

import asyncio
import base64
import contextlib
import json
import ssl
from urllib.parse import urlsplit

import aiohttp
from aiohttp import web


class TcpProxy:
    """`freeze` holds all bytes, `cut` drops and refuses connections, and `mend` ends both."""

    def __init__(self, url):
        self._target, self._flowing, self._refusing, self._writers = urlsplit(url), asyncio.Event(), False, []

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        self.url = self._target.geturl().replace(
            f":{self._target.port}", f":{self._server.sockets[0].getsockname()[1]}"
        )
        self.mend()
        return self

    async def __aexit__(self, *_):
        self.cut()
        self._flowing.set()
        self._server.close()

    def freeze(self):
        self._flowing.clear()

    def cut(self):
        self._refusing = True
        for writer in self._writers:
            writer.transport.abort()

    def mend(self):
        self._refusing = False
        self._flowing.set()

    async def _serve(self, reader, writer):
        if self._refusing:
            writer.close()
            return
        far_reader, far_writer = await asyncio.open_connection(self._target.hostname, self._target.port)
        self._writers += [writer, far_writer]
        await asyncio.gather(self._pump(reader, far_writer), self._pump(far_reader, writer))

    async def _pump(self, reader, writer):
        with contextlib.suppress(OSError), contextlib.closing(writer):
            while data := await reader.read(65536):
                await self._flowing.wait()
                writer.write(data)


class ApiProxy:
    """Forwards GETs to the API server. `fault(request)` may answer in its place; `muted` swallows what watches say."""

    def __init__(self, real_kubeconfig, folder):
        self._config, self.kubeconfig = json.loads(real_kubeconfig.read_text()), folder / "proxy-kubeconfig"
        self.queries, self.fault, self.muted = [], lambda request: None, False

    async def __aenter__(self):
        cluster, user = self._config["clusters"][0]["cluster"], self._config["users"][0]["user"]
        trust = ssl.create_default_context(cadata=base64.b64decode(cluster["certificate-authority-data"]).decode())
        self._session = aiohttp.ClientSession(
            cluster["server"],
            connector=aiohttp.TCPConnector(ssl=trust),
            headers={"Authorization": f"Bearer {user['token']}"},
        )
        app = web.Application()
        app.router.add_get("/{path:.*}", self._forward)
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self._config["clusters"][0]["cluster"] = {"server": f"http://127.0.0.1:{self._runner.addresses[0][1]}"}
        self.kubeconfig.write_text(json.dumps(self._config))
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()
        await self._session.close()

    @property
    def lists(self):
        return [query for query in self.queries if int(query.get("limit", 0)) > 1 and "continue" not in query]

    @property
    def watches(self):
        return [query for query in self.queries if "watch" in query]

    async def _forward(self, request):
        self.queries.append(dict(request.query))
        if (answer := self.fault(request)) is not None:
            return answer
        async with self._session.get(request.rel_url) as upstream:
            reply = web.StreamResponse(status=upstream.status)
            await reply.prepare(request)
            async for chunk in upstream.content.iter_any():
                await self._hang_if_muted()
                await reply.write(chunk)
            await self._hang_if_muted()
            return reply

    async def _hang_if_muted(self):
        if self.muted:
            await asyncio.Event().wait()
