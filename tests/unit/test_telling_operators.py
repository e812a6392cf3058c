"""What an operator reads when something is wrong."""

from types import SimpleNamespace
from unittest.mock import AsyncMock

import structlog

from services.cli.ask.lists import NODEPOOLS
from shared.capacity.market import MarketReader
from shared.model.view import ClusterView
from shared.runtime.cloud import CloudError


def test_a_pool_that_is_not_ready_says_why():
    conditions = [
        {"type": "NodeClassReady", "status": "False", "message": "KWOKNodeClass defualt does not exist"},
        {"type": "Ready", "status": "False", "message": "NodeClassReady=False"},
        {"type": "ValidationSucceeded", "status": "True", "message": "fine"},
    ]
    pool = {
        "conditions": conditions,
        "mistakes": ["a typo"],
        "trouble": None,
        "halted": {"Empty": "paused", "Drifted": "paused"},
    }
    assert NODEPOOLS["NOTES"](pool) == "KWOKNodeClass defualt does not exist; a typo; paused"


async def test_an_outage_of_the_gateway_is_logged_once():
    down, back = CloudError("unavailable", "no answer"), SimpleNamespace(catalog=None)
    reader = MarketReader(SimpleNamespace(market=AsyncMock(side_effect=[down, down, back, back, down])), ClusterView())
    with structlog.testing.capture_logs() as said:
        for _ in range(5):
            await reader.read()
    assert [each["log_level"] for each in said] == ["warning", "info", "warning"]
