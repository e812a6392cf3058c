"""Wires api. It has no leader: every replica answers."""

import contextlib
import socket
from collections.abc import Iterator
from typing import Annotated

import uvicorn
from pydantic import Field, SecretStr

from services.api.app import create_app
from services.api.decisions import Decisions
from shared.events.fold import Fold
from shared.events.log import EventLog
from shared.model.cluster import Node
from shared.model.karpenter import KWOKNodeClass, NodeClaim, NodePool
from shared.model.policy import ClusterPolicy
from shared.runtime.service import FRESH_VIEW, Process, StartupError, run_service
from shared.runtime.settings import Port, Settings


class ApiSettings(Settings):
    api_token: Annotated[SecretStr, Field(min_length=16)]
    api_port: Port = 8000
    api_bind_address: str = "127.0.0.1"


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # the runtime handles them, as in every service


async def start(process: Process[ApiSettings]) -> None:
    settings, log = process.settings, EventLog(process.database)
    feed, fold, decisions = (
        process.follow_view([NodePool, KWOKNodeClass, NodeClaim, ClusterPolicy, Node]),
        Fold(log),
        Decisions(process.database, log),
    )
    # Once it has seen the cluster it stays ready, as decisions can be read while the watcher is down.
    process.readiness.checks[FRESH_VIEW] = lambda: feed.view.fresh_until is not None
    await fold.load()

    address = (settings.api_bind_address, settings.api_port)
    try:
        listener = socket.create_server(address, family=socket.AF_INET6 if ":" in address[0] else socket.AF_INET)
    except OSError as error:
        raise StartupError(f"cannot listen on {address[0]}:{address[1]}: {error}") from error
    app = create_app(settings.api_token.get_secret_value(), decisions, feed, fold.state)
    server = _Server(uvicorn.Config(app, log_config=None, access_log=False, lifespan="off", server_header=False))

    async def catch_up() -> None:
        await fold.catch_up()
        await decisions.catch_up()

    process.spawn(log.tail(catch_up), server.serve([listener]))


def main() -> None:
    run_service("api", ApiSettings, start)
