"""Chromium for the dashboard's tests, and the REST app on a real port for it to visit."""

import fcntl
import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import asynccontextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest
import uvicorn

FLAGS = ["--disable-gpu", "--disable-quic", "--no-proxy-server"]  # Playwright turns background networking off itself


def find_chromium():
    """From CHROMIUM or PATH. Root on Debian gets it installed; anyone else is told how."""
    with (Path(tempfile.gettempdir()) / f"joiner-chromium-{os.geteuid()}.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # another worker may be half-way through installing it
        if not _on_path() and os.geteuid() == 0 and shutil.which("apt-get"):
            env = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
            apt = ["apt-get", "-q", "-y", "-o", "DPkg::Lock::Timeout=300"]
            subprocess.run([*apt, "update"], env=env, check=False)  # one dead source leaves the others good
            subprocess.run([*apt, "install", "--no-install-recommends", "chromium"], env=env, check=True)
    return _on_path() or pytest.fail("Install Chromium (`apt-get install chromium`), or set CHROMIUM to its path.")


def _on_path():
    names = [os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome"]
    return next(filter(None, map(shutil.which, names)), None)


@asynccontextmanager
async def serving(app):
    """Yields its `url`, and `hang_up`, which breaks every open connection."""
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, lifespan="off"))
    server.config.load()
    server.lifespan = server.config.lifespan_class(server.config)

    def hang_up():
        for connection in list(server.server_state.connections):
            connection.transport.abort()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        await server.startup([listener])
        try:
            yield SimpleNamespace(url=f"http://127.0.0.1:{listener.getsockname()[1]}", hang_up=hang_up)
        finally:
            hang_up()  # a stream does not end by itself
            await server.shutdown()
