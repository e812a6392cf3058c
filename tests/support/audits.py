"""Checks of all that a whole stack has done and stored."""

import asyncio
import zlib

import nats

from tests.support.autoscaling import sql
from tests.support.stack import in_own_loop


def assert_every_decision_replays(stack):
    """Returns what they were: `Provisioning`, or the reason for a removal."""
    rows = sql(stack, "SELECT data->>'decision', data->>'reason' FROM events WHERE type LIKE '%Decided'")
    for decision, _ in rows:
        told = stack.api.post(f"/api/v1/decisions/{decision}/replay").raise_for_status().json()
        assert told["matches"] and not told["planner_differs"], told
    return {reason or "Provisioning" for _, reason in rows}


def all_that_is_kept(stack):
    """As text, by where it is kept."""
    tables = sql(stack, "SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
    return {
        "nats": in_own_loop(_messages(stack.nats.url)),
        "tables": "\n".join(row for (table,) in tables for (row,) in sql(stack, f"SELECT t::text FROM {table} t")),
        "inputs": "\n".join(zlib.decompress(blob).decode() for (blob,) in sql(stack, "SELECT zlib_json FROM inputs")),
        "logs": "\n".join(map(stack.log, (*stack.options.services, "nats", "postgres"))),
    }


async def _messages(url):
    found = []
    async with await nats.connect(url) as bus, asyncio.timeout(60):
        streams = bus.jetstream()
        for each in await streams.streams_info():
            reader = await streams.subscribe(">", stream=each.config.name, ordered_consumer=True)
            async for message in reader.messages:
                found.append(message.data.decode(errors="replace"))
                if message.metadata.sequence.stream >= each.state.last_seq:
                    break
    return "\n".join(found)
