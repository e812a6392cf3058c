"""schemathesis over the whole OpenAPI schema, on a real log."""

import asyncio
import os
import socket
from dataclasses import replace
from datetime import UTC, datetime

import pytest
import schemathesis
import uvicorn
from hypothesis import HealthCheck, Phase, given, seed, settings
from schemathesis.checks import not_a_server_error

from services.api.access import token_guard
from services.api.app import create_app
from shared.events import types as ev
from shared.events.database import Database
from tests.support.api import sources_of
from tests.support.fleets import Fleet, replicas
from tests.support.problems import machine, pods
from tests.support.spine import PROVENANCE, PURCHASE, Leader, planned, until

TOKEN = "a-token-for-fuzzing"
ENDLESS = "/api/v1/events/stream"
EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", "8"))  # valid requests for each operation, and as many invalid ones


@pytest.fixture
async def server(database_url):
    """Its URL and its schema."""
    database = Database(database_url)
    await database.migrate()
    fleet = Fleet([machine("small", 2, 8, 0.1)])
    fleet.add_node("small", replicas(pods("web", 2)))
    leader = await Leader.of(database, "test", fleet.view)
    chosen = ev.ChosenNode("new", "default", PURCHASE, ("default/web-0",))
    await leader.propose(ev.ProvisioningDecided("0", PROVENANCE, (chosen,), (), 0.1), planned("new"))
    await leader.record(ev.AdviceGiven("0", ev.Advice(0.1, 0.1, 0.1, True, (), (), (), (), 0)))
    await leader.log.vouch(ev.AdviceGiven, datetime(9000, 1, 1, tzinfo=UTC))
    sources = sources_of(database, leader.fold, fleet.view, fleet.now, fleet.catalog)
    sources = replace(sources, settings=sources.settings.model_copy(update={"observe": True}))
    app = create_app(sources, token_guard(TOKEN))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        running = uvicorn.Server(uvicorn.Config(app, log_config=None, lifespan="off"))
        serving = asyncio.create_task(running.serve([listener]))
        await until(lambda: running.started)
        yield f"http://127.0.0.1:{listener.getsockname()[1]}", app.openapi()
        running.should_exit = True
        await serving
    await database.close()


def fuzz(operation, url, mode):
    @seed(6)
    @settings(
        max_examples=EXAMPLES,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(operation.as_strategy(generation_mode=mode))
    def call(case):
        reply = case.call(base_url=url, headers={"Authorization": f"Bearer {TOKEN}"})
        case.validate_response(reply, checks=[not_a_server_error])
        assert reply.status_code != 401

    call()


async def test_no_request_gets_a_server_error(server):
    url, document = server
    config = schemathesis.Config.from_dict({"generation": {"with-security-parameters": False}})
    schema = schemathesis.openapi.from_dict(document, config=config)
    for path, methods in document["paths"].items():
        for method, described in methods.items():
            operation = schema[path][method]
            takes_input = "parameters" in described or "requestBody" in described
            for mode in schemathesis.GenerationMode if takes_input else [schemathesis.GenerationMode.POSITIVE]:
                if path != ENDLESS:
                    await asyncio.to_thread(fuzz, operation, url, mode)
